package balancer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// maxProbeHead bounds what a server can make the supervisor read.
const maxProbeHead = 64 << 10

// A health says whether a server is down, from how its probes have fared.
type health struct {
	checks       config.BalancerHealth
	cancelProbes func() // nil unless they run

	down error
	// proven is false until the first probe. A new server is used at once, but is
	// owed no patience if that one fails.
	proven   bool
	contrary int // probes in a row that disagree with down
}

// note takes a probe's outcome, and reports whether the server went down or came back.
func (h *health) note(outcome error) (changed bool) {
	needed := h.checks.Fails
	if outcome == nil {
		needed = h.checks.Passes
	} else if !h.proven {
		needed = 1
	}
	h.proven = true
	changed = (outcome == nil) != (h.down == nil)
	if h.contrary++; changed && h.contrary < needed {
		return false
	}
	h.down, h.contrary = outcome, 0
	return changed
}

func (h *health) stopProbes() {
	if h.cancelProbes != nil {
		h.cancelProbes()
		h.cancelProbes = nil
	}
}

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// probe connects to the server's own address, and asks for the path if there is one.
func probe(ctx context.Context, dial dialer, server netip.Addr, checks config.BalancerHealth) error {
	ctx, cancel := context.WithTimeout(ctx, checks.Timeout)
	defer cancel()
	address := netip.AddrPortFrom(server, checks.Port).String()
	conn, err := dial(ctx, "tcp", address)
	if err == nil {
		defer conn.Close()
		if checks.Path != "" {
			err = get(ctx, conn, "http://"+address+checks.Path, checks.Host)
		}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("health check: no answer from %s within %s", address, checks.Timeout)
	case err != nil:
		return fmt.Errorf("health check: %w", err)
	}
	return nil
}

// get follows no redirect and reads no body: the status alone decides.
func get(ctx context.Context, conn net.Conn, url, host string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Host = host // if empty, the URL's
	request.Header.Set("User-Agent", "cutwater-health")
	transport := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxProbeHead,
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%.200w", err) // it may quote the server
	}
	defer reply.Body.Close()
	if reply.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("status %d", reply.StatusCode)
	}
	return nil
}
