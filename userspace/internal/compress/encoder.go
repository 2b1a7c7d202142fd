package compress

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	// maxEncoders bounds the memory that clients can tie up by reading slowly.
	maxEncoders = 256
	// maxInput is how much is encoded at a time, which bounds an encoder's output buffer.
	maxInput   = 32 << 10
	gzipLevel  = 4
	zstdWindow = 128 << 10
)

// A Source is a body as it arrives. Its methods are those of message.Body.
type Source interface {
	Next() ([]byte, error)
	Ready() bool
}

// A codec writes to a bytes.Buffer, so none of its methods fails.
type codec interface {
	io.WriteCloser
	Flush() error
	Reset(io.Writer)
}

// An Encoder yields a source's bytes in a content coding. It runs on its caller's goroutine only.
type Encoder struct {
	pool   *sync.Pool
	codec  codec
	output bytes.Buffer

	source Source
	input  []byte // what is left of the source's last piece
	err    error  // what came with that piece
}

var (
	gzipEncoders, zstdEncoders sync.Pool
	inUse                      atomic.Int32
)

// NewEncoder returns an encoder for Gzip or Zstd, which the caller must release, or nil if
// maxEncoders are in use.
func NewEncoder(coding string, source Source) *Encoder {
	if inUse.Add(1) > maxEncoders {
		inUse.Add(-1)
		return nil
	}
	pool := &gzipEncoders
	if coding == Zstd {
		pool = &zstdEncoders
	}
	e, ok := pool.Get().(*Encoder)
	if !ok {
		e = &Encoder{pool: pool, codec: newCodec(coding)}
	}
	e.codec.Reset(&e.output)
	e.source = source
	return e
}

func newCodec(coding string) (c codec) {
	var err error
	if coding == Zstd {
		c, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(zstdWindow),
			zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true))
	} else {
		c, err = gzip.NewWriterLevel(nil, gzipLevel)
	}
	if err != nil {
		panic(err) // the options are constants
	}
	return c
}

// Next returns the next encoded piece, which may be empty and is valid until the next call. Nothing is
// held back while the source waits. Only the source's io.EOF ends the coding, so a body that was
// cut short never decodes as a whole one.
func (e *Encoder) Next() ([]byte, error) {
	e.output.Reset()
	if len(e.input) == 0 && e.err == nil {
		e.input, e.err = e.source.Next()
	}
	n := min(len(e.input), maxInput)
	_, _ = e.codec.Write(e.input[:n])
	switch e.input = e.input[n:]; {
	case len(e.input) > 0:
		return e.output.Bytes(), nil
	case e.err == io.EOF: //nolint:errorlint // an error that wraps io.EOF is no clean end
		_ = e.codec.Close()
	case e.err != nil || !e.source.Ready():
		_ = e.codec.Flush()
	}
	return e.output.Bytes(), e.err
}

// Release gives the encoder back, finished or not.
func (e *Encoder) Release() {
	e.source, e.input, e.err = nil, nil, nil
	e.pool.Put(e)
	inUse.Add(-1)
}
