package upstream

import (
	"errors"
	"net/netip"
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
	// collateral says that a shared connection was lost, which any of its clients may have caused.
	collateral bool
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

// blame is countFailure for an error that also tells against the server's health. It never waits.
func (m *member) blame(client netip.Addr, err error) {
	m.countFailure(err)
	m.accuse(client, err)
}

// noteFailure draws from a round trip's failure what it says of the server. It is kept out of line so
// that its frame is not under the round trip's.
//
//go:noinline
func (m *member) noteFailure(r *message.Request, call *Call, failed *failure) {
	if clientsFault(r, failed.err) {
		return
	}
	m.countFailure(failed.err)
	if failed.excused || m.server.mayBeNamesFault(failed.err) {
		return
	}
	client := call.Client.Addr()
	if failed.collateral {
		client = netip.Addr{}
	}
	if t := m.accuse(client, failed.err); t != nil {
		t.await(maxVerdictWait)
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
