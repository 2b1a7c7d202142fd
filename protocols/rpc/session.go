package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/internal/taskpool"
)

var (
	errBusy     = &Error{Code: CodeExhausted, Message: "too many calls in flight"}
	errNoMethod = &Error{Code: CodeNoMethod, Message: "no such method"}
	errInternal = &Error{Code: CodeInternal, Message: "internal error"}
)

// A session is the server's side of one connection.
type session struct {
	link
	server   *Server
	handlers taskpool.Pool[taskpool.Task]

	mu     sync.Mutex
	active map[uint32]context.CancelFunc
	pinger *time.Timer // nil once the session has ended
}

func newSession(server *Server, conn stream.Conn) *session {
	return &session{link: newLink(conn, server.Limits), server: server, active: map[uint32]context.CancelFunc{}}
}

func (s *session) serve() error {
	s.mu.Lock()
	s.pinger = time.AfterFunc(s.limits.pingInterval(), s.ping)
	s.mu.Unlock()

	err := s.dispatch()
	s.in.Release()
	if errors.Is(err, io.EOF) {
		err = nil
		s.out.Close()
	} else {
		s.out.Abort()
	}

	s.mu.Lock()
	s.pinger.Stop()
	s.pinger = nil
	for _, cancel := range s.active {
		cancel()
	}
	s.mu.Unlock()
	s.handlers.Stop()
	<-s.out.Done()
	return err
}

// ping keeps a client that never pings, as Elio's does not, within both sides' frame timeouts.
func (s *session) ping() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pinger == nil {
		return
	}
	s.send(rpcwire.Frame{Type: rpcwire.Ping})
	s.pinger.Reset(s.limits.pingInterval())
}

// dispatch stops reading while the client does, which bounds the answers that can queue.
func (s *session) dispatch() error {
	for {
		if err := s.out.WaitRoom(context.Background()); err != nil {
			return err
		}
		f, err := s.receive()
		if err != nil {
			return err
		}
		switch f.Type {
		case rpcwire.Request:
			if err := s.begin(f); err != nil {
				return err
			}
		case rpcwire.Cancel:
			s.cancel(f.ID)
		case rpcwire.Ping:
			s.send(rpcwire.Frame{ID: f.ID, Type: rpcwire.Pong})
		}
	}
}

func (s *session) begin(f rpcwire.Frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active[f.ID] != nil {
		return fmt.Errorf("%w: call %d is in flight already", rpcwire.ErrProtocol, f.ID)
	}
	c := &servedCall{session: s, id: f.ID, method: f.Method, oneWay: f.Flags&rpcwire.OneWay != 0}
	found, known := s.server.handlers.Load(f.Method)
	switch {
	case len(s.active) >= s.limits.MaxCalls:
		c.answer(errBusy.frame(f.ID))
	case !known:
		c.answer(errNoMethod.frame(f.ID))
	default:
		c.handler, c.body = found.(handler), copyBody(f.Body)
		if f.Flags&rpcwire.HasTimeout != 0 {
			c.ctx, c.cancel = context.WithTimeout(s.conn.Context(), f.Timeout)
		} else {
			c.ctx, c.cancel = context.WithCancel(s.conn.Context())
		}
		s.active[f.ID] = c.cancel
		s.handlers.Start(c)
	}
	return nil
}

func (s *session) cancel(id uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.active[id]; cancel != nil {
		cancel()
	}
}

// A servedCall is one request, from its arrival to its answer.
type servedCall struct {
	session    *session
	id, method uint32
	oneWay     bool
	handler    handler
	body       *buffer.Buffer
	ctx        context.Context
	cancel     context.CancelFunc
}

// Run frees the id before it answers, so that the client may use the slot as soon as it hears.
func (c *servedCall) Run() {
	response, failure := c.handle()
	c.body.Release()
	c.cancel()
	c.session.mu.Lock()
	delete(c.session.active, c.id)
	c.session.mu.Unlock()
	if failure != nil {
		c.answer(failure.frame(c.id))
		return
	}
	c.answer(rpcwire.Frame{ID: c.id, Type: rpcwire.Response, Body: response.B})
	response.Release()
}

func (c *servedCall) handle() (response *buffer.Buffer, failure *Error) {
	defer func() {
		if value := recover(); value != nil {
			failure = c.disclose(fmt.Errorf("panic: %v\n%s", value, debug.Stack()))
		}
	}()
	response, err := c.handler(c.ctx, c.body.B)
	if err != nil {
		return nil, c.disclose(err)
	}
	return response, nil
}

// disclose returns what the client may know of a handler's error, and logs what it may not.
func (c *servedCall) disclose(err error) *Error {
	if meant, _ := errors.AsType[*Error](err); meant != nil {
		return meant
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return interrupted(err)
	}
	slog.Error("an RPC handler failed", "client", c.session.conn.RemoteAddr(), "method", c.method, "error", err)
	return errInternal
}

func (c *servedCall) answer(f rpcwire.Frame) {
	if c.oneWay {
		return
	}
	if limit := c.session.limits.MaxMessage; f.PayloadSize() > limit {
		f = oversized(f.PayloadSize(), limit).frame(c.id)
	}
	c.session.send(f)
}
