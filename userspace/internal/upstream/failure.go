package upstream

import (
	"errors"
	"sync"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// logInterval is the least time between two lines about one server.
const logInterval = 5 * time.Second

// A failure is a round trip that brought no head.
type failure struct {
	err error
	// unsent says that another server may have the request.
	unsent bool
	// excused says that the client may be the cause: it still owed some of the body, or it travelled alone.
	excused bool
}

func clientsFault(r *message.Request, err error) bool {
	_, refused := errors.AsType[*message.Refusal](err)
	return refused || r.Err() != nil
}

// passOnExpiry cancels a gRPC call that the server has cancelled at the client's own deadline. The
// client must not take that for an outage, nor be able to mark a server down with it.
func passOnExpiry(r *message.Request, err error) {
	if errors.Is(err, message.ErrCanceled) && len(r.Header.Get("Grpc-Timeout")) > 0 {
		r.Cancel(err)
	}
}

// countFailure counts and logs an error that the client is not known to have caused.
func (m *member) countFailure(err error) {
	m.failures.Add(1)
	m.server.pools.failures.Add(1)
	if failures := m.server.log.due(time.Now()); failures > 0 {
		m.server.pools.logger.Warn("upstream failed", "server", m.name.Server, "error", err, "failures", failures)
	}
}

// blame is countFailure for an error that also tells against the server's health.
func (m *member) blame(err error) {
	m.countFailure(err)
	m.health.failed(err)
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
