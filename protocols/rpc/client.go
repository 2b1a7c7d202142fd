package rpc

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/userspace/await"
)

const (
	// callTimeout and pingTimeout stand in for a missing deadline, since a server may never answer.
	callTimeout = 30 * time.Second
	pingTimeout = 5 * time.Second
	// closeTimeout is how long Close lets the peer take what is queued.
	closeTimeout = time.Second
	// pongBacklog is the queue beyond which a ping goes unanswered, as the receiver must never wait.
	pongBacklog = 64 << 10
)

// A Client makes calls on one connection, from any number of goroutines. It never reconnects or retries:
// once the connection ends, every call fails with CodeClosed.
type Client struct {
	link
	slots   chan struct{} // one token for each call in flight
	sending await.Mutex   // lets one caller at a time take the room in the queue
	pinging await.Mutex   // Elio drops a ping while it owes a pong
	ended   chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	lastID  uint32
	pending map[uint32]waiter
	err     error
}

// A waiter gets one outcome, from whoever takes it out of pending.
type waiter struct {
	ping    bool
	outcome chan outcome
}

type outcome struct {
	body *buffer.Buffer // nil for a failure
	err  error
}

// NewClient returns a client that owns conn, and pings it until Close.
func NewClient(conn net.Conn, limits Limits) *Client {
	c := &Client{link: newLink(stream.From(conn), limits), ended: make(chan struct{}), pending: map[uint32]waiter{}}
	c.slots = make(chan struct{}, c.limits.MaxCalls)
	c.running.Go(c.dispatch)
	c.running.Go(c.keepAlive)
	return c
}

// Ping waits for the peer to answer a ping, until the deadline of ctx or else for 5 seconds. It takes no
// call's slot. Every error is an *Error.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := withDeadline(ctx, pingTimeout)
	defer cancel()
	if err := c.pinging.Lock(ctx); err != nil {
		return interrupted(err)
	}
	defer c.pinging.Unlock()
	body, err := c.exchange(ctx, rpcwire.Frame{Type: rpcwire.Ping})
	if err == nil {
		body.Release()
	}
	return err
}

// Done is closed once the connection has ended.
func (c *Client) Done() <-chan struct{} { return c.ended }

// Close fails the calls in flight, gives queued one-way requests a second to leave, and closes the connection.
func (c *Client) Close() error {
	c.end(net.ErrClosed)
	c.out.Close()
	impatience := time.AfterFunc(closeTimeout, c.out.Abort)
	defer impatience.Stop()
	<-c.out.Done()
	c.running.Wait()
	return nil
}

// call returns the response's body, which the caller releases.
func (c *Client) call(ctx context.Context, method uint32, body []byte) (*buffer.Buffer, error) {
	ctx, cancel := withDeadline(ctx, callTimeout)
	defer cancel()
	select {
	case c.slots <- struct{}{}: // when the connection ends, every holder lets go
	case <-ctx.Done():
		return nil, interrupted(ctx.Err())
	}
	defer func() { <-c.slots }()
	return c.exchange(ctx, rpcwire.Frame{Type: rpcwire.Request, Flags: rpcwire.HasTimeout, Method: method, Body: body})
}

func (c *Client) notify(ctx context.Context, method uint32, body []byte) error {
	_, err := c.begin(ctx, rpcwire.Frame{Type: rpcwire.Request, Flags: rpcwire.OneWay, Method: method, Body: body}, waiter{})
	return err
}

func (c *Client) exchange(ctx context.Context, f rpcwire.Frame) (*buffer.Buffer, error) {
	w := waiter{ping: f.Type == rpcwire.Ping, outcome: make(chan outcome, 1)}
	id, err := c.begin(ctx, f, w)
	if err != nil {
		return nil, err
	}
	select {
	case result := <-w.outcome:
		return result.body, result.err
	case <-ctx.Done():
	}
	if _, unanswered := c.take(id, w.ping); !unanswered {
		result := <-w.outcome
		return result.body, result.err
	}
	if !w.ping {
		c.send(rpcwire.Frame{ID: id, Type: rpcwire.Cancel})
	}
	return nil, interrupted(ctx.Err())
}

// begin numbers the frame and queues it, with the time that remains once there is room.
func (c *Client) begin(ctx context.Context, f rpcwire.Frame, w waiter) (id uint32, err error) {
	if f.PayloadSize() > c.limits.MaxMessage {
		return 0, oversized(f.PayloadSize(), c.limits.MaxMessage)
	}
	if err := c.sending.Lock(ctx); err != nil {
		return 0, interrupted(err)
	}
	defer c.sending.Unlock()
	broken := c.out.WaitRoom(ctx)
	if err := ctx.Err(); err != nil {
		return 0, interrupted(err)
	}
	if deadline, set := ctx.Deadline(); set {
		// Rounding up keeps the server from giving up first.
		f.Timeout = min(time.Until(deadline), rpcwire.MaxTimeout) + time.Millisecond - 1
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, closed(c.err)
	}
	f.ID = c.nextID()
	if broken != nil || c.out.Send(f) != nil {
		return 0, closed(broken)
	}
	if w.outcome != nil {
		c.pending[f.ID] = w
	}
	return f.ID, nil
}

// nextID counts upwards, so a late answer finds no call under its id.
func (c *Client) nextID() uint32 {
	for {
		c.lastID++
		if _, taken := c.pending[c.lastID]; !taken && c.lastID != 0 {
			return c.lastID
		}
	}
}

// take removes the waiter with this id, if it is of that kind.
func (c *Client) take(id uint32, ping bool) (waiter, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, found := c.pending[id]
	if !found || w.ping != ping {
		return waiter{}, false
	}
	delete(c.pending, id)
	return w, true
}

func (c *Client) dispatch() {
	defer c.in.Release()
	for {
		f, err := c.receive()
		if err != nil {
			c.end(err)
			c.out.Abort()
			return
		}
		switch f.Type {
		case rpcwire.Response, rpcwire.Error, rpcwire.Pong:
			if w, found := c.take(f.ID, f.Type == rpcwire.Pong); found {
				w.outcome <- outcomeOf(f)
			}
		case rpcwire.Ping:
			if c.out.Queued() < pongBacklog {
				c.send(rpcwire.Frame{ID: f.ID, Type: rpcwire.Pong})
			}
		}
	}
}

func outcomeOf(f rpcwire.Frame) outcome {
	if f.Type != rpcwire.Error {
		return outcome{body: copyBody(f.Body)}
	}
	code, message, ok := rpcwire.ParseFailure(f.Body)
	if !ok {
		return outcome{err: undecodable(errors.New("the server's error is malformed"))}
	}
	return outcome{err: &Error{Code: Code(code), Message: message}}
}

func (c *Client) keepAlive() {
	ticker := time.NewTicker(c.limits.pingInterval())
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = c.Ping(context.Background()) // the frame timeout judges silence
		case <-c.ended:
			return
		}
	}
}

func (c *Client) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return
	}
	c.err = cause
	close(c.ended)
	for _, w := range c.pending {
		w.outcome <- outcome{err: closed(cause)}
	}
	clear(c.pending)
}

func withDeadline(ctx context.Context, standard time.Duration) (context.Context, context.CancelFunc) {
	if _, set := ctx.Deadline(); set {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, standard)
}
