package compress

import (
	"bytes"
	"io"
	"sync"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/message"
)

// maxInput is how much is encoded at a time, which bounds an encoder's output buffer.
const maxInput = 32 << 10

// A Source is a body as it arrives. Its methods are those of message.Body.
type Source interface {
	Next() ([]byte, error)
	Ready() bool
}

// An Encoder yields a source's bytes in a content coding. It runs on its caller's goroutine only.
//
// It owns a codec only while it computes, and never while it calls its source. So no number of slow
// clients leaves another without one, and a burst of replies needs no more codecs than one reply.
type Encoder struct {
	request   *message.Request
	frame     frame
	output    bytes.Buffer
	held      int    // of output, as the request was told
	parked    *codec // the parking's lock guards it
	hasParked bool   // parked may be set

	source Source
	input  []byte // what is left of the source's last piece
	err    error  // what came with that piece
}

var encoders = sync.Pool{New: func() any { return new(Encoder) }}

// NewEncoder returns an encoder for Gzip or Zstd, which the caller must release. Its output counts as
// held by the request. A codec does not: the parking bounds those, and its last user is seldom a heavy one.
func NewEncoder(coding string, source Source, request *message.Request) *Encoder {
	e := encoders.Get().(*Encoder)
	e.frame.gzip, e.source, e.request = coding == Gzip, source, request
	return e
}

// Next returns the next encoded piece, which may be empty and is valid until the next call. Nothing is
// held back. Only the source's io.EOF ends the coding, so a body that was cut short never decodes as a
// whole one.
func (e *Encoder) Next() ([]byte, error) {
	e.output.Reset()
	plain, joined := e.gather()
	c := e.fetchCodec()
	if c == nil {
		c = getCodec(e.frame.gzip, &e.output)
	}
	e.frame.begin(&e.output)
	e.frame.count(plain)
	_, _ = c.Write(plain)
	if joined != nil {
		joined.Release()
	}
	if len(e.input) == 0 && e.err == io.EOF { //nolint:errorlint // an error that wraps io.EOF is no clean end
		_ = c.Close()
		e.frame.end(&e.output)
		c.release()
	} else {
		_ = c.Flush()
		parked.park(e, c)
		e.hasParked = true
	}
	e.hold(e.output.Cap())
	if len(e.input) > 0 {
		return e.output.Bytes(), nil
	}
	return e.output.Bytes(), e.err
}

// gather returns what has arrived, up to maxInput. Several pieces are joined in a buffer, which the caller
// must release. Even a source that is ready may wait for its worker's turn, along with hundreds of others.
func (e *Encoder) gather() (plain []byte, joined *buffer.Buffer) {
	if len(e.input) == 0 && e.err == nil {
		e.input, e.err = e.source.Next()
	}
	plain = e.take(maxInput)
	for len(plain) < maxInput && e.err == nil && e.source.Ready() {
		if joined == nil {
			joined = buffer.Get(len(plain)).Append(plain)
		}
		e.input, e.err = e.source.Next()
		joined = joined.Append(e.take(maxInput - len(plain)))
		plain = joined.B
	}
	return plain, joined
}

func (e *Encoder) take(most int) []byte {
	piece := e.input[:min(len(e.input), most)]
	e.input = e.input[len(piece):]
	return piece
}

// fetchCodec takes no lock for a reply of one piece.
func (e *Encoder) fetchCodec() *codec {
	if !e.hasParked {
		return nil
	}
	e.hasParked = false
	return parked.fetch(e)
}

func (e *Encoder) hold(bytes int) {
	e.request.Hold(bytes - e.held)
	e.held = bytes
}

// Release gives the encoder back, finished or not.
func (e *Encoder) Release() {
	if c := e.fetchCodec(); c != nil {
		c.release()
	}
	e.hold(0)
	*e = Encoder{output: e.output}
	encoders.Put(e)
}
