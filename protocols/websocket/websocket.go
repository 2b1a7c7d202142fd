// Package websocket is a WebSocket server and client (RFC 6455) over HTTP/1.1 and any net.Conn.
//
// A server calls [Accept] in a handler, and a client calls [Dial]. Both get a [Conn]:
//
//	conn, err := websocket.Accept(w, r, websocket.Options{})
//	defer conn.Close(websocket.NormalClosure, "")
//	kind, data, err := conn.Read()
//	err = conn.Write(kind, data)
//
// Pings, pongs and the peer's close are handled while reading, so one goroutine must keep calling
// [Conn.Read], or [Conn.Discard] on a connection that only sends. To send one message on many
// connections, [Prepare] it.
//
// No extension is negotiated. A connection that waits for a message holds no buffer.
package websocket

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/gobwas/ws"
)

const (
	defaultMaxMessage   = 16 << 20
	defaultPingInterval = 30 * time.Second
	defaultPongTimeout  = 10 * time.Second
)

// Options tune one connection. The zero value is ready for use.
type Options struct {
	// Subprotocols are those that this side speaks, the best first. The server's order decides.
	Subprotocols []string
	// Header is added to this side's half of the handshake.
	Header http.Header
	// MaxMessage bounds a received message, in bytes. Zero means 16 MiB, and a negative value no bound.
	MaxMessage int64
	// Messages may be received in each Period, and that many at once. Zero means any number. A
	// negative value also lifts the bound on a client's pings, pongs and empty fragments.
	Messages int64
	// Period defaults to a second.
	Period time.Duration
	// PingInterval runs from a pong to the next ping. Zero means 30 seconds, and a negative value no
	// pings: nothing then ends a wait for a peer that has stopped reading or writing.
	PingInterval time.Duration
	// PongTimeout is how long a ping may go unanswered before the connection is reset. Zero means 10 seconds.
	PongTimeout time.Duration

	// Origins are the sites, besides the request's own host, whose pages Accept lets in: each is
	// "https://app.example", a host with any scheme such as "app.example:8443", or "*" for all. A
	// request without Origin always gets in.
	Origins []string

	// Dial connects for the function Dial. The default is that of package net.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// TLS configures the function Dial for wss URLs.
	TLS *tls.Config
}

// A Type is the kind of a message.
type Type byte

// A Text message is UTF-8; a Binary one is any bytes.
const (
	Text   = Type(ws.OpText)
	Binary = Type(ws.OpBinary)
)
