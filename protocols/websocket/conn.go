package websocket

import (
	"cmp"
	"net"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/internal/wsframe"
)

// A Conn is one end of a WebSocket. Any number of goroutines may write to it and close it while one
// reads. Its owner must call Close or Abort, unless reading has failed.
type Conn struct {
	conn        stream.Conn
	client      bool
	subprotocol string

	reading sync.Mutex
	in      input
	checker wsframe.Checker
	message *buffer.Buffer // what Read last returned; only Read touches it
	readErr error

	writing  sync.Mutex
	writeErr error // net.ErrClosed once a close frame has gone

	pingInterval, pongTimeout time.Duration

	mu       sync.Mutex
	timer    *time.Timer // for the next ping or its pong; nil if there are to be no more
	wantPong bool
	pongs    []byte // frames that go ahead of the next write
	aborted  error  // why this side reset the connection
}

func newConn(conn net.Conn, client bool, subprotocol string, options *Options) *Conn {
	c := &Conn{
		conn: stream.From(conn), client: client, subprotocol: subprotocol,
		pingInterval: cmp.Or(options.PingInterval, defaultPingInterval),
		pongTimeout:  cmp.Or(options.PongTimeout, defaultPongTimeout),
	}
	c.in.conn = c.conn
	c.checker.Rules = wsframe.Rules{
		FromClient: !client,
		MaxMessage: max(cmp.Or(options.MaxMessage, defaultMaxMessage), 0),
		Messages:   options.Messages,
		Unmetered:  options.Messages < 0,
		Period:     cmp.Or(options.Period, time.Second),
	}
	c.startPings()
	return c
}

// Subprotocol returns the one that was agreed, or "".
func (c *Conn) Subprotocol() string { return c.subprotocol }
