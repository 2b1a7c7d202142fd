package upstream

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// maxBacklogPause bounds the time between two attempts at a full backlog.
const maxBacklogPause = 100 * time.Millisecond

// isBacklogFull reports whether a Unix socket has a listener, but no room for one more connection.
func isBacklogFull(err error) bool { return errors.Is(err, syscall.EAGAIN) }

// dialAddress waits for room in the backlog of a FastCGI server's Unix socket until ctx ends. TCP does as much by resending its SYN.
func (s *server) dialAddress(ctx context.Context) (net.Conn, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, maxBacklogPause) {
		conn, err := s.pools.dial(ctx, s.address.Network, s.address.Address)
		if s.protocol != config.FastCGI || s.address.Network != "unix" || !isBacklogFull(err) {
			return conn, err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil, err
		}
	}
}
