package websocket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// masked is a client's frame, encoded by package ws.
func masked(opcode ws.OpCode, final bool, payload string) []byte {
	return ws.MustCompileFrame(ws.MaskFrameInPlace(ws.NewFrame(opcode, final, []byte(payload))))
}

// A script is a peer that sends fixed bytes, so many at a time, and keeps what it is sent.
type script struct {
	net.Conn
	input  []byte
	piece  int
	reads  int
	output bytes.Buffer
}

func (s *script) Read(p []byte) (int, error) {
	if len(s.input) == 0 {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), s.piece)], s.input)
	s.input = s.input[n:]
	s.reads++
	return n, nil
}

func (s *script) Write(p []byte) (int, error) { return s.output.Write(p) }
func (s *script) Close() error                { return nil }

// play echoes a script's messages, and returns them, the frames that were sent, and the final error.
func play(input []byte, piece int, options Options) (messages []string, replies []ws.Frame, err error) {
	peer := &script{input: input, piece: piece}
	c := newConn(peer, false, "", &options)
	for {
		kind, message, err := c.Read()
		if err != nil {
			c.writing.Lock() // a pong may be on its way
			defer c.writing.Unlock()
			for peer.output.Len() > 0 {
				replies = append(replies, must.Get(readFrame(&peer.output)))
			}
			return messages, replies, err
		}
		messages = append(messages, string(message))
		if err := c.Write(kind, message); err != nil {
			panic(err)
		}
	}
}

func pair(t *testing.T, options Options) (client, server *Conn) {
	near, far := net.Pipe()
	client, server = newConn(near, true, "", &options), newConn(far, false, "", &options)
	t.Cleanup(func() { client.Abort(); server.Abort() })
	return client, server
}

func readAll(c *Conn) (err error) {
	for err == nil {
		_, _, err = c.Read()
	}
	return err
}

func TestABreachClosesWithItsCode(t *testing.T) {
	for name, c := range map[string]struct {
		input   []byte
		options Options
		want    Code
	}{
		"no mask":                 {input: []byte("\x81\x01a"), want: ProtocolError},
		"reserved close code":     {input: masked(ws.OpClose, true, "\x03\xed"), want: ProtocolError},
		"bad text before its end": {input: masked(ws.OpText, false, "a\xff"), want: InvalidData},
		"half a rune at the end":  {input: masked(ws.OpText, true, "a\xc3"), want: InvalidData},
		"16 MiB and a byte":       {input: []byte("\x82\xff\x00\x00\x00\x00\x01\x00\x00\x01mask"), want: MessageTooBig},
		"over a chosen size":      {masked(ws.OpBinary, true, "abc"), Options{MaxMessage: 2}, MessageTooBig},
		"over a chosen rate":      {bytes.Repeat(masked(ws.OpText, true, "a"), 3), Options{Messages: 2, Period: time.Hour}, PolicyViolation},
	} {
		t.Run(name, func(t *testing.T) {
			_, replies, err := play(c.input, 100, c.options)
			if closed, ok := errors.AsType[*CloseError](err); !ok || closed.Code != c.want || !closed.Breach {
				t.Fatalf("got %v", err)
			}
			last := replies[len(replies)-1]
			if code, _ := ws.ParseCloseFrameData(last.Payload); last.Header.OpCode != ws.OpClose || Code(code) != c.want {
				t.Errorf("sent %+v", last)
			}
		})
	}
}

func TestAnAnnouncedLengthTakesNoMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _, err := play([]byte("\x82\xff\x00\x00\x00\x00\x01\x00\x00\x00maskabc"), 100, Options{})
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, io.ErrUnexpectedEOF) || taken > 1<<20 {
		t.Errorf("took %d bytes, and ended with %v", taken, err)
	}
}

