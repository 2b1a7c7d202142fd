package web

import (
	"bytes"
	"net/http"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/internal/wsframe"
	"github.com/cutwater/cutwater/protocols/message"
)

// screenUpgrade forgets an offer to switch to a protocol that carries HTTP requests: those would
// reach the upstream without meeting a route. The request is then answered as a plain one. So is a
// WebSocket handshake with a body, which the upstream might read as frames that nobody has checked.
func screenUpgrade(r *message.Request) {
	if len(r.Upgrade) == 0 {
		return
	}
	for offer := range bytes.SplitSeq(r.Upgrade, []byte(",")) {
		name, _, _ := bytes.Cut(bytes.TrimSpace(offer), []byte("/"))
		switch string(bytes.ToLower(name)) {
		case "h2c", "h2", "http", "tls":
			r.Upgrade = nil
		case "websocket":
			if r.Length != 0 {
				r.Upgrade = nil
			}
		}
	}
}

// switchProtocols passes a 101 on, closes the reply, and leaves the two connections to a tunnel.
func (a *proxy) switchProtocols(x *exchange, reply message.Reply) {
	t := a.takeOver(x, reply)
	if t == nil {
		return
	}
	// A relay that waits for the server would not notice a client that is reset, or banned.
	t.client.OnPeerGone(func(reset bool) {
		if reset {
			_ = t.server.Abort() // it fails only if the connection has ended anyway
		}
	})
	t.start(x)
}

// takeOver returns nil if it has ended the request.
func (a *proxy) takeOver(x *exchange, reply message.Reply) *tunnel {
	defer reply.Close()
	server, err := reply.Takeover()
	detacher, detaches := reply.(message.Detacher)
	if err != nil || !detaches || len(x.request.Upgrade) == 0 {
		x.fail(http.StatusBadGateway, "")
		return nil
	}
	head := reply.Head()
	x.finishHead(head)
	client, err := x.writer.Takeover(head)
	if err != nil {
		x.writer.Abort()
		return nil
	}
	serverEnded := detacher.Detach()
	t := x.newTunnel(stream.From(client), stream.From(server))
	t.serverEnded = serverEnded
	if hasPrefix(head.Upgrade, "websocket") {
		t.guard = wsframe.NewGuard(t.client, t.server, x.webSocketRules(head), t.noteBreach)
	}
	return t
}
