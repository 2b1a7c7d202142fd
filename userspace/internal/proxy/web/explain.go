package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A request is explained by serving it. The real parser reads it, and it takes the real path through
// the real routes, but on a Router of its own, whose counters, budget and log nobody else sees. That
// router has a trace, which the stages tell what they find, and which stands in wherever they would
// charge a limit or ask another server.

// LimitState says whether a table's limits are those that clients are charged by.
type LimitState bool

// The values of LimitState.
const (
	LiveLimits    LimitState = true
	UnknownLimits LimitState = false
)

// Explain says what a request would meet. It looks for files, but changes nothing and contacts nobody.
func (t *Table) Explain(ctx context.Context, inquiry ipc.Inquiry, limits LimitState) (ipc.Explanation, error) {
	index := slices.IndexFunc(t.listeners, func(l *listener) bool { return l.name == inquiry.Listener })
	if index < 0 {
		return ipc.Explanation{}, fmt.Errorf("no listener is named %q", inquiry.Listener)
	}
	ctx, cancel := context.WithTimeout(ctx, ipc.InquiryTime)
	defer cancel()
	r := newRehearsal(ctx, *t.listeners[index], inquiry, &trace{live: limits == LiveLimits, upstreams: t.upstreams})
	server := http1.Server{Handler: r, Refused: r.refused}
	server.SetMaxRequestLine(r.listener.maxRequestLine)
	_ = server.ServeConn(r.conn) // it ends by our own abort, or by a refusal that has been noted
	if err := ctx.Err(); err != nil {
		return ipc.Explanation{}, fmt.Errorf("the request was not explained in time: %w", err)
	}
	return r.trace.conclude(), nil
}

// A rehearsal is the one connection of a request that is being explained.
type rehearsal struct {
	ctx      context.Context
	listener listener
	peer     message.Peer
	conn     *recital
	trace    *trace
}

func newRehearsal(ctx context.Context, l listener, inquiry ipc.Inquiry, t *trace) *rehearsal {
	t.Request = report.Request{
		Listener: l.name, Client: inquiry.Remote.Addr().String(), Limits: []report.RequestLimit{}, Steps: []report.RequestStep{},
	}
	l.router = &Router{trace: t, shared: &routing.Shared{Host: routing.Host{
		Sources: l.router.shared.Sources, Logger: slog.New(noteTaker{t}), Budget: new(budget.Budget), Challenge: t.noteChallenge,
	}}}
	r := &rehearsal{ctx: ctx, listener: l, conn: newRecital(inquiry.Head), trace: t}
	r.peer.Remote, r.peer.Local = inquiry.Remote, inquiry.Local
	if inquiry.Secure {
		r.peer.TLS = &tls.ConnectionState{Version: tls.VersionTLS13, ServerName: inquiry.ServerName}
	}
	return r
}

func (r *rehearsal) Serve(w message.ResponseWriter, request *message.Request) {
	defer w.Abort()
	defer r.conn.hangUp()
	stop := context.AfterFunc(r.ctx, func() { request.Cancel(context.Cause(r.ctx)) })
	defer stop()
	request.Peer, r.trace.Target = &r.peer, string(request.Target)
	r.listener.Serve(headTaker{r.trace}, request)
}

func (r *rehearsal) refused(_ *message.Peer, refusal *message.Refusal) {
	r.conn.hangUp()
	r.trace.failed(refusal.Status, refusal.Reason)
	r.trace.Status = refusal.Status
}

// A recital is a connection that says one text, then waits in silence, and hears nothing.
type recital struct {
	net.Conn
	text   io.Reader
	client net.Conn
}

func newRecital(text string) *recital {
	server, client := net.Pipe()
	return &recital{server, io.MultiReader(strings.NewReader(text), server), client}
}

func (c *recital) Read(p []byte) (int, error) { return c.text.Read(p) }
func (*recital) Write(p []byte) (int, error)  { return len(p), nil }
func (c *recital) hangUp()                    { c.client.Close() }

var errExplained = errors.New("the request is only being explained")

// A headTaker notes the final head and then fails, so that no file is read to its end.
type headTaker struct{ trace *trace }

func (w headTaker) WriteHead(head *message.Response) error {
	if head.Status < http.StatusOK {
		return nil
	}
	w.trace.Status, w.trace.Location = head.Status, string(head.Header.Get("Location"))
	return errExplained
}

func (headTaker) Write([]byte) (int, error)                    { return 0, errExplained }
func (headTaker) Flush() error                                 { return errExplained }
func (headTaker) WriteTrailer(*message.Header) error           { return errExplained }
func (headTaker) Takeover(*message.Response) (net.Conn, error) { return nil, errExplained }
func (headTaker) Abort()                                       {}

// A noteTaker makes notes of what would have been logged.
type noteTaker struct{ trace *trace }

func (h noteTaker) Handle(_ context.Context, record slog.Record) error {
	h.trace.note(record.Message)
	return nil
}

func (noteTaker) Enabled(context.Context, slog.Level) bool { return true }
func (h noteTaker) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h noteTaker) WithGroup(string) slog.Handler          { return h }