func TestFragmentsMakeTheirMessageOnlyIfItIsUTF8(t *testing.T) {
	parts := rapid.OneOf(rapid.String(), rapid.String(), rapid.SampledFrom([]string{"\xf0\x9f", "\x80", "\xed\xa0\x80", strings.Repeat("€", 700)}))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(parts, 0, 4).Draw(t, "text"), "")
		input := masked(ws.OpText, false, "")
		for fragment := range slices.Chunk([]byte(text), rapid.IntRange(1, 50).Draw(t, "fragment")) {
			input = append(input, masked(ws.OpContinuation, false, string(fragment))...)
		}
		input = slices.Concat(input, masked(ws.OpPing, true, "1"), masked(ws.OpPing, true, "2"), masked(ws.OpContinuation, true, ""))
		messages, replies, err := play(input, rapid.IntRange(1, 100).Draw(t, "piece"), Options{})
		if !utf8.ValidString(text) {
			if closed, ok := errors.AsType[*CloseError](err); !ok || closed.Code != InvalidData || len(messages) > 0 {
				t.Fatalf("got %q, %v", messages, err)
			}
		} else if len(replies) != 3 || string(replies[0].Payload)+string(replies[1].Payload) != "12" || string(replies[2].Payload) != text {
			t.Fatalf("want two pongs and the echo, got %+v, %v", replies, err)
		}
	})
}

func TestDiscardCountsAndChecksText(t *testing.T) {
	input := slices.Concat(masked(ws.OpText, false, "a\xf0\x9f"), masked(ws.OpContinuation, true, "\x98\x80"),
		masked(ws.OpText, false, "\xe2"), masked(ws.OpContinuation, false, "a"))
	c := newConn(&script{input: input, piece: 1}, false, "", &Options{})
	if size, err := c.Discard(); size != 5 || err != nil {
		t.Errorf("got %d, %v", size, err)
	}
	_, err := c.Discard()
	if closed, ok := errors.AsType[*CloseError](err); !ok || closed.Code != InvalidData {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(slices.Concat(masked(ws.OpText, false, "\xc3"), masked(ws.OpPing, true, "a"), masked(ws.OpContinuation, true, "\xa9")), uint8(0))
	f.Add(slices.Concat(masked(ws.OpBinary, true, "\xff"), masked(ws.OpClose, true, "\x03\xe8bye")), uint8(5))
	f.Fuzz(func(t *testing.T, input []byte, piece uint8) {
		whole, _, _ := play(input, len(input), Options{MaxMessage: 300})
		cut, _, _ := play(input, int(piece)+1, Options{MaxMessage: 300})
		if !slices.Equal(whole, cut) || slices.ContainsFunc(whole, func(m string) bool { return len(m) > 300 }) {
			t.Fatalf("whole gives %q, and cut %q", whole, cut)
		}
	})
}

func TestPingsComeEvery30SecondsAndAMissingPongEndsItIn10(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		start, ended := time.Now(), make(chan error)
		go func() { ended <- readAll(newConn(far, false, "", &Options{})) }()
		for i := range 3 {
			if f := must.Get(readFrame(near)); f.Header.OpCode != ws.OpPing || time.Since(start) != time.Duration(i+1)*30*time.Second {
				t.Errorf("got %+v after %v", f, time.Since(start))
			}
			if i < 2 {
				must.Get(near.Write(masked(ws.OpPong, true, "")))
			}
		}
		if err := <-ended; !errors.Is(err, errNoPong) || time.Since(start) != 100*time.Second {
			t.Errorf("ended with %v after %v", err, time.Since(start))
		}
	})
}

func TestAPeerThatReadsNothingEndsAWrite(t *testing.T) {
	client, _ := pair(t, Options{PingInterval: time.Millisecond, PongTimeout: time.Millisecond})
	if err := client.Write(Binary, nil); err == nil {
		t.Error("the write succeeded")
	}
}

