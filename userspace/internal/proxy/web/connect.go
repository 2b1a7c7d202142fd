package web

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// connect is the action that opens a tunnel to the target that the client names.
type connect struct {
	policy tunnelPolicy
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

func (c *compiler) connect(source *config.Route) (action, error) {
	return connect{newTunnelPolicy(source.Connect), c.router.shared.Dial}, nil
}

func (a connect) serve(x *exchange) {
	server := a.open(x)
	if server == nil {
		return
	}
	if client := a.confirmTunnel(x); client != nil {
		x.newTunnel(client, server).start(x)
	} else {
		server.Close()
	}
}

// open returns nil if it has answered the request.
func (a connect) open(x *exchange) stream.Conn {
	if x.request.Version == message.HTTP2 {
		x.fail(http.StatusMethodNotAllowed, "CONNECT needs HTTP/1.1")
		return nil
	}
	ctx := x.request.Context()
	if limit := x.route.Timeouts.Connect; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	targets, err := a.policy.resolve(ctx, string(x.host), targetPort(x.request.Target))
	var server net.Conn
	if err == nil {
		server, err = a.dialFirst(ctx, targets)
	}
	if err != nil {
		x.failRoundTrip(err)
		return nil
	}
	if attempt := x.noteUpstream(""); attempt != nil {
		attempt.Server = server.RemoteAddr().String()
	}
	return stream.From(server)
}

// targetPort reads the end of a target that the protocol has checked.
func targetPort(target []byte) uint16 {
	port, _ := strconv.ParseUint(string(target[bytes.LastIndexByte(target, ':')+1:]), 10, 16)
	return uint16(port)
}

// dialFirst dials the very addresses that were judged, so a name cannot change its answer in between.
// Each gets its share of the time that is left.
func (a connect) dialFirst(ctx context.Context, targets []netip.AddrPort) (conn net.Conn, err error) {
	for i, target := range targets {
		attempt, cancel := ctx, func() {}
		if deadline, ok := ctx.Deadline(); ok {
			attempt, cancel = context.WithTimeout(ctx, time.Until(deadline)/time.Duration(len(targets)-i))
		}
		conn, err = a.dial(attempt, "tcp", target.String())
		cancel()
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return conn, err
}

// confirmTunnel sends the 200, and returns the client's connection or nil.
func (a connect) confirmTunnel(x *exchange) stream.Conn {
	defer x.head.Reset()
	x.head.Status = http.StatusOK
	x.finishHead(&x.head)
	client, err := x.writer.Takeover(&x.head)
	if err != nil {
		x.writer.Abort()
		return nil
	}
	return stream.From(client)
}
