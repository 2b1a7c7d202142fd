package compress

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/protocols/message"
)

// records returns text that is full of matches at recurring distances, as JSON is.
func records(seed uint64, size int) (text []byte) {
	for random := rand.New(rand.NewPCG(seed, 0)); len(text) < size; {
		run := bytes.Repeat([]byte("abcdefgh")[:[]int{1, 4, 8}[random.IntN(3)]], random.IntN(6))
		text = fmt.Appendf(text, "{\"id\":%d,\"name\":\"user%03d\",\"tag\":\"%s\"}\n", random.IntN(1e6), random.IntN(500), run)
	}
	return text[:size]
}

func loseCodec(e *Encoder) {
	if c := e.fetchCodec(); c != nil {
		c.release()
	}
}

// A reply is an encoder and what it has yielded.
type reply struct {
	*Encoder
	encoded []byte
	ended   bool
}

func newReply(coding string, text []byte, pieceSize int, peer *message.Peer) *reply {
	source := &script{pieces: slices.Collect(slices.Chunk(text, pieceSize)), waits: true, end: io.EOF}
	return &reply{Encoder: NewEncoder(coding, source, &message.Request{Peer: peer})}
}

func (r *reply) step() {
	piece, err := r.Next()
	r.encoded, r.ended = append(r.encoded, piece...), err != nil
}

func TestAnotherCodecCanGoOnAtAnyByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		coding := rapid.SampledFrom([]string{Gzip, Zstd}).Draw(t, "coding")
		text := records(rapid.Uint64().Draw(t, "seed"), 6000)
		r := newReply(coding, text, rapid.IntRange(100, 3000).Draw(t, "piece"), nil)
		defer r.Release()
		for !r.ended {
			r.step()
			loseCodec(r.Encoder)
		}
		if got, err := decode(coding, r.encoded); err != nil || !bytes.Equal(got, text) {
			t.Fatalf("decoded %d bytes, wrongly or with %v", len(got), err)
		}
		if coding == Zstd && bytes.Count(r.encoded, zstdHeader[:4]) != 1 {
			t.Fatal("the reply is not one frame")
		}
	})
}

func TestAStreamOfSmallPiecesRefersToItsEarlierText(t *testing.T) {
	text := bytes.Repeat(records(3, 200), 100)
	for _, coding := range []string{Gzip, Zstd} {
		r := newReply(coding, text, 200, nil)
		for !r.ended {
			r.step()
		}
		if r.Release(); len(r.encoded) > len(text)/4 {
			t.Errorf("%s: %d bytes became %d", coding, len(text), len(r.encoded))
		}
	}
}

func TestStalledRepliesHoldLittleAndSaySo(t *testing.T) {
	text := records(1, 8<<10)
	for _, coding := range []string{Gzip, Zstd} {
		for _, c := range []struct{ connections, each, most int }{{1, 100, 4 << 20}, {100, 1, 80 << 20}} {
			var stalled []*reply
			before, noted := testhost.HeapInUse(), 0
			for range c.connections {
				for peer := range slices.Values(slices.Repeat([]*message.Peer{{}}, c.each)) {
					r := newReply(coding, text, 4<<10, peer)
					_, _ = r.Next()
					stalled = append(stalled, r)
				}
			}
			for _, r := range stalled {
				held, _ := r.request.Held()
				noted += held
			}
			if grown := testhost.HeapInUse() - before; grown > c.most || noted == 0 || noted > grown {
				t.Errorf("%s, %+v: the heap grew by %d KiB, and %d KiB were noted", coding, c, grown>>10, noted>>10)
			}
			for _, r := range stalled {
				request := r.request
				r.Release()
				if held, _ := request.Held(); held != 0 {
					t.Fatalf("%d bytes are held after the release", held)
				}
			}
		}
	}
}

// A waitingSource is ready, and yet lets other replies run before it yields, as a worker's connection does.
type waitingSource struct {
	script
	wait func()
}

func (s *waitingSource) Next() ([]byte, error) {
	s.wait()
	return s.script.Next()
}

func TestRepliesThatWaitForTheirSourcesHoldNoCodecs(t *testing.T) {
	const replies, most = 100, 4 << 20
	text := records(1, 2<<10)
	for _, coding := range []string{Gzip, Zstd} {
		before, grown := testhost.HeapInUse(), 0
		// Each reply starts while the one before it waits for its second piece.
		var start func(count int)
		start = func(count int) {
			source := &waitingSource{script: script{pieces: slices.Collect(slices.Chunk(text, 1<<10)), end: io.EOF}}
			source.wait = func() {
				switch {
				case len(source.pieces) != 1:
				case count < replies:
					start(count + 1)
				default:
					grown = testhost.HeapInUse() - before
				}
			}
			encoder := NewEncoder(coding, source, new(message.Request))
			defer encoder.Release()
			encoded, _ := encoder.Next()
			if got, err := decode(coding, encoded); err != nil || !bytes.Equal(got, text) {
				t.Fatalf("%s: decoded %d bytes, wrongly or with %v", coding, len(got), err)
			}
		}
		if start(1); grown > most {
			t.Errorf("%s: %d waiting replies hold %d KiB", coding, replies, grown>>10)
		}
	}
}

func TestRepliesThatTakeTurnsAreCompressedNearlyAsWellAsOneAlone(t *testing.T) {
	text := records(2, 3*maxInput)
	for _, coding := range []string{Gzip, Zstd} {
		var sizes []int
		for _, count := range []int{1, 20} {
			browser, replies := new(message.Peer), make([]*reply, count)
			for i := range replies {
				replies[i] = newReply(coding, text, maxInput, browser)
			}
			for !replies[0].ended {
				for _, r := range replies {
					r.step()
				}
			}
			for _, r := range replies {
				if got, err := decode(coding, r.encoded); err != nil || !bytes.Equal(got, text) {
					t.Errorf("%s: decoded %d bytes, wrongly or with %v", coding, len(got), err)
				}
				r.Release()
			}
			sizes = append(sizes, len(replies[0].encoded))
		}
		if alone, together := sizes[0], sizes[1]; together > alone*5/4 || together > len(text)/3 {
			t.Errorf("%s: %d bytes became %d alone, and %d among others", coding, len(text), alone, together)
		}
	}
}
