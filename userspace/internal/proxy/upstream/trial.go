package upstream

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	// trialTime is how long a server has to answer a trial's check, and then to answer any client.
	trialTime = 2 * time.Second
	// maxVerdictWait holds back the failure that starts a trial, so that a quick verdict guides its client's retry.
	maxVerdictWait = 100 * time.Millisecond
)

// A trial decides whether requests failed through the server's fault or their own, by a check that no
// client has a part in. An answer to any client ends it.
type trial struct {
	charge error
	ctx    context.Context
	end    context.CancelFunc
}

func newTrial(ctx context.Context, charge error) *trial {
	t := &trial{charge: charge}
	t.ctx, t.end = context.WithCancel(ctx)
	return t
}

// await waits for the trial's end, up to a limit.
func (t *trial) await(limit time.Duration) {
	select {
	case <-t.ctx.Done():
	case <-time.After(limit):
	}
}

// isUnreachable reports whether an attempt to connect failed as no request can make it fail. A client
// that fills the server's backlog can cause a timeout or a reset.
func isUnreachable(err error) bool {
	dial, _ := errors.AsType[*net.OpError](err)
	return dial != nil && dial.Op == "dial" && !dial.Timeout() && !errors.Is(dial, syscall.ECONNRESET)
}

// accuse tells a failure against the server's health. It returns the trial that this has started, if any.
func (m *member) accuse(client netip.Addr, err error) *trial {
	t := m.health.failed(m.server.pools.running, client, err)
	if t != nil {
		go m.try(t)
	}
	return t
}

func (m *member) try(t *trial) {
	err := m.check(t.ctx)
	widespread := err == nil && m.health.failsMany()
	if widespread { // our own stall fails many clients too, but answers follow it
		t.await(trialTime)
	}
	m.health.judge(t, err, widespread)
}

// check takes any status for an answer. Without a probe's path it asks for the root of a host that the
// server is known to answer, since a server may hang up on other names.
func (m *member) check(ctx context.Context) error {
	var checks config.Health
	if m.checks != nil {
		checks = *m.checks
	}
	server := m.server.proven()
	if checks.Host != "" {
		server = m.server.probedAs(checks.Host)
	}
	method := http.MethodGet
	if checks.Path == "" {
		method, checks.Path, checks.Host = http.MethodHead, "/", cmp.Or(checks.Host, m.health.audience.knownHost())
	}
	checks.Timeout = max(checks.Timeout, trialTime)
	return within(ctx, checks.Timeout, func(ctx context.Context) error {
		_, err := prober{server: server, checks: checks}.ask(ctx, method)
		return err
	})
}

func (h *health) failsMany() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.accusers) >= maxFailures
}

// judge ends a trial, given its check's outcome and whether many clients have failed.
func (h *health) judge(t *trial, checked error, widespread bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.ctx.Err() != nil {
		return
	}
	defer h.endTrial()
	switch {
	case widespread:
		h.set(t.charge)
	case checked == nil:
		h.failures = 0 // the accusers stand until a client is answered
	case h.disregards(checked):
	case len(h.accusers) == 1 && h.audience.hasOtherThan(h.accusers[0]) && !isUnreachable(checked):
		// The server may dislike the check as well. If it is broken, the others will soon say so.
	default:
		h.set(t.charge)
	}
}

// endTrial needs the lock.
func (h *health) endTrial() {
	if h.trial != nil {
		h.trial.end()
		h.trial = nil
	}
}
