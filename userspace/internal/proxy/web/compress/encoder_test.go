package compress

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"testing"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A script yields its pieces, and then its end.
type script struct {
	pieces [][]byte
	waits  bool
	end    error
}

func (s *script) Ready() bool { return !s.waits }

func (s *script) Next() (piece []byte, err error) {
	if len(s.pieces) == 0 {
		return nil, s.end
	}
	piece, s.pieces = s.pieces[0], s.pieces[1:]
	return piece, nil
}

func decode(coding string, encoded []byte) ([]byte, error) {
	if coding == Gzip {
		reader, err := gzip.NewReader(bytes.NewReader(encoded))
		if err != nil {
			return nil, err
		}
		reader.Multistream(false)
		return io.ReadAll(reader)
	}
	reader, err := zstd.NewReader(bytes.NewReader(encoded), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return io.ReadAll(reader)
}

func TestEveryByteDecodesAndOnlyAWholeBodyEndsCleanly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		coding := rapid.SampledFrom([]string{Gzip, Zstd}).Draw(t, "coding")
		source := &script{waits: rapid.Bool().Draw(t, "waits")}
		source.end = rapid.SampledFrom([]error{io.EOF, io.ErrUnexpectedEOF}).Draw(t, "end")
		for _, word := range rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 9), 1, 4).Draw(t, "words") {
			source.pieces = append(source.pieces, bytes.Repeat(word, rapid.IntRange(1, maxInput).Draw(t, "times")))
		}
		want := bytes.Join(source.pieces, nil)
		encoder := NewEncoder(coding, source, new(message.Request))
		defer encoder.Release()
		var encoded, piece []byte
		var end error
		for end == nil {
			piece, end = encoder.Next()
			encoded = append(encoded, piece...)
			if rapid.Bool().Draw(t, "loses its codec") {
				loseCodec(encoder)
			}
		}
		got, err := decode(coding, encoded)
		if !bytes.Equal(got, want) || !errors.Is(end, source.end) || (err == nil) != errors.Is(end, io.EOF) {
			t.Fatalf("decoded %d of %d bytes with %v, after %v", len(got), len(want), err, end)
		}
	})
}

func TestAnEmptyBodyIsStillEncoded(t *testing.T) {
	for _, coding := range []string{Gzip, Zstd} {
		encoder := NewEncoder(coding, &script{end: io.EOF}, new(message.Request))
		encoded, _ := encoder.Next()
		if got, err := decode(coding, encoded); len(encoded) == 0 || len(got) > 0 || err != nil {
			t.Errorf("%s: %x decodes to %q, %v", coding, encoded, got, err)
		}
		encoder.Release()
	}
}

// BenchmarkNewEncoder shows, as bytes for each operation, the memory of an encoder at work.
func BenchmarkNewEncoder(b *testing.B) {
	text := bytes.Repeat([]byte("some text "), 100_000)
	for _, coding := range []string{Gzip, Zstd} {
		b.Run(coding, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c := newBlockWriter(coding == Gzip)
				c.Reset(io.Discard)
				_, _ = c.Write(text)
			}
		})
	}
}
