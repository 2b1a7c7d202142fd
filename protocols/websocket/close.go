package websocket

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/wsframe"
)

// A Code says why a connection was closed. Applications may also use 3000 to 4999.
type Code uint16

// The registered codes.
const (
	NormalClosure    Code = 1000
	GoingAway        Code = 1001
	ProtocolError    Code = 1002
	UnsupportedData  Code = 1003
	NoStatus         Code = 1005 // a close frame without a code
	InvalidData      Code = 1007
	PolicyViolation  Code = 1008
	MessageTooBig    Code = 1009
	MissingExtension Code = 1010
	InternalError    Code = 1011
	ServiceRestart   Code = 1012
	TryAgainLater    Code = 1013
	BadGateway       Code = 1014
)

// A CloseError is how Read reports a connection that ended with a close frame.
type CloseError struct {
	Code   Code
	Reason string
	// Breach says that the frame was ours, sent because the peer broke the protocol or a limit. The
	// code is PolicyViolation if it sent too fast.
	Breach bool
}

func (e *CloseError) Error() string {
	if e.Breach {
		return fmt.Sprintf("websocket: the peer was refused with code %d: %s", e.Code, e.Reason)
	}
	return fmt.Sprintf("websocket: the peer closed with code %d %q", e.Code, e.Reason)
}

const maxReason = ws.MaxControlFramePayloadSize - 2

var errCloseTimeout = fmt.Errorf("websocket: the peer did not finish closing: %w", os.ErrDeadlineExceeded)

// Close sends a close frame, discards messages until the peer's own, and closes the connection. After
// 2 seconds it resets it instead. The reason is at most 123 bytes of UTF-8, and must be empty with
// NoStatus; with bad arguments nothing happens. Closing again does no harm.
func (c *Conn) Close(code Code, reason string) error {
	switch {
	case !wsframe.ValidCode(int(code)) && (code != NoStatus || reason != ""):
		return fmt.Errorf("websocket: close code %d cannot be sent", code)
	case len(reason) > maxReason || !utf8.ValidString(reason):
		return errors.New("websocket: a close reason must be at most 123 bytes of UTF-8")
	}
	defer c.limitClosing().Stop()
	c.sendClose(code, reason)

	c.reading.Lock()
	defer c.reading.Unlock()
	for c.readErr == nil {
		_, _ = c.receive(func([]byte) {}) // the failure stays in readErr
	}
	if _, closed := errors.AsType[*CloseError](c.readErr); closed {
		return nil
	}
	return c.readErr
}

// Abort resets the connection without a close frame, and makes every call fail. It never waits.
func (c *Conn) Abort() { c.abort(net.ErrClosed) }

func (c *Conn) abort(cause error) {
	c.mu.Lock()
	c.aborted = cmp.Or(c.aborted, cause)
	c.mu.Unlock()
	c.stopPings()
	_ = c.conn.Abort() // it fails only if the connection is closed already
}

// blame prefers the cause of an abort to the failure that the abort brought about.
func (c *Conn) blame(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.aborted, err)
}

func (c *Conn) limitClosing() *time.Timer {
	return time.AfterFunc(wsframe.CloseTimeout, func() { c.abort(errCloseTimeout) })
}

// finish ends the connection for the reason that reading has met. The caller holds reading.
func (c *Conn) finish(err error) {
	defer c.in.release()
	closing, orderly := errors.AsType[*CloseError](err)
	if !orderly {
		c.readErr = c.blame(err)
		c.abort(c.readErr)
		return
	}
	c.readErr = err
	c.stopPings()
	defer c.limitClosing().Stop()
	if !closing.Breach {
		c.sendClose(closing.Code, "")
	} else if c.sendClose(closing.Code, closing.Reason); c.conn.CloseWrite() == nil {
		c.in.drain() // closing with unread input is a reset, which may destroy the frame
	}
	c.conn.Close()
}

// sendClose does nothing the second time. Reading shows whether the peer is still there.
func (c *Conn) sendClose(code Code, reason string) {
	var payload []byte
	if code != NoStatus {
		payload = wsframe.ClosePayload(ws.StatusCode(code), reason)
	}
	_ = c.sendFrame(ws.OpClose, payload)
}
