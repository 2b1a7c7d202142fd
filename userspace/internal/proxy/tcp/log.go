package tcp

import (
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
)

// statusClientLeft is logged for a client that broke off before it had a route.
const statusClientLeft = 499

// statusOf returns the status that a request would get for the same failure to connect.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*message.Refusal](err); ok {
		return refusal.Status
	}
	if errors.Is(err, message.ErrClientGone) {
		return statusClientLeft
	}
	if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		return http.StatusGatewayTimeout
	}
	return http.StatusBadGateway
}

func (s *session) log(status int) {
	entry := accesslog.Entry{
		Start: s.start, Duration: time.Since(s.start), Client: s.client.Addr(), ClientPort: s.client.Port(),
		Stream: "TCP", Host: []byte(s.serverName), TLS: s.secured,
		Status: status, BytesSent: s.sent, BytesReceived: s.received,
		Listener: s.name, Destination: s.local, Route: s.route.Name,
	}
	if s.attempt.Server != "" {
		entry.Upstream, entry.Server = s.route.Proxy, s.attempt.Server
	}
	s.proxy.shared.Log.Write(s.proxy.shared.Worker(s.conn.Context()), &entry)
}
