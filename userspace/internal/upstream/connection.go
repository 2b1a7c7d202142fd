package upstream

import (
	"io"
	"net"
	"sync/atomic"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
)

// A connection belongs to its pool or to one exchange. During an exchange it stands in for the
// reply, so that closing the reply returns it to the pool.
type connection struct {
	message.Reply
	client *http1.ClientConn
	server *server
	home   *idleStack

	request    *message.Request
	upload     watchedBody
	takenOver  bool
	idleSweeps int // guarded by home.mu
}

// send starts an exchange. After an error the connection is closed, and consumed says whether some
// of the request's body is lost with it.
func (c *connection) send(r *message.Request, options message.CallOptions) (consumed bool, err error) {
	c.request, c.upload = r, watchedBody{Body: r.Body}
	if r.Body != nil {
		r.Body = &c.upload
	}
	if len(r.Host) == 0 {
		r.Host = c.server.authority()
	}
	if c.Reply, err = c.client.RoundTrip(r, options); err != nil {
		c.client.Close()
		r.Body = c.upload.Body
	}
	return c.upload.touched.Load(), err
}

// Next passes a piece of the reply on, and reports a server that breaks it off.
func (c *connection) Next() ([]byte, error) {
	piece, err := c.Reply.Next()
	if err != nil && err != io.EOF { //nolint:errorlint // an error that wraps io.EOF is no clean end
		c.server.noteFailure(c.request, err)
	}
	return piece, err
}

// Takeover hands the byte stream over. Such a connection is never pooled again.
func (c *connection) Takeover() (net.Conn, error) {
	c.takenOver = true
	return c.Reply.Takeover()
}

// Close ends the exchange. It must be called exactly once: the connection may be another's after it.
func (c *connection) Close() error {
	err := c.Reply.Close()
	c.request.Body = c.upload.Body
	c.Reply, c.request, c.upload.Body = nil, nil, nil
	if c.takenOver || !c.client.Reusable() || !c.home.put(c) {
		c.client.Close()
	}
	return err
}

// A watchedBody notes whether a request's body can still be sent from its start.
type watchedBody struct {
	message.Body
	touched atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.touched.Store(true)
	return b.Body.Read(p)
}

func (b *watchedBody) Next() ([]byte, error) {
	b.touched.Store(true)
	return b.Body.Next()
}

func (b *watchedBody) Interrupt() {
	b.touched.Store(true)
	b.Body.Interrupt()
}
