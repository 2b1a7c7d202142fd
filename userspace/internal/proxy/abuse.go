package proxy

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// abuseStrikes names the strikes among the quotas' buckets. No limit's name can hold a NUL.
const abuseStrikes = "\x00abuse"

// mishapsToBan is how many handshakes of a minute, by kind, may fail in the ways that a browser's do.
// They count by number alone, since a tab that polls through an outage never stops.
var mishapsToBan = map[string]int{
	report.AbuseFailedHandshakes: 2000,
	// Each holds a connection for the whole header timeout, and a browser opens only six to a host.
	report.AbuseSlowHeaders: 300,
}

// An abuseMonitor counts the clients' breaches of protocol and, if the configuration says so, asks
// for their bans.
type abuseMonitor struct {
	gate     *gate
	settings atomic.Pointer[config.Abuse]
	counts   map[string]*atomic.Uint64 // by kind; the keys never change
}

func newAbuseMonitor(gate *gate) *abuseMonitor {
	m := &abuseMonitor{gate: gate, counts: map[string]*atomic.Uint64{}}
	m.configure(config.Abuse{})
	for _, kind := range report.AbuseKinds {
		m.counts[kind] = new(atomic.Uint64)
	}
	return m
}

func (m *abuseMonitor) configure(settings config.Abuse) { m.settings.Store(&settings) }

// note takes one of report.AbuseKinds, for what no browser does. A flood earns its ban at once, and the
// rest by repetition.
func (m *abuseMonitor) note(client netip.Addr, kind string) {
	threshold := m.settings.Load().BanAfter
	if slices.Contains(report.AbuseFloods, kind) {
		threshold = 1
	}
	m.strike(client, kind, abuseStrikes, threshold)
}

// noteMishap takes a kind of mishapsToBan. Each has strikes of its own, so a browser's mishaps bring it
// no nearer to ban_after.
func (m *abuseMonitor) noteMishap(client netip.Addr, kind string) {
	m.strike(client, kind, abuseStrikes+kind, max(mishapsToBan[kind], m.settings.Load().BanAfter))
}

func (m *abuseMonitor) strike(client netip.Addr, kind, strikes string, threshold int) {
	m.counts[kind].Add(1)
	if m.settings.Load().Ban == 0 || !client.IsValid() || m.gate.Exempt(client) {
		return
	}
	quotas := m.gate.quotas
	if quotas.buckets().Strike(strikes, client, time.Since(quotas.started), threshold) {
		quotas.enqueue(ipc.Event{Offence: &ipc.Offence{Client: client, Abuse: kind}})
	}
}

// noteHandshake takes the error of a TLS handshake.
func (m *abuseMonitor) noteHandshake(client netip.Addr, err error) {
	switch {
	case errors.Is(err, net.ErrClosed): // by us
	case errors.Is(err, os.ErrDeadlineExceeded):
		m.noteMishap(client, report.AbuseSlowHeaders)
	case isGarbled(err):
		m.note(client, report.AbuseFailedHandshakes)
	default:
		m.noteMishap(client, report.AbuseFailedHandshakes)
	}
}

// isGarbled reports whether a handshake failed on bytes that no browser sends. A browser may hang up,
// distrust our certificate, lack its own, share no cipher with us, or follow an http link to this port.
func isGarbled(err error) bool {
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		method, _, _ := strings.Cut(string(record.RecordHeader[:]), " ")
		return method == "" || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != ""
	}
	// crypto/tls returns its own alert only for a message that it cannot read. A client that distrusts
	// us may say so in the clear, which reads as a bad MAC.
	const badRecordMAC = tls.AlertError(20)
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "local error" && alert.Err.Error() != badRecordMAC.Error()
}

// noteRefusal leaves out what honest clients do: a stalled upload, too many cookies, a long URL.
func (m *abuseMonitor) noteRefusal(client netip.Addr, refusal *message.Refusal) {
	if refusal == http1.ErrTLS { // browsers try https first, and follow links with the wrong scheme
		m.noteMishap(client, report.AbuseFailedHandshakes)
		return
	}
	switch refusal.Status {
	case http.StatusRequestTimeout:
		if !refusal.InBody {
			m.note(client, report.AbuseSlowHeaders)
		}
	case http.StatusBadRequest, http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		m.note(client, report.AbuseMalformedRequests)
	}
}

func (m *abuseMonitor) report() map[string]uint64 {
	counts := map[string]uint64{}
	for kind, count := range m.counts {
		counts[kind] = count.Load()
	}
	return counts
}
