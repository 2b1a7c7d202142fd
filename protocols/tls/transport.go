package tls

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
)

var (
	// errCut stands in for the end of input, which crypto/tls would pass off as a close_notify.
	errCut = fmt.Errorf("the connection was cut: %w", io.ErrUnexpectedEOF)
	// errNothingYet is temporary, so crypto/tls keeps half a record and can be asked again.
	errNothingYet error = nothingYet{}
)

type nothingYet struct{}

func (nothingYet) Error() string   { return "no input has arrived" }
func (nothingYet) Timeout() bool   { return true }
func (nothingYet) Temporary() bool { return true }

// A transport is the connection as crypto/tls sees it.
type transport struct {
	stream.Conn
	writeClosed atomic.Bool

	// These belong to the reader.
	records   recordCounter
	several   bool // the last bytes that Read gave have ended more than one record
	drained   bool // crypto/tls is known to have nothing to return until Read gives it more
	impatient bool // Read does not wait
}

func (t *transport) Read(p []byte) (int, error) {
	if t.impatient && !t.Readable() {
		return 0, errNothingYet
	}
	n, err := t.Conn.Read(p)
	switch {
	case n > 0:
		t.several = t.records.advance(p[:n]) > 1
		return n, nil
	case errors.Is(err, io.EOF):
		return 0, errCut
	}
	return 0, err
}

// SetWriteDeadline ignores crypto/tls, which would give a slow reader five seconds to make room for
// a close_notify and then leave a past deadline behind.
func (*transport) SetWriteDeadline(time.Time) error { return nil }

func (t *transport) closeWrite() error {
	t.writeClosed.Store(true)
	if err := t.CloseWrite(); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil // the close_notify has said it
}
