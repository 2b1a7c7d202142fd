package web

import (
	"cmp"
	"encoding/hex"
	"net/http"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
)

// statusClientLeft is logged, as nginx logs it, for a client that left before it was answered.
const statusClientLeft = 499

// A record is what an exchange gathers for the access log.
type record struct {
	entry   accesslog.Entry
	upload  countedBody
	attempt upstream.Attempt
	values  accesslog.Values // keeps its memory
}

// serveLogged is serve, with a line in the access log.
func (x *exchange) serveLogged() {
	r := x.request
	if x.record == nil {
		x.record = new(record)
	}
	x.record.entry = accesslog.Entry{
		Start: time.Now(), Listener: x.listener.name, Destination: r.Peer.Local, TLS: r.Peer.TLS,
		Method: r.Method, Target: x.receivedTarget, Host: r.Host, Version: r.Version,
		Referer: r.Header.Get("Referer"), UserAgent: r.Header.Get("User-Agent"),
	}
	x.logged = true
	x.meterWriter()
	if template := x.router.shared.Log.Template(); template != nil {
		x.gatherReceived(template)
	}
	if r.Body != nil {
		x.record.upload.Body, r.Body = r.Body, &x.record.upload
	}

	x.serve()

	if x.logged && !x.route.NoAccessLog {
		x.router.shared.Log.Write(x.worker, x.finishEntry())
	}
	*x.record = record{values: x.record.values}
}

// finishEntry adds what is known once the request has been answered.
func (x *exchange) finishEntry() *accesslog.Entry {
	e, attempt := &x.record.entry, &x.record.attempt
	e.Duration, e.Client, e.User, e.Route = time.Since(e.Start), x.client.address, x.user, x.route.Name
	e.Status, e.BytesSent, e.BytesReceived = cmp.Or(x.meter.status, http.StatusOK), x.meter.sent, x.record.upload.received
	if x.meter.status == 0 && x.request.Err() != nil {
		e.Status = statusClientLeft
	}
	e.Server, e.UpstreamStatus, e.ConnectTime, e.HeadTime = attempt.Server, attempt.Status, attempt.Connect, attempt.Head
	if e.Values != nil {
		e.ClientPort = x.client.endpoint(x.request.Peer).Port()
		e.Values.Gather(accesslog.Finished, x.appendValue)
	}
	if x.requestID != [16]byte{} {
		x.scratch = hex.AppendEncode(x.scratch[:0], x.requestID[:])
		e.RequestID = x.scratch
	}
	return e
}

// noteUpstream returns where a round trip is to describe itself, or nil if nobody will read it.
func (x *exchange) noteUpstream(name string) *upstream.Attempt {
	if !x.logged {
		return nil
	}
	x.record.entry.Upstream = name
	return &x.record.attempt
}

// noteRelayed counts the bytes of an upgraded connection as the two bodies.
func (x *exchange) noteRelayed(sent, received int64) {
	if x.logged {
		x.meter.sent += sent
		x.record.upload.received += received
	}
}

// takeEntry returns the request's entry so far, for the caller to finish and write, or nil if it has none.
func (x *exchange) takeEntry() *accesslog.Entry {
	if !x.logged || x.route.NoAccessLog {
		return nil
	}
	x.logged = false
	return x.finishEntry().Clone()
}

// LogRefusal logs a request that the protocol refused before any handler saw it.
func (t *Table) LogRefusal(listenerIndex int, peer *message.Peer, status int) {
	l := t.listeners[listenerIndex]
	if log := l.router.shared.Log; log.Enabled() {
		log.Write(l.router.worker(peer), &accesslog.Entry{
			Start: time.Now(), Listener: l.name, Destination: peer.Local, TLS: peer.TLS,
			Client: peerAddress(peer), ClientPort: peer.Remote.Port(), Status: status,
		})
	}
}
