package fastcgi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	usualRequest = 2 << 10
	// smallBody is the most that shares a write with the params.
	smallBody = 8 << 10
	// stdinSize lets a record and its header fill a pooled buffer.
	stdinSize = 32<<10 - 2*headerSize
)

var errUnknownLength = &message.Refusal{Status: http.StatusLengthRequired, Reason: "FastCGI needs the length of a request's body"}

// An output is the sending side of one request. It gathers records in a borrowed buffer until flush.
type output struct {
	conn      stream.Conn
	request   *message.Request
	id        uint16
	held      *buffer.Buffer
	remaining sending.Remaining
	touched   bool // the body has been read from
	whole     bool // the last record has been gathered
}

// prepare gathers the params and as much of a small body as has arrived, but sends nothing.
func (o *output) prepare(params []Param, keepConn bool) (err error) {
	r := o.request
	if o.remaining = sending.Remaining(bodyLength(r)); o.remaining < 0 {
		return errUnknownLength
	}
	o.held = buffer.Get(usualRequest)
	o.held.B = appendBegin(o.held.B, o.id, keepConn)
	if o.held, err = appendParams(o.held, o.id, r, params); err != nil {
		return err
	}
	if r.Body == nil {
		return o.end()
	}
	// A large body is not touched until the params have left, so it can still go to another server.
	for !o.whole && !r.ExpectsContinue && r.Length <= smallBody && r.Body.Ready() {
		piece, last, err := o.nextPiece()
		if err != nil {
			return err
		}
		if o.hold(piece); last {
			return o.end()
		}
	}
	return nil
}

// nextPiece reads and counts a piece of the request's body.
func (o *output) nextPiece() (piece []byte, last bool, err error) {
	o.touched = true
	piece, err = o.request.Body.Next()
	if last = err == io.EOF; err == nil || last { //nolint:errorlint // a wrapped io.EOF is a failure
		err = o.remaining.Take(piece)
	}
	return piece, last, err
}

// hold gathers up to stdinSize bytes of the body.
func (o *output) hold(piece []byte) {
	if len(piece) > 0 {
		o.holdRecord(piece)
	}
}

func (o *output) holdRecord(content []byte) {
	if o.held == nil {
		o.held = buffer.Get(2*headerSize + len(content))
	}
	o.held = o.held.Grow(headerSize + len(content))
	o.held.B = append(appendHeader(o.held.B, typeStdin, o.id, len(content)), content...)
}

// end gathers the empty record that ends the body, unless that is short of its length.
func (o *output) end() error {
	if err := o.remaining.End(); err != nil {
		return err
	}
	if o.request.Body != nil {
		o.request.Body.Trailer() // CGI has no place for it, but asking tells the body that it is done with
	}
	o.holdRecord(nil)
	o.whole = true
	return nil
}

func (o *output) flush() error {
	if o.held == nil {
		return nil
	}
	o.request.NoteProgress()
	_ = o.conn.SetWriteDeadline(o.request.StallDeadline()) // the write reports a dead connection
	held := o.held
	o.held = nil
	if lender, ok := o.conn.(stream.Lender); ok {
		return lender.WriteBuffer(held)
	}
	defer held.Release()
	_, err := o.conn.Write(held.B)
	return err
}

func (o *output) release() {
	if o.held != nil {
		o.held.Release()
		o.held = nil
	}
}

// send writes what prepare gathered, and leaves the rest of the body to a goroutine.
func (c *ClientConn) send(out *output, responseTimeout time.Duration) error {
	err := out.flush()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("sending the request: %w", err)
	case err != nil && out.touched:
		return fmt.Errorf("%w: %w", message.ErrNoReply, err)
	case err != nil:
		return fmt.Errorf("%w: %w", message.ErrNotSent, err)
	case out.whole:
		c.sent()
		_ = c.conn.SetReadDeadline(clock.After(responseTimeout)) // the read reports a dead connection
	default:
		c.upload = startUpload(c, *out, responseTimeout)
	}
	return nil
}
