package upstream

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	// maxFailures requests that fail in a row mark a server down.
	maxFailures = 3
	// restSweeps is how long it then stays down if it has no probes. The first sweep may come at once.
	restSweeps = 1 + int(10*time.Second/sweepInterval)
)

// A health says whether a member is down, from how its requests and probes have fared.
type health struct {
	logger *slog.Logger
	// Requests read these two without the lock.
	down     atomic.Bool
	failures atomic.Int64 // of requests, in a row

	mu       sync.Mutex
	cause    error // nil unless down
	probed   bool  // only probes bring it back
	contrary int   // probes in a row that disagree with down
	rested   int   // sweeps since it went down
}

// answered notes a request that got a head, whatever its status.
func (h *health) answered() {
	if h.failures.Load() == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures.Store(0)
	if !h.probed {
		h.set(nil)
	}
}

// isOurShortage reports whether this host lacked a descriptor or memory, which says nothing of a server.
// EADDRNOTAVAIL may mean a lack of ports, but also a server that this host has no address to reach.
func isOurShortage(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM}, errno)
}

// failed notes a request that got no head, through no fault of the client's.
func (h *health) failed(err error) {
	if isOurShortage(err) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failures.Add(1) >= maxFailures {
		h.set(err)
	}
}

// noteProbe notes the outcome of a probe.
func (h *health) noteProbe(err error, checks config.Health) {
	if isOurShortage(err) {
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
		h.failures.Store(0)
		h.set(err)
	}
}

// sweep gives a rested server another chance. Its failures stand, so one more takes it out again.
func (h *health) sweep() {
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
	h.contrary, h.rested = 0, 0
	if down {
		h.logger.Warn("upstream server is down", "error", cause)
	} else {
		h.logger.Info("upstream server is back in use")
	}
}
