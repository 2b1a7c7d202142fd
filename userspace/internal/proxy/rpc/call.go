package rpc

import (
	"net/http"
	"strconv"
	"time"

	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
)

// maxCalls is how many calls one connection may have open.
const maxCalls = 1024

var (
	forbidden = upstream.RPCFailure(http.StatusForbidden, rpcwire.CodeNoMethod, "Method not allowed")
	noRoute   = upstream.RPCFailure(http.StatusNotFound, rpcwire.CodeNoMethod, "Method not found")
	tooLarge  = upstream.RPCFailure(http.StatusRequestEntityTooLarge, rpcwire.CodeExhausted, "The request is too large")
	closing   = upstream.RPCFailure(http.StatusMisdirectedRequest, rpcwire.CodeClosed, "The connection is closing")
	limited   = upstream.RPCFailure(http.StatusTooManyRequests, rpcwire.CodeExhausted, "Too many calls")
	tooMany   = upstream.RPCFailure(http.StatusInsufficientStorage, rpcwire.CodeExhausted, "Too many calls are open on this connection")
	overShare = upstream.RPCFailure(http.StatusInsufficientStorage, rpcwire.CodeExhausted, "The server is short of room, and this client holds the most")
	unsent    = upstream.RPCFailure(http.StatusServiceUnavailable, rpcwire.CodeExhausted, "The server has yet to read earlier requests")
	unread    = upstream.RPCFailure(http.StatusInsufficientStorage, rpcwire.CodeExhausted, "The answer was dropped, because earlier ones are unread")
)

// A call is one request, from its header to its line in the log.
type call struct {
	session  *session
	listener *Listener
	route    *routing.StreamRoute
	header   rpcwire.Header
	rpc      upstream.RPC
}

// receiveCall decides from the header alone, so a refused payload takes no memory. It forwards only a
// whole request, so a slow sender never holds a shared link.
func (s *session) receiveCall(header rpcwire.Header) error {
	c := &call{session: s, listener: s.listener.Load(), header: header}
	s.subject.Client, s.subject.RPCMethod = s.client.Addr().WithZone(""), header.Method
	c.route, c.rpc.Arrived = c.listener.root.Find(&s.subject), time.Now()
	s.mu.Lock()
	active, open := s.calls[header.ID] != nil, len(s.calls)
	s.mu.Unlock()
	if active {
		return errActiveID
	}
	s.counters().Calls.Add(1)
	if refusal := c.check(open); refusal != nil {
		c.finish(*refusal, "")
		return s.reader.Skip()
	}
	request, err := s.reader.Rest()
	if err != nil {
		return err
	}
	if !s.enter(c) {
		c.finish(closing, "")
		return nil
	}
	c.rpc.Call = upstream.Call{Worker: s.worker, ConnectTimeout: c.route.Timeouts.Connect, Client: s.client}
	c.rpc.Request, c.rpc.Done = request, c.finish
	c.rpc.ResponseTimeout, c.rpc.MaxAnswer = c.route.Timeouts.Response, int(c.route.MaxMessage)
	c.rpc.Start(s.conn.Context(), c.route.Upstream)
	return nil
}

func (c *call) check(open int) (refusal *upstream.RPCOutcome) {
	switch {
	case !c.route.Allows(c.session.subject.Client):
		return &forbidden
	case c.route.Limits.Charge(c.session.client.Addr(), nil) > 0:
		return &limited
	case c.route.Upstream == nil:
		return &noRoute
	case int64(c.header.Length) > c.route.MaxMessage:
		return &tooLarge
	case open >= maxCalls && !c.oneWay():
		return &tooMany
	case (open > 0 || c.session.writer.Held() > 0) && !c.session.proxy.shared.Budget.AdmitsMore(c.session.payer):
		return &overShare
	}
	outbox := c.session.outboxFor(c.route.Proxy)
	if (c.header.Length > smallMessage || c.oneWay()) && !outbox.awaitRoom(c.session.writer.Done()) {
		return &unsent
	}
	c.rpc.Unsent = outbox.Account
	return nil
}

// enter leaves a one-way call out of the session, so that it is sent even if the client goes at once.
func (s *session) enter(c *call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing && !c.oneWay() {
		s.calls[c.header.ID] = c
	}
	return !s.closing
}

func (c *call) oneWay() bool { return c.header.Flags&rpcwire.OneWay != 0 }

// finish runs on any goroutine, a shared link's among them, and never waits.
func (c *call) finish(outcome upstream.RPCOutcome, server string) {
	s := c.session
	if c.oneWay() {
		outcome.Answer.Body = nil
	} else if len(outcome.Answer.Body) > smallMessage && !s.hasRoomForAnswer() {
		outcome = unread
	}
	count(s.counters(), outcome.Status)
	if s.proxy.shared.Log.Enabled() && !c.route.NoAccessLog {
		c.log(outcome, server)
	}
	if !c.oneWay() {
		outcome.Answer.ID = c.header.ID
		s.answer(outcome.Answer)
	}
}

// answer frees the id as it queues the frame, so that the client may reuse it as soon as it has that.
func (s *session) answer(frame rpcwire.Frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, frame.ID)
	_ = s.writer.Send(frame) // the reader reports a dead connection
	if s.closing && len(s.calls) == 0 {
		s.writer.Close()
	}
}

func (c *call) log(outcome upstream.RPCOutcome, server string) {
	s := c.session
	entry := accesslog.Entry{
		Start: c.rpc.Arrived, Duration: time.Since(c.rpc.Arrived), Client: s.client.Addr(), ClientPort: s.client.Port(),
		Stream: "RPC", Method: strconv.FormatUint(uint64(c.header.Method), 10), TLS: s.secured,
		Status: outcome.Status, BytesSent: int64(len(outcome.Answer.Body)), BytesReceived: int64(c.header.Length),
		Listener: c.listener.name, Destination: s.local, Route: c.route.Name,
	}
	if server != "" {
		entry.Upstream, entry.Server = c.route.Proxy, server
	}
	s.proxy.shared.Log.Write(s.worker, &entry)
}
