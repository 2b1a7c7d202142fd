package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// firstAttemptLimit is the most time that one of a server's two transports gets before the other is tried.
const firstAttemptLimit = 3 * time.Second

// A detour is the state of an RDMA server's fallback to TCP.
type detour struct {
	cause atomic.Pointer[error] // nil while RDMA is in use
	// returns counts the changes back to RDMA. Each retires the connections that were opened before it.
	returns atomic.Int64
}

// reach connects by the transport in use, and failing that by the other, which then takes its place.
// If that fails too, a first transport that was only slow gets the rest of the time.
func (s *server) reach(ctx context.Context) (net.Conn, error) {
	if s.fallback == "" {
		return s.dialAddress(ctx)
	}
	first, second := s.dialRDMA, s.dialFallback
	if s.detour.cause.Load() != nil {
		first, second = second, first
	}
	share := firstAttemptLimit
	if deadline, limited := ctx.Deadline(); limited {
		share = min(share, time.Until(deadline)/2)
	}
	shareEnds := time.Now().Add(share)
	attempt, cancel := context.WithDeadline(ctx, shareEnds)
	defer cancel()
	conn, firstErr := first(attempt)
	if firstErr == nil || ctx.Err() != nil {
		return conn, firstErr
	}
	wasSlow := !time.Now().Before(shareEnds)
	conn, secondErr := second(ctx)
	if secondErr == nil {
		return conn, nil
	}
	if wasSlow && ctx.Err() == nil {
		conn, firstErr = first(ctx)
	}
	if firstErr != nil {
		return nil, fmt.Errorf("%w; then %w", firstErr, secondErr)
	}
	return conn, nil
}

func (s *server) dialFallback(ctx context.Context) (net.Conn, error) {
	return s.pools.dial(ctx, "tcp", s.fallback)
}

// dialRDMA starts or ends the detour by its outcome, unless the caller has left.
func (s *server) dialRDMA(ctx context.Context) (net.Conn, error) {
	conn, err := s.pools.dial(ctx, config.RDMA, s.address.Address)
	switch {
	case err == nil:
		if s.detour.cause.Swap(nil) != nil {
			s.detour.returns.Add(1)
			s.prune()
			s.pools.logger.Info("upstream server is back on RDMA", "address", s.address)
		}
	case !errors.Is(ctx.Err(), context.Canceled):
		if s.detour.cause.Swap(&err) == nil {
			s.pools.logger.Warn("upstream server falls back to TCP", "address", s.address, "fallback", s.fallback, "error", err)
		}
	}
	return conn, err
}

// retryRDMA runs at each sweep of a detour, so that no request waits to learn that RDMA still fails.
func (s *server) retryRDMA(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstAttemptLimit)
	defer cancel()
	if conn, err := s.dialRDMA(ctx); err == nil {
		conn.Close()
	}
}

// transport names what new connections use and, if that is the fallback, says why.
func (s *server) transport() (name, cause string) {
	if err := s.detour.cause.Load(); err != nil {
		return "tcp", (*err).Error()
	}
	return s.address.Network, ""
}
