package buffering

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"os"
	"sync"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
)

const mib = 1 << 20

var noise = func() []byte {
	b := make([]byte, 12*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

func expect[T comparable](t reporter, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func newTestStore(t *testing.T) *Store {
	s := NewStore(slog.New(slog.DiscardHandler))
	t.Cleanup(s.Close)
	dir, err := os.Open(t.TempDir())
	expect(t, "opening the folder", err, nil)
	defer dir.Close()
	expect(t, "using it", s.UseFolder(dir), nil)
	return s
}

func (s *Store) held() usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}

func expectEmpty(t reporter, s *Store) {
	t.Helper()
	expect(t, "bytes left in the store", s.held(), usage{})
	expect(t, "clients and uploads remembered", len(s.clients)+len(s.arriving)+len(s.connections), 0)
}

// A flow is a request's body or a reply. Like a connection, it spoils each piece when asked for the next.
type flow struct {
	message.Reply
	head    message.Response
	rest    []byte
	sizes   []int // of pieces, in turn
	end     error // nil: it waits for Interrupt
	trailer *message.Header
	piece   []byte
	count   int
	closed  bool

	interrupt   sync.Once
	interrupted chan struct{}
}

func newFlow(content []byte, end error, sizes ...int) *flow {
	return &flow{rest: content, end: end, sizes: sizes, interrupted: make(chan struct{})}
}

func (f *flow) Next() ([]byte, error) {
	clear(f.piece)
	if len(f.rest) == 0 && f.end == nil {
		<-f.interrupted
		return nil, errInterrupted
	}
	n := min(len(f.rest), f.sizes[f.count%len(f.sizes)])
	f.piece, f.rest, f.count = append(f.piece[:0], f.rest[:n]...), f.rest[n:], f.count+1
	if len(f.rest) == 0 {
		return f.piece, f.end
	}
	return f.piece, nil
}

func (f *flow) Interrupt()               { f.interrupt.Do(func() { close(f.interrupted) }) }
func (f *flow) Trailer() *message.Header { return f.trailer }
func (f *flow) Head() *message.Response  { return &f.head }

func (f *flow) Close() error {
	clear(f.piece)
	f.head.Reset()
	f.closed = true
	return nil
}

type server func(r *message.Request) *flow

func (server) MaySpeakHTTP1() bool    { return true }
func (server) SpeaksPlainHTTP1() bool { return true }
func (server) SpeaksFastCGI() bool    { return false }

func (s server) RoundTrip(r *message.Request, _ upstream.Call) (message.Reply, error) {
	return s(r), nil
}

func emptyReply(*message.Request) *flow { return newFlow(nil, io.EOF, 1) }

func post(o upstream.Origin, client string, body message.Body) (message.Reply, error) {
	r := &message.Request{Method: "POST", Length: message.UnknownLength, Body: body}
	return o.RoundTrip(r, upstream.Call{Client: netip.AddrPortFrom(netip.MustParseAddr(client), 1)})
}

var pieceSizes = rapid.SliceOfN(rapid.SampledFrom([]int{1, 700, 16 << 10, 40_000, chunkSize, 100_000}), 0, 4)

func drawFlow(t *rapid.T, most int, end error) (*flow, []byte) {
	size := rapid.OneOf(rapid.IntRange(1, most), rapid.SampledFrom([]int{chunkSize, mib, mib + 1, most})).Draw(t, "size")
	return newFlow(noise[:size], end, append(pieceSizes.Draw(t, "pieces"), 9000)...), noise[:size]
}

func TestAHeldBodyIsWholeAfterEveryRewind(t *testing.T) {
	s := newTestStore(t)
	rapid.Check(t, func(t *rapid.T) {
		s.inAll.memory = rapid.SampledFrom([]int64{0, 50_000, 128 * mib}).Draw(t, "memory")
		source, want := drawFlow(t, 2*mib, io.EOF)
		reply, err := post(s.Wrap(server(func(r *message.Request) *flow {
			expect(t, "length", r.Length, int64(len(want)))
			expect(t, "memory within its bound", s.held().memory <= s.inAll.memory, true)
			_, _ = io.CopyN(io.Discard, r.Body, rapid.Int64Range(0, r.Length-1).Draw(t, "read first"))
			r.Body.Interrupt()
			_, err := r.Body.Next()
			expect(t, "after Interrupt", err, errInterrupted)
			for range 2 {
				r.Body.(interface{ Rewind() }).Rewind()
				got, err := io.ReadAll(r.Body)
				expect(t, "the same bytes", err == nil && bytes.Equal(got, want), true)
			}
			return emptyReply(r)
		}), &config.Settings{}), "198.18.0.1", source)
		expect(t, "error", err, nil)
		reply.Close()
		expectEmpty(t, s)
	})
}

func TestABodyThatFailsOrIsTooLargeReachesNoServer(t *testing.T) {
	s := newTestStore(t)
	o := s.Wrap(server(func(*message.Request) *flow { panic("a server was called") }), &config.Settings{MaxBody: 3 * mib})
	_, err := post(o, "198.18.0.1", newFlow(noise[:2*mib], io.ErrUnexpectedEOF, chunkSize))
	expect(t, "a cut body", err, io.ErrUnexpectedEOF)
	_, err = post(o, "198.18.0.1", newFlow(noise[:3*mib+1], io.EOF, chunkSize))
	expect[error](t, "a large one", err, ErrTooLarge)
	expectEmpty(t, s)
}

func TestOneSourceHasABoundThatSparesOthers(t *testing.T) {
	s := newTestStore(t)
	s.perClient.disk = 3 * mib
	send := func(client string, settings config.Settings) error {
		reply, err := post(s.Wrap(server(emptyReply), &settings), client, newFlow(noise[:2*mib], io.EOF, chunkSize))
		if err == nil {
			t.Cleanup(func() { reply.Close() })
		}
		return err
	}
	expect(t, "the first", send("2001:db8::1", config.Settings{}), nil)
	expect[error](t, "the same /64", send("2001:db8::2", config.Settings{}), errNotHeld)
	expect(t, "another", send("2001:db8:1::1", config.Settings{}), nil)
	expect(t, "on a route for large bodies", send("2001:db8::2", config.Settings{MaxBody: 2 << 30}), nil)
}

func TestWhoeverHoldsTheMostGivesWay(t *testing.T) {
	s := newTestStore(t)
	s.inAll.disk = 9 * mib
	o := s.Wrap(server(emptyReply), &config.Settings{})
	synctest.Test(t, func(t *testing.T) {
		stall := func(client string, size int) (*flow, chan error) {
			body, ended := newFlow(noise[:size], nil, chunkSize), make(chan error, 1)
			go func() {
				_, err := post(o, client, body)
				ended <- err
			}()
			synctest.Wait()
			return body, ended
		}
		lighter, lighterEnded := stall("198.18.0.1", 3*mib)
		_, heaviestEnded := stall("198.18.0.2", 6*mib)
		_, greedyEnded := stall("198.18.0.2", 2*mib)
		expect[error](t, "the heaviest client's next upload", <-greedyEnded, errNotHeld)
		expect(t, "uploads ended for it", len(lighterEnded)+len(heaviestEnded), 0)

		reply, err := post(o, "198.18.0.3", newFlow(noise[:2*mib], io.EOF, chunkSize))
		expect(t, "a newcomer", err, nil)
		reply.Close()
		expect[error](t, "the heaviest", <-heaviestEnded, errNotHeld)
		lighter.Interrupt()
		expect(t, "the lighter one", <-lighterEnded, errInterrupted)
	})
	expectEmpty(t, s)
}

func TestAVeryLargeUploadLeavesOtherRoutesTheirRoom(t *testing.T) {
	const gib = 1 << 30
	s := newTestStore(t)
	upload := func(client string, maxBody int64) *claim {
		return &claim{store: s, client: banset.Source(netip.MustParseAddr(client)), scale: scaleFor(maxBody), source: newFlow(nil, nil)}
	}
	video, own, other := upload("198.18.0.1", 20*gib), upload("198.18.0.1", gib), upload("198.18.0.2", gib)
	expect(t, "the large upload", video.takeDisk(19*gib, 100*gib), nil)
	expect(t, "another client's", other.takeDisk(gib, 100*gib), nil)
	expect(t, "its own client's", own.takeDisk(gib, 100*gib), nil)
	expect(t, "the large one's last part", video.takeDisk(20*gib, 100*gib), nil)

	expect(t, "past its client's bound", upload("198.18.0.1", gib).takeDisk(mib, 100*gib), errClientFull)
	newcomer := upload("198.18.0.3", gib)
	expect(t, "at the disk's end", newcomer.takeDisk(mib, 0), nil)
	for _, c := range []*claim{video, own, other, newcomer} {
		expect(t, "only the largest file gives way", c.settle(), c != video)
		c.returnDisk()
	}
	expectEmpty(t, s)
}

func TestADiskKeepsItsReserve(t *testing.T) {
	s := newTestStore(t)
	upload, reply := claim{store: s, scale: 1}, claim{store: s, scale: 1, spare: true}
	expect(t, "more than is free", upload.takeDisk(2*mib, 2*mib-1), errDiskFull)
	expect(t, "over half, for a reply", reply.takeDisk(2*mib, 3*mib), errDiskFull)
	expect(t, "what is free", upload.takeDisk(2*mib, 2*mib), nil)
}

func fetch(t reporter, s *Store, source *flow) message.Reply {
	source.head = message.Response{Status: 200, Length: message.UnknownLength}
	source.head.Header.Add("Etag", "1")
	o := s.Wrap(server(func(*message.Request) *flow { return source }), &config.Settings{Buffer: config.BufferAll})
	reply, err := o.RoundTrip(&message.Request{Method: "GET"}, upstream.Call{})
	expect(t, "error", err, nil)
	return reply
}

func TestAReplyReadAheadIsTheSameWithAnyRoom(t *testing.T) {
	s := newTestStore(t)
	rapid.Check(t, func(t *rapid.T) {
		s.inAll.memory = rapid.SampledFrom([]int64{0, 200_000, 128 * mib}).Draw(t, "memory")
		s.inAll.disk = rapid.SampledFrom([]int64{0, 2 * mib, 128 * mib}).Draw(t, "disk")
		end := rapid.SampledFrom([]error{io.EOF, io.ErrUnexpectedEOF}).Draw(t, "end")
		source, want := drawFlow(t, 2*mib, end)
		source.trailer = new(message.Header)
		source.trailer.Add("Sum", "7")
		reply := fetch(t, s, source)
		if rapid.Bool().Draw(t, "the client leaves") {
			_, _ = io.CopyN(io.Discard, reply, rapid.Int64Range(0, int64(len(want))).Draw(t, "after"))
		} else {
			got, err := io.ReadAll(reply)
			expect(t, "the same bytes", bytes.Equal(got, want), true)
			expect(t, "a clean end", err == nil, errors.Is(end, io.EOF))
			expect(t, "a trailer", reply.Trailer() != nil && reply.Trailer().Has("Sum"), err == nil)
			expect(t, "the head", string(reply.Head().Header.Get("Etag")), "1")
		}
		reply.Close()
		expect(t, "the source is closed", source.closed, true)
		expectEmpty(t, s)
	})
}

func TestAServerThatHasFilledTheRoomGoesOnAsTheClientReads(t *testing.T) {
	s := newTestStore(t)
	s.inAll = usage{disk: 2 * 9 * mib}
	synctest.Test(t, func(t *testing.T) {
		source := newFlow(noise, io.EOF, chunkSize)
		reply := fetch(t, s, source)
		defer reply.Close()
		reply.Ready()
		synctest.Wait()
		expect(t, "held for a client that reads nothing", s.held().disk, 9*mib)
		got := make([]byte, maxSegment+1)
		_, _ = io.ReadFull(reply, got)
		synctest.Wait()
		expect(t, "the server is free", source.closed, true)
		rest, err := io.ReadAll(reply)
		expect(t, "the same bytes", err == nil && bytes.Equal(append(got, rest...), noise), true)
	})
	expectEmpty(t, s)
}

func TestClosingAReplyEndsTheWaitForItsServer(t *testing.T) {
	s := newTestStore(t)
	source := newFlow([]byte("part"), nil, 4)
	reply := fetch(t, s, source)
	piece, err := reply.Next()
	expect(t, "what has come", err == nil && string(piece) == "part", true)
	reply.Close()
	expect(t, "the source is closed", source.closed, true)
	expectEmpty(t, s)
}
