package service

import (
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/ipc"
	"github.com/cutwater/cutwater/userspace/internal/report"
)

// abuseStrikes names the strikes among the quotas' buckets. No limit's name can hold a NUL.
const abuseStrikes = "\x00abuse"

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

// note takes one of report.AbuseKinds. A flood earns its ban at once, and the rest by repetition.
func (m *abuseMonitor) note(client netip.Addr, kind string) {
	m.counts[kind].Add(1)
	settings, quotas := m.settings.Load(), m.gate.quotas
	if settings.Ban == 0 || !client.IsValid() || m.gate.Exempt(client) {
		return
	}
	threshold := settings.BanAfter
	if slices.Contains(report.AbuseFloods, kind) {
		threshold = 1
	}
	if quotas.buckets().Strike(abuseStrikes, client, time.Since(quotas.started), threshold) {
		quotas.tell(ipc.Event{Offence: &ipc.Offence{Client: client, Abuse: kind}})
	}
}

// noteRefusal leaves out what honest clients do: a stalled upload, too many cookies, a long URL.
func (m *abuseMonitor) noteRefusal(client netip.Addr, refusal *message.Refusal) {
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
