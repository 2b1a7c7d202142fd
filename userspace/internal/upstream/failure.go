package upstream

import (
	"errors"
	"sync"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// logInterval is the least time between two lines about one server.
const logInterval = 5 * time.Second

// noteFailure counts and logs err, unless the client is to blame for it.
func (s *server) noteFailure(r *message.Request, err error) {
	if _, refused := errors.AsType[*message.Refusal](err); refused || r.Err() != nil {
		return
	}
	s.pools.failures.Add(1)
	if failures := s.log.due(time.Now()); failures > 0 {
		s.pools.logger.Warn("upstream failed", "server", s.url, "error", err, "failures", failures)
	}
}

// A failureLog keeps a dead server from filling the log.
type failureLog struct {
	mu       sync.Mutex
	next     time.Time
	unlogged int
}

// due adds a failure. If it is time for a line, it returns how many failures that line stands for.
func (l *failureLog) due(now time.Time) (failures int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unlogged++
	if now.Before(l.next) {
		return 0
	}
	failures, l.unlogged, l.next = l.unlogged, 0, now.Add(logInterval)
	return failures
}