func TestReadingGoesOnWhilePongsCannotBeSent(t *testing.T) {
	near, far := net.Pipe()
	c := newConn(far, false, "", &Options{})
	defer c.Abort()
	pings := bytes.Repeat(masked(ws.OpPing, true, strings.Repeat("x", 125)), 500)
	go near.Write(slices.Concat(pings, masked(ws.OpPing, true, "last"), masked(ws.OpText, true, "hello"))) //nolint:errcheck // Read shows it.
	if _, message, err := c.Read(); string(message) != "hello" {
		t.Fatalf("got %q, %v", message, err)
	}
	for pongs := 0; string(must.Get(readFrame(near)).Payload) != "last"; pongs++ {
		if pongs > 100 {
			t.Fatal("the waiting pongs have no bound")
		}
	}
}

func TestConcurrentSendersNeverInterleave(t *testing.T) {
	const senders, each, size = 8, 20, 40_000
	client, server := pair(t, Options{})
	for from, to := range map[*Conn]*Conn{client: server, server: client} {
		var group sync.WaitGroup
		for i := range byte(senders) {
			message := bytes.Repeat([]byte{i}, size)
			prepared := must.Get(Prepare(Binary, message))
			group.Go(func() {
				for range each / 2 {
					_, _ = from.Write(Binary, message), from.WritePrepared(prepared) // the reader counts them
				}
			})
		}
		for range senders * each {
			if kind, got, err := to.Read(); kind != Binary || len(got) != size || bytes.Count(got, got[:1]) != size {
				t.Fatalf("got %d mixed bytes, %v", len(got), err)
			}
		}
		group.Wait()
	}
}

func TestCloseTellsThePeerAndEndsAWaitingRead(t *testing.T) {
	for _, want := range []CloseError{{Code: ServiceRestart, Reason: "à bientôt"}, {Code: NoStatus}} {
		client, server := pair(t, Options{})
		own, peers := make(chan error), make(chan error)
		go func() { own <- readAll(server) }()
		go func() { peers <- readAll(client) }()
		if err := errors.Join(server.Close(want.Code, want.Reason), server.Close(NormalClosure, "")); err != nil {
			t.Error(err)
		}
		if got, ok := errors.AsType[*CloseError](<-peers); !ok || *got != want {
			t.Errorf("the peer got %v", got)
		}
		if got, ok := errors.AsType[*CloseError](<-own); !ok || got.Code != want.Code || server.Write(Text, nil) == nil {
			t.Errorf("the reader got %v, or writing still works", got)
		}
	}
}

func TestCloseGivesUpOnASilentPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := pair(t, Options{})
		start := time.Now()
		if err := client.Close(NormalClosure, ""); !errors.Is(err, errCloseTimeout) || time.Since(start) != 2*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestBadArgumentsSendNothing(t *testing.T) {
	peer := new(script)
	c := newConn(peer, false, "", &Options{})
	defer c.Abort()
	_, unprepared := Prepare(Text, []byte("\xff"))
	for i, err := range []error{
		unprepared, c.Write(Text, []byte("\xff")), c.Write(Type(ws.OpPing), nil),
		c.Close(1006, ""), c.Close(NoStatus, "why"), c.Close(GoingAway, "\xff"), c.Close(GoingAway, strings.Repeat("x", 124)),
	} {
		if err == nil {
			t.Errorf("call %d succeeded", i)
		}
	}
	if err := c.Write(Text, []byte("a")); err != nil || peer.output.String() != "\x81\x01a" {
		t.Errorf("sent %q, %v", &peer.output, err)
	}
}

func TestAPayloadIsReadInLargePiecesFromAnyConnection(t *testing.T) {
	peer := &script{input: masked(ws.OpBinary, true, strings.Repeat("x", readSize)), piece: readSize}
	c := newConn(peer, false, "", &Options{})
	defer c.Abort()
	if _, _, err := c.Read(); err != nil || peer.reads > 4 {
		t.Errorf("%d reads, %v", peer.reads, err)
	}
}

func readFrame(r io.Reader) (ws.Frame, error) {
	return ws.ReadFrame(r) //nolint:staticcheck // It has no size limit, and these frames are our own.
}
