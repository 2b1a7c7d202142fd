package rpc

import (
	"time"

	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/internal/stream"
)

// A link is a connection as both sides use it. One goroutine receives, and any may send.
type link struct {
	conn   stream.Conn
	limits Limits
	in     *rpcwire.Reader
	out    *rpcwire.Writer
}

func newLink(conn stream.Conn, limits Limits) link {
	limits = limits.withDefaults()
	return link{conn, limits, rpcwire.NewReader(conn, limits.MaxMessage), rpcwire.NewWriter(conn, limits.FrameTimeout)}
}

// receive returns a frame whose body is valid until the next call.
func (l *link) receive() (rpcwire.Frame, error) {
	_ = l.conn.SetReadDeadline(time.Now().Add(l.limits.FrameTimeout)) // the read reports a dead connection
	return l.in.Next()
}

// send queues a frame. If the connection has ended, its receiver deals with that.
func (l *link) send(f rpcwire.Frame) { _ = l.out.Send(f) }
