package upstream

import (
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// A Name is one server of one upstream, as the configuration spells both.
type Name struct{ Upstream, Server string }

// A member is a server's place in a group.
type member struct {
	*record
	server *server
	checks *config.Health // nil if there are no probes
	weight int            // zero for a server that gets only its sticky clients
	backup bool
	token  token
	seed   uint64
	index  int // among the group's members

	// The queue's lock guards these.
	awaited int  // by so many waiters
	open    bool // it has room for one of them
}

// A record is what is known of a member. It lasts for as long as configurations hold its name.
type record struct {
	name     Name
	queue    *queue
	drained  atomic.Bool
	loads    perWorker[load]
	failures atomic.Uint64
	health   health
}

// A load counts requests to one member, usually those of one worker.
type load struct{ begun, ended atomic.Int64 }

// admit counts a request in, or returns nil if the member is drained. It counts before it looks, so
// whoever drains and then reads no load knows that no request is on its way.
func (r *record) admit(worker int) *load {
	load := r.loads.of(worker)
	load.begun.Add(1)
	if r.drained.Load() {
		load.begun.Add(-1)
		return nil
	}
	return load
}

func (r *record) requests() (active, total int64) {
	for _, load := range r.loads.all() {
		ended := load.ended.Load() // first, so that it never exceeds begun
		begun := load.begun.Load()
		active, total = active+begun-ended, total+begun
	}
	return active, total
}

// roundTrip returns an exchange or a failure, and draws from it what it says of the server's health.
func (m *member) roundTrip(r *message.Request, call *Call, pinned *exchange) (*exchange, failure) {
	var start time.Time
	if call.Tried != nil {
		*call.Tried, start = Attempt{Server: m.name.Server}, time.Now()
	}
	x, failed := m.server.askedBy(call).roundTrip(r, call, pinned)
	if x == nil {
		m.noteFailure(r, call, &failed)
	} else {
		m.noteAnswer(x, call, start)
	}
	return x, failed
}

// noteAnswer is kept out of line so that its frame is not under the round trip's.
//
//go:noinline
func (m *member) noteAnswer(x *exchange, call *Call, start time.Time) {
	m.health.answered(call.Client.Addr(), x.request.Host)
	m.server.askedBy(call).noteAnswer()
	if call.Tried != nil {
		call.Tried.Head, call.Tried.Status = time.Since(start), x.Head().Status
	}
}
