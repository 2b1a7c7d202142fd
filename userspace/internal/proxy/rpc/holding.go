package rpc

import (
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
)

const (
	// maxBacklog is how much may wait for a client before its large answers are given up, and for one
	// upstream before its large requests are.
	maxBacklog = 24 << 20
	// readerBacklog is for a client that has taken more of its backlog than socketRoom, and so is reading.
	readerBacklog = 64 << 20
	socketRoom    = 6 << 20
	// scarceBacklog replaces both while memory is scarce.
	scarceBacklog = 8 << 20
	// A small message is kept whatever the backlog. maxCalls bounds their number, since the client is not
	// read while answers wait.
	smallMessage = 1 << 10
	// serverPatience is how long a client that has outrun an upstream is held up, before it is refused.
	serverPatience = time.Second

	// About what a session and an open call take, apart from their messages.
	sessionMemory = 16 << 10
	callMemory    = 1 << 10
)

// hasRoomForAnswer runs on any goroutine.
func (s *session) hasRoomForAnswer() bool {
	switch held := s.writer.Held(); {
	case buffer.Scarce():
		return held < scarceBacklog
	case s.writer.Streak() > socketRoom:
		return held < readerBacklog
	default:
		return held < maxBacklog
	}
}

// An outbox is a session's requests that one upstream's servers have yet to read. Each upstream has its
// own, so that a frozen one fails no call to another.
type outbox struct {
	*rpcwire.Account
	upstream string
	stuck    bool // it was waited for in vain, and has had no room since
}

// outboxFor is for the goroutine in serve.
func (s *session) outboxFor(upstream string) *outbox {
	for _, o := range s.outboxes {
		if o.upstream == upstream {
			return o
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	o := &outbox{Account: rpcwire.NewAccount(), upstream: upstream}
	s.outboxes = append(s.outboxes, o)
	return o
}

// awaitRoom slows a client to the pace of servers that read, but waits only once for those that do not.
func (o *outbox) awaitRoom(ended <-chan struct{}) bool {
	bound := maxBacklog
	if buffer.Scarce() {
		bound = scarceBacklog
	}
	o.stuck = o.Bytes() >= bound && (o.stuck || !o.WaitBelow(bound, serverPatience, ended))
	return !o.stuck
}

// Holding implements budget.Holder. The connection itself is counted with all others.
func (s *session) Holding() budget.Holding {
	s.mu.Lock()
	defer s.mu.Unlock()
	holding := budget.Holding{Memory: sessionMemory + len(s.calls)*callMemory + s.reader.Held() + s.writer.Held()}
	for _, o := range s.outboxes {
		holding.Memory += o.Bytes()
	}
	for _, o := range s.outboxes {
		if o.Bytes() > holding.Memory/2 {
			holding.Awaits = o.upstream
		}
	}
	return holding
}

// Shed implements budget.Holder. The reader then abandons the calls, which takes back their large requests.
func (s *session) Shed() { s.writer.Abort() }
