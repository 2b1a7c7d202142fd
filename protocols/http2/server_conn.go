package http2

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	// maxHandlers leaves room for a client to replace all its streams while their handlers wind up.
	maxHandlers = 2 * maxStreams
	// rememberedResets is how many of the streams that failed may still have frames on their way.
	rememberedResets = 4 * maxStreams
)

// A serverConn is the server's side of a connection.
type serverConn struct {
	conn
	server *Server
	peer   message.Peer

	handlers int
	vacant   gate // opens when the last of them returns
	heads    heads
	skipped  struct{ above, below uint32 } // the latest gap in the client's stream numbers
	silenced []uint32                      // streams that we reset, oldest first
	departure
}

func newServerConn(server *Server, socket net.Conn) *serverConn {
	c := &serverConn{server: server}
	c.lastServed, c.idleSince = maxStreamID, time.Now()
	c.peer.Remote, c.peer.Local = stream.Addresses(socket)
	if secure, ok := socket.(interface{ ConnectionState() tls.ConnectionState }); ok {
		c.peer.TLS = new(secure.ConnectionState())
	}
	c.init(socket, c, "", &uploadWindows, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: maxStreams})
	c.peer.Context, c.peer.MakeRoom = c.socket.Context(), c.makeRoom
	return c
}

// serve is the reading goroutine. It takes the lock where it needs it.
func (c *serverConn) serve() (err error) {
	err = sending.ErrAborted // stays only through a panic
	defer func() { err = c.close(err) }()
	c.lockAndReview()
	if err := c.readPreface(); err != nil {
		return err
	}
	return c.readFrames()
}

func (c *serverConn) readPreface() error {
	c.timeHeader(true)
	if c.in.need(1) != nil {
		return io.EOF // a client that never spoke is not at fault
	}
	for i := range len(http2.ClientPreface) {
		if err := c.need(1); err != nil {
			return err
		}
		if c.in.take(1)[0] != http2.ClientPreface[i] {
			return errPreface
		}
	}
	return nil
}

// close takes the lock.
func (c *serverConn) close(cause error) error {
	c.mu.Lock()
	c.end(cause)
	c.review()
	cause = c.err
	c.mu.Unlock()
	if fault, ok := errors.AsType[*breach](cause); ok && c.server.Abused != nil {
		c.server.Abused(&c.peer, fault.kind)
	}
	c.shutDown()
	c.awaitHandlers()
	c.peer.End()
	if errors.Is(cause, io.EOF) || errors.Is(cause, errFinished) {
		return nil
	}
	return cause
}

// awaitHandlers takes the lock.
func (c *serverConn) awaitHandlers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.handlers > 0 {
		c.wait(&c.vacant, time.Time{})
	}
}

func (c *serverConn) timeouts() *message.Timeouts { return c.server.state.Timeouts() }

func (c *serverConn) maxPath() int { return c.server.state.MaxLine() }

func (c *serverConn) onHead(id uint32, block *section) error {
	switch {
	case id > c.lastServed:
		c.lastStream = max(c.lastStream, id)
		return c.allowances.spendEmpty()
	case id > c.lastStream:
		return c.accept(id, block)
	case slices.Contains(c.silenced, id):
		return c.allowances.spendEmpty()
	case c.skipped.above < id && id < c.skipped.below:
		return violation(http2.ErrCodeProtocol, "a new stream's number is lower than an earlier one")
	}
	return violation(http2.ErrCodeStreamClosed, "a closed stream got a header block")
}

func (c *serverConn) accept(id uint32, block *section) error {
	if id > c.lastStream+2 {
		c.skipped.above, c.skipped.below = c.lastStream, id
	}
	c.heads.extra = headroom * pathExcess(block.maxPath)
	var x *exchange
	if len(c.streams) < maxStreams && c.handlers < maxHandlers && !block.unwanted {
		x = newExchange(c, id, block)
	}
	if x == nil {
		c.lastStream = id
		return c.turnAway(id, http2.ErrCodeRefusedStream)
	}
	c.handlers++
	c.tasks.Go(x.task)
	if c.server.state.Draining.Load() {
		c.review()
	}
	if x.fault != nil && x.fault.Status == http.StatusBadRequest {
		return c.reject(&x.flow, http2.ErrCodeProtocol, x.fault)
	}
	return nil
}

func (c *serverConn) handlerReturned() {
	if c.handlers--; c.handlers == 0 {
		c.idleSince = time.Now()
		c.vacant.open()
		if c.stage != staying {
			c.replyInFlight = c.err == nil
			c.review()
		}
	}
}

func (c *serverConn) onStrayData(id uint32) error {
	if id > c.lastServed || slices.Contains(c.silenced, id) {
		return nil
	}
	return c.turnAway(id, http2.ErrCodeStreamClosed)
}

// turnAway resets a stream that has no exchange.
func (c *serverConn) turnAway(id uint32, code http2.ErrCode) error {
	_ = c.framer.WriteRSTStream(id, code)
	c.silence(id)
	return c.allowances.spendReset()
}

// silence has the frames ignored that the client sends before it learns of our reset.
func (c *serverConn) silence(id uint32) {
	if len(c.silenced) == rememberedResets {
		c.silenced = slices.Delete(c.silenced, 0, 1)
	}
	c.silenced = append(c.silenced, id)
}

func (c *serverConn) onFailure(f *flow, cause error) error {
	if _, byPeer := cause.(peerReset); byPeer || c.err != nil { //nolint:errorlint // a wrapped one is not this stream's
		cause = message.ErrClientGone
	} else if !f.received {
		c.silence(f.id)
	}
	if !errors.Is(cause, sending.ErrEnded) {
		f.request.Cancel(markInBody(cause))
	}
	return cause
}

func (*serverConn) onSetting(http2.Setting) error { return nil }

// onGoAway has nothing to do: it concerns only streams that a server opens.
func (*serverConn) onGoAway(uint32, http2.ErrCode) {}
