package upstream

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

// A Tunnel is a connection of the caller's own to one member. It counts as one request in flight
// until it is closed or aborted.
type Tunnel struct {
	// Conn is the bare connection, which a relay can splice. The tunnel must be closed all the same.
	stream.Conn
	seat  seat
	ended atomic.Bool
}

// A connRoom takes only a reset for the client's leaving: one that has stopped sending may want an answer.
type connRoom struct{ stream.Conn }

func (c connRoom) enter() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(c.Context())
	c.OnPeerGone(func(reset bool) {
		if reset {
			cancel(message.ErrClientGone)
		}
	})
	return ctx, func() {
		c.OnPeerGone(nil)
		cancel(nil)
	}
}

// Connect opens a tunnel to the server that the balance chooses, on the client's worker. It
// goes on to the next if one cannot be reached, trying each once. Its errors are those of RoundTrip.
func (g *Group) Connect(client stream.Conn, call Call) (*Tunnel, error) {
	var err error = errAllDrained
	ctx, tried := client.Context(), make([]*member, 0, 1)
	for {
		var m *member
		var load *load
		if m, load, tried = g.admitNext(connRoom{client}, &call, tried, &err); m == nil {
			return nil, err
		}
		var conn stream.Conn
		if conn, err = m.connect(ctx, &call); err == nil {
			return &Tunnel{Conn: conn, seat: seat{m, load}}, nil
		}
		m.leave(load)
		if ctx.Err() != nil {
			return nil, err
		}
	}
}

// Close implements net.Conn.
func (t *Tunnel) Close() error {
	defer t.end()
	return t.Conn.Close()
}

// Abort implements stream.Aborter.
func (t *Tunnel) Abort() error {
	defer t.end()
	return t.Conn.Abort()
}

func (t *Tunnel) end() {
	if !t.ended.Swap(true) {
		t.seat.member.leave(t.seat.load)
	}
}

// connect opens a stream, and draws from the outcome what it says of the server's health.
func (m *member) connect(ctx context.Context, call *Call) (stream.Conn, error) {
	start := time.Now()
	conn, err := m.server.openStream(ctx, call)
	if call.Tried != nil {
		*call.Tried = Attempt{Server: m.name.Server, Connect: time.Since(start)}
	}
	switch {
	case err == nil:
		m.health.answered(call.Client.Addr(), nil)
	case ctx.Err() == nil:
		m.blame(call.Client.Addr(), err)
	}
	return conn, err
}
