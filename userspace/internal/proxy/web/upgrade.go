package web

import (
	"bytes"
	"net/http"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/relay"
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

// switchProtocols passes a 101 on, and relays bytes until both directions have ended.
func (a *proxy) switchProtocols(x *exchange, reply message.Reply) {
	server, err := reply.Takeover()
	if err != nil || len(x.request.Upgrade) == 0 {
		x.fail(http.StatusBadGateway, "")
		return
	}
	x.finishHead(reply.Head())
	client, err := x.writer.Takeover(reply.Head())
	if err != nil {
		x.writer.Abort()
		return
	}
	toClient, toServer := stream.From(client), stream.From(server)
	isWebSocket := hasPrefix(reply.Head().Upgrade, "websocket")
	if isWebSocket {
		guard := a.guardWebSocket(x, reply.Head(), toClient, toServer)
		defer guard.Stop()
		toClient, toServer = guard.Conns()
	}
	dropHeads(x.request, reply.Head())
	x.noteRelayed(relay.Run(toClient, toServer, relay.Options{Stall: x.route.Timeouts.StreamStall, Sparse: isWebSocket}))
}

// dropHeads frees what a connection that may last for days no longer needs.
func dropHeads(r *message.Request, reply *message.Response) {
	r.Header = message.Header{}
	*reply = message.Response{Status: reply.Status}
}
