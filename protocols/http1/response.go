package http1

import (
	"cmp"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// A phase is how far a response has come.
type phase uint8

const (
	beforeHead phase = iota
	inBody
	complete
	takenOver
	aborted
)

func (x *exchange) WriteHead(head *message.Response) error {
	switch {
	case x.phase != beforeHead:
		return cmp.Or(x.err, errHeadWritten)
	case head.Status < 100 || head.Status > 999 || head.Status == http.StatusSwitchingProtocols:
		return x.abort(errStatus)
	}
	if x.expects {
		x.continueMu.Lock()
		defer x.continueMu.Unlock()
		x.owesContinue = x.owesContinue && head.Status > http.StatusContinue && head.Status < http.StatusOK
	}
	if head.Status < http.StatusOK {
		return x.inform(head)
	}
	b := x.appendFraming(x.appendHead(head), head)
	x.closing = !x.persists || x.out.framing == byClose || !x.canSkipBody() || x.conn.server.state.Draining.Load() ||
		x.method == http.MethodConnect // what follows was meant for the tunnel
	if x.closing {
		b = append(b, "Connection: close\r\n"...)
	} else if x.version == message.HTTP10 {
		b = append(b, "Connection: keep-alive\r\n"...)
	}
	x.out.held.B, x.phase = append(b, crlf...), inBody
	return nil
}

func (x *exchange) inform(head *message.Response) error {
	if x.version == message.HTTP10 {
		return nil
	}
	b := x.appendHead(head)
	x.out.held.B = append(b, crlf...)
	return x.send(nil)
}

// appendHead returns the output's bytes with the status line and the fields, but not the empty line.
func (x *exchange) appendHead(head *message.Response) []byte {
	b := x.out.room(len(head.Reason) + len(head.Upgrade) + fieldsSize(head.Header.Fields))
	b = append(strconv.AppendInt(append(b, "HTTP/1.1 "...), int64(head.Status), 10), ' ')
	if len(head.Reason) > 0 && grammar.IsValue(head.Reason) {
		b = append(b, head.Reason...)
	} else {
		b = append(b, http.StatusText(head.Status)...)
	}
	b, dated := appendFields(append(b, crlf...), head.Header.Fields)
	if !dated && head.Status >= http.StatusOK {
		b = append(append(append(b, "Date: "...), grammar.FormatDate(time.Now())...), crlf...)
	}
	return appendUpgrade(b, head.Upgrade)
}

// appendFraming chooses how the body ends, and adds the field that says so.
func (x *exchange) appendFraming(b []byte, head *message.Response) []byte {
	x.bodiless = true
	switch {
	case switches(x.method, head.Status):
		x.bodiless, x.out.framing = false, byClose
	case head.Status == http.StatusNoContent:
	case head.Status == http.StatusResetContent:
		b = appendLength(b, 0)
	case head.Status == http.StatusNotModified:
		// Zero is more likely a length that was never set, and a cache might store it.
		if head.Length > 0 {
			b = appendLength(b, head.Length)
		}
	case x.method == http.MethodHead:
		if head.Length >= 0 {
			b = appendLength(b, head.Length)
		}
	case head.Length >= 0:
		x.bodiless, x.out.remaining = false, head.Length
		b = appendLength(b, head.Length)
	case x.version == message.HTTP10:
		x.bodiless, x.out.framing = false, byClose
	default:
		x.bodiless, x.out.framing = false, byChunks
		b = append(b, "Transfer-Encoding: chunked\r\n"...)
	}
	return b
}

// enterBody writes the implied head if there was none, and fails if the body is over.
func (x *exchange) enterBody() error {
	switch x.phase {
	case beforeHead:
		return x.WriteHead(&streamedOK)
	case inBody:
		return nil
	}
	return cmp.Or(x.err, errEnded)
}

func (x *exchange) Write(p []byte) (int, error) {
	if err := x.enterBody(); err != nil {
		return 0, err
	}
	piece := p
	if x.bodiless {
		piece = nil
	}
	if err := x.out.count(piece); err != nil {
		return 0, x.abort(err)
	}
	if err := x.send(piece); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (x *exchange) Flush() error {
	if x.phase != inBody {
		return x.err
	}
	return x.send(nil)
}

func (x *exchange) WriteTrailer(trailer *message.Header) error {
	if err := x.enterBody(); err != nil {
		return err
	}
	if err := x.out.end(trailer); err != nil {
		return x.abort(err)
	}
	x.phase = complete
	return x.send(nil)
}

func (x *exchange) send(piece []byte) error {
	if len(piece) == 0 && x.out.held == nil {
		return nil
	}
	x.activity.Add(1)
	return x.noteSent(x.out.send(piece))
}

func (x *exchange) noteSent(err error) error {
	x.activity.Add(1)
	if err != nil {
		x.request.Cancel(message.ErrClientGone)
		return x.drop(err)
	}
	return nil
}

func (x *exchange) Abort() { _ = x.abort(errAborted) }

// Cut implements message.Cutter.
func (x *exchange) Cut(cause error) {
	x.request.Cancel(cause)
	_ = x.conn.in.conn.Abort() // it fails only if the connection has ended anyway
}

// Held implements stream.Holder: an exchange has its connection to itself.
func (x *exchange) Held() int { return x.conn.in.conn.Held() }

// abort resets the connection, since a plain close would complete a close-delimited body. It returns
// the first cause.
func (x *exchange) abort(cause error) error {
	if x.phase == aborted {
		return x.err
	}
	x.request.Cancel(cause)
	x.conn.flushBeforeReset()
	return x.drop(cause)
}

func (x *exchange) drop(cause error) error {
	x.phase, x.err = aborted, cause
	x.out.release()
	_ = x.out.conn.Abort()
	return cause
}

func (x *exchange) Takeover(head *message.Response) (net.Conn, error) {
	switch {
	case x.phase != beforeHead:
		return nil, cmp.Or(x.err, errHeadWritten)
	case !switches(x.method, head.Status), head.Status == http.StatusSwitchingProtocols && !x.upgrading:
		return nil, errNoSwitch
	case !x.body.ended():
		return nil, errBodyUnread
	}
	b := x.appendHead(head)
	x.out.held.B = append(b, crlf...)
	if err := x.send(nil); err != nil {
		return nil, err
	}
	x.phase = takenOver
	x.activity.Or(1)
	return x.conn.in.takeover()
}
