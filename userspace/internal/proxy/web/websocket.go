package web

import (
	"net/netip"

	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/wsframe"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// webSocketRules returns the checks for the connections that a 101 has switched.
func (x *exchange) webSocketRules(head *message.Response) wsframe.Rules {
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
	return rules
}

// noteBreach leaves out a message that is too large, which an honest client may send.
func (r *Router) noteBreach(client netip.Addr, breach *wsframe.Breach) {
	if breach.Code == ws.StatusPolicyViolation {
		r.shared.Abused(client, report.AbuseWebSocketMessages)
	} else if breach.Code != ws.StatusMessageTooBig {
		r.shared.Abused(client, report.AbuseWebSocketProtocol)
	}
}
