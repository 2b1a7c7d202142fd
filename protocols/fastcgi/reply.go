package fastcgi

import (
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	readSize = 32 << 10
	// maxExcess is how much output past the body's end is skipped in order to see the request end.
	maxExcess = 64 << 10
)

var (
	errInterrupted = errors.New("reading the reply was interrupted")
	errNoSwitch    = errors.New("FastCGI cannot switch protocols")
)

// longAgo is a deadline that ends a wait at once.
var longAgo = time.Unix(1, 0)

// A reply is the message.Reply of a ClientConn. Only interrupted may be touched by others than its reader.
type reply struct {
	client  *ClientConn
	head    *message.Response // nil between exchanges
	records decoder
	buffer  *buffer.Buffer
	stdout  []byte // the part of buffer that has been decoded and not read
	// remaining is what is left of the body. It goes below zero as excess is skipped.
	remaining   int64
	declared    bool  // the body may not end while some remains
	err         error // follows stdout
	interrupted atomic.Bool
}

// fill replaces stdout with what one read brings, under the read deadline.
func (r *reply) fill() error {
	r.release()
	raw, err := r.readRaw()
	if len(raw) == 0 {
		return err
	}
	r.stdout, err = r.records.decode(raw)
	if c := r.client; r.records.ended && !c.options.KeepConn && c.upload == nil {
		c.Close() // php-fpm's child waits for this, and need not wait for a slow client as well
	}
	return err
}

// readRaw borrows a buffer only once bytes have arrived.
func (r *reply) readRaw() (raw []byte, err error) {
	conn := r.client.conn
	if lender, ok := conn.(stream.Lender); ok {
		r.buffer, raw, err = lender.ReadBuffer()
		return raw, err
	}
	if err := conn.WaitReadable(); err != nil {
		return nil, err
	}
	r.buffer = buffer.Get(readSize)
	n, err := conn.Read(r.buffer.B[:readSize])
	return r.buffer.B[:n], err
}

func (r *reply) release() {
	if r.buffer != nil {
		r.buffer.Release()
	}
	r.buffer, r.stdout = nil, nil
}

// start takes the head, which stdout follows.
func (r *reply) start(text []byte) error {
	head := responses.Get().(*message.Response)
	r.head = head
	if err := parseHead(text, head); err != nil {
		return err
	}
	r.client.upload.answered()
	switch {
	case head.Status == http.StatusNoContent:
		head.Length = 0
	case head.Status == http.StatusNotModified, r.client.request.Method == http.MethodHead:
	case head.Length != message.UnknownLength:
		r.remaining, r.declared = head.Length, true
	case r.records.ended:
		head.Length = int64(len(r.stdout))
		r.remaining = head.Length
	default:
		r.remaining = math.MaxInt64
	}
	r.settle(nil)
	return nil
}

// settle follows each read: it cuts stdout at the body's end, and notes what comes after it.
func (r *reply) settle(err error) {
	arrived := int64(len(r.stdout))
	r.stdout = r.stdout[:min(arrived, max(r.remaining, 0))]
	r.remaining -= arrived
	switch {
	case err == nil && !r.records.ended && r.remaining >= -maxExcess:
	case r.remaining <= 0, err == nil && !r.declared:
		r.err = io.EOF
	case err == nil, errors.Is(err, io.EOF):
		r.err = r.client.blame(io.ErrUnexpectedEOF)
	default:
		r.err = r.client.blame(err)
	}
}

func (r *reply) Next() ([]byte, error) { return r.next(math.MaxInt) }

func (r *reply) Read(p []byte) (int, error) {
	piece, err := r.next(len(p))
	return copy(p, piece), err
}

// next waits for the request's end even after a declared length: php-fpm may abort a script whose
// connection closes sooner.
func (r *reply) next(limit int) ([]byte, error) {
	for len(r.stdout) == 0 && r.err == nil && !r.interrupted.Load() {
		r.settle(r.wait())
	}
	if r.interrupted.Load() && r.err != io.EOF { //nolint:errorlint // it is our own
		return nil, errInterrupted
	}
	piece := r.stdout[:min(limit, len(r.stdout))]
	if r.stdout = r.stdout[len(piece):]; len(r.stdout) > 0 {
		return piece, nil
	}
	return piece, r.err
}

// wait reads more, for as long as either direction of the exchange keeps moving.
func (r *reply) wait() error {
	request := r.client.request
	request.NoteProgress()
	for {
		_ = r.client.conn.SetDeadline(request.StallDeadline()) // the read reports a dead connection
		if r.interrupted.Load() {
			return errInterrupted
		}
		err := r.fill()
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if deadline := request.StallDeadline(); !deadline.IsZero() && time.Until(deadline) <= 0 {
			return err
		}
	}
}

func (r *reply) Ready() bool               { return len(r.stdout) > 0 || r.err != nil || r.interrupted.Load() }
func (r *reply) Head() *message.Response   { return r.head }
func (*reply) Trailer() *message.Header    { return nil }
func (*reply) Takeover() (net.Conn, error) { return nil, errNoSwitch }

func (r *reply) Interrupt() {
	r.interrupted.Store(true)
	_ = r.client.conn.SetReadDeadline(longAgo) // a dead connection has no waiting reader
}

func (r *reply) Close() error {
	if r.head == nil {
		return nil
	}
	c := r.client
	last := !c.options.KeepConn || r.records.surplus
	if !r.records.ended {
		c.abort()
	} else if last {
		c.spoiled.Store(true)
	}
	c.finish()
	if last {
		c.Close()
	}
	return nil
}
