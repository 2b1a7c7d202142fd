package web

import (
	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/internal/wsframe"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// guardWebSocket returns the checks for the connections that a 101 has switched. It is kept out of
// line so that its large frame is not under an idle connection's wait.
//
//go:noinline
func (a *proxy) guardWebSocket(x *exchange, head *message.Response, client, server stream.Conn) *wsframe.Guard {
	limits := &x.route.WebSocket
	rules := wsframe.Rules{
		MaxMessage: limits.MaxMessage,
		Messages:   int64(limits.Messages.Burst),
		Period:     limits.Messages.Refill(),
		Unmetered:  x.client.exempt(x.router.shared.Sources),
	}
	for _, field := range head.Header.Fields {
		if field.Is("Sec-WebSocket-Extensions") {
			rules.AllowExtensions(field.Value)
		}
	}
	return wsframe.NewGuard(client, server, rules, x.noteBreach)
}

// noteBreach leaves out a message that is too large, which an honest client may send.
func (x *exchange) noteBreach(breach *wsframe.Breach) {
	if breach.Code == ws.StatusPolicyViolation {
		x.router.shared.Abused(x.client.address, report.AbuseWebSocketMessages)
	} else if breach.Code != ws.StatusMessageTooBig {
		x.router.shared.Abused(x.client.address, report.AbuseWebSocketProtocol)
	}
}
