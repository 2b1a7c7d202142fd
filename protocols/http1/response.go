package http1

import (
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

// An exchange is the sending.Wire of its own reply.

func (x *exchange) SendInterim(head *message.Response) error {
	if x.expects {
		x.continueMu.Lock()
		defer x.continueMu.Unlock()
		x.owesContinue = x.owesContinue && !sending.AnswersExpectation(head.Status)
	}
	if x.version == message.HTTP10 {
		return nil
	}
	return x.sendHead(head)
}

func (x *exchange) HoldHead(head *message.Response, framing sending.Framing) {
	if x.expects {
		x.continueMu.Lock()
		x.owesContinue = false
		x.continueMu.Unlock()
	}
	b := x.appendHead(head)
	switch {
	case framing.Length != message.UnknownLength:
		b = appendLength(b, framing.Length)
	case framing.Bodiless:
	case framing.Tunnel, x.version == message.HTTP10:
		x.out.framing = byClose
	default:
		x.out.framing = byChunks
		b = append(b, "Transfer-Encoding: chunked\r\n"...)
	}
	x.closing = !x.persists || x.out.framing == byClose || !x.canSkipBody() || x.conn.server.state.Draining.Load() ||
		x.Method == http.MethodConnect // what follows was meant for the tunnel
	if x.closing {
		b = append(b, "Connection: close\r\n"...)
	} else if x.version == message.HTTP10 {
		b = append(b, "Connection: keep-alive\r\n"...)
	}
	x.out.held.B = append(b, crlf...)
}

// sendHead sends a head that says nothing of a body.
func (x *exchange) sendHead(head *message.Response) error {
	b := x.appendHead(head)
	x.out.held.B = append(b, crlf...)
	return x.SendPiece(nil)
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
	b, dated := appendFields(append(b, crlf...), &head.Header)
	if sending.NeedsDate(head.Status, dated) {
		b = append(append(append(b, "Date: "...), grammar.FormatDate(time.Now())...), crlf...)
	}
	return appendUpgrade(b, head.Upgrade)
}

func (x *exchange) SendPiece(piece []byte) error {
	if len(piece) == 0 && x.out.held == nil {
		return nil
	}
	x.activity.Add(1)
	return x.afterWrite(x.out.send(piece))
}

func (x *exchange) SendEnd(trailer *message.Header) error {
	x.out.holdEnd(trailer)
	return x.SendPiece(nil)
}

func (x *exchange) afterWrite(err error) error {
	x.activity.Add(1)
	if err != nil {
		x.request.Cancel(message.ErrClientGone)
		x.drop()
	}
	return err
}

// SendReset resets the connection, since a plain close would complete a close-delimited body.
func (x *exchange) SendReset(cause error) {
	x.request.Cancel(cause)
	x.conn.flushBeforeReset()
	x.drop()
}

func (x *exchange) drop() {
	x.out.release()
	_ = x.out.conn.Abort()
}

// Cut implements message.Cutter.
func (x *exchange) Cut(cause error) {
	x.request.Cancel(cause)
	_ = x.conn.in.conn.Abort() // it fails only if the connection has ended anyway
}

// Held implements stream.Holder: an exchange has its connection to itself.
func (x *exchange) Held() int { return x.conn.in.conn.Held() }

func (x *exchange) Takeover(head *message.Response) (net.Conn, error) {
	if err := x.CheckHead(); err != nil {
		return nil, err
	}
	switch {
	case !grammar.Switches(x.Method, head.Status), head.Status == http.StatusSwitchingProtocols && !x.upgrading:
		return nil, errNoSwitch
	case !x.body.ended():
		return nil, errBodyUnread
	}
	if err := x.NoteTakeover(x.sendHead(head)); err != nil {
		return nil, err
	}
	x.activity.Or(1)
	return x.conn.in.takeover()
}

// Detach implements message.Detacher. The server forgets the connection, and only reports its end.
func (x *exchange) Detach() (ended func()) {
	c := x.conn
	c.server.state.Remove(c) // or CloseIdle would take it for idle
	c.in.conn.OnPeerGone(nil)
	report := c.ended
	c.ended = nil
	return func() { report(nil) }
}
