package upstream

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	// maxFailures requests that fail in a row mark a server down, or put it on trial if a client may be the cause.
	maxFailures = 3
	// restSweeps is how long it then stays down if it has no probes. The first sweep may come at once.
	restSweeps = 1 + int(10*time.Second/sweepInterval)
)

// A health says whether a member is down, from how its requests and probes have fared.
type health struct {
	logger  *slog.Logger
	changed func() // if set, is told, under the lock, when down changes
	// Requests read these without the lock.
	down      atomic.Bool
	suspected atomic.Bool // a request has failed since the last answer
	audience  audience

	mu       sync.Mutex
	cause    error        // nil unless down
	probed   bool         // only probes bring it back
	contrary int          // probes in a row that disagree with down
	rested   int          // sweeps since it went down
	failures int          // of requests, in a row
	accusers []netip.Addr // the first few clients that it has failed since the last answer
	trial    *trial       // nil unless one is under way
}

// answered notes a request that got a head, whatever its status. Only HTTP has a host.
func (h *health) answered(client netip.Addr, host []byte) {
	h.audience.add(client, host)
	if !h.suspected.Load() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.acquit()
	if !h.probed {
		h.set(nil)
	}
}

// disregards reports whether an error says nothing against the server. One that still answers is busy,
// not dead, however full its backlog.
func (h *health) disregards(err error) bool {
	return isOurShortage(err) || isBacklogFull(err) && !h.audience.isEmpty()
}

// acquit forgets the failures, and ends any trial. It needs the lock.
func (h *health) acquit() {
	h.suspected.Store(false)
	h.failures, h.accusers = 0, nil
	h.endTrial()
}

// failed notes a request that got no head. The client is invalid if the failure is no one client's.
// If the server's fate is now in doubt, it returns a trial for the caller to run.
func (h *health) failed(ctx context.Context, client netip.Addr, err error) *trial {
	if h.disregards(err) {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.suspected.Store(true)
	h.failures++
	if who := partyOf(client); who.IsValid() && len(h.accusers) < maxFailures && !slices.Contains(h.accusers, who) {
		h.accusers = append(h.accusers, who)
	}
	switch {
	case h.failures < maxFailures:
	case h.down.Load() || isUnreachable(err):
		h.set(err)
	case h.trial == nil:
		h.trial = newTrial(ctx, err)
		return h.trial
	}
	return nil
}

// noteProbe notes the outcome of a probe.
func (h *health) noteProbe(err error, checks config.Health) {
	if h.disregards(err) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	needed := checks.Fails
	if err == nil {
		needed = checks.Passes
	}
	if (err != nil) == h.down.Load() {
		h.contrary, h.cause = 0, err
	} else if h.contrary++; h.contrary >= needed {
		h.acquit()
		h.set(err)
	}
}

// sweep gives a rested server another chance. Its failures stand, so one more puts it in doubt again.
func (h *health) sweep() {
	h.audience.age()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.down.Load() && !h.probed {
		if h.rested++; h.rested >= restSweeps {
			h.set(nil)
		}
	}
}

func (h *health) setProbed(probed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.probed = probed
}

func (h *health) whyDown() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.cause
}

// set marks the server down for a cause, or up for nil. It needs the lock.
func (h *health) set(cause error) {
	h.cause = cause
	down := cause != nil
	if h.down.Swap(down) == down {
		return
	}
	h.contrary, h.rested, h.accusers = 0, 0, nil
	h.endTrial()
	if h.changed != nil {
		h.changed()
	}
	if down {
		h.logger.Warn("upstream server is down", "error", cause)
	} else {
		h.logger.Info("upstream server is back in use")
	}
}
