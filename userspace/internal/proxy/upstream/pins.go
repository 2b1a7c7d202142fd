package upstream

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

const (
	// maxIdlePins is how many idle pins, and how many spares, one downstream connection keeps, for all its clients.
	maxIdlePins = 64
	// maxChallengeRest is how long a client has to answer a challenge, whatever the idle timeout.
	maxChallengeRest = time.Minute
	// maxPinWait bounds the wait for a connection whose reply is all but over.
	maxPinWait = time.Second
)

// A holder is who may use a pinned connection, among the clients of one downstream connection.
type holder struct {
	upstream   string
	host       string // empty unless the TLS name follows it
	client     netip.AddrPort
	subrequest bool
}

// A pin ties a connection that has carried a sign-in to its client. From each reply's head until the
// next request takes it, it is listed in its set.
type pin struct {
	conn   *connection
	set    *pinSet
	holder holder
	record *record
	// challenged says that the server waits for the next leg of a sign-in. It is fixed while listed.
	challenged bool
	idle       bool // guarded by set.mu
}

// A pinSet is the pins and spares of one downstream connection, and ends with it.
type pinSet struct {
	pools *Pools

	mu       sync.Mutex
	pins     []*pin        // the latest last
	spares   []*spare      // the idle ones, the latest last
	released chan struct{} // closed at the next release; nil unless somebody waits
	ended    bool
}

func pinsOf(peer *message.Peer) *pinSet {
	if peer == nil {
		return nil
	}
	set, _ := peer.Attachment().(*pinSet)
	return set
}

// attachPins returns the peer's set, which it makes if need be, or nil if the connection has ended.
func (p *Pools) attachPins(peer *message.Peer) *pinSet {
	if peer.Attachment() == nil {
		set := &pinSet{pools: p}
		p.pinSets.Store(set, nil) // first, since the end may follow Attach at once
		if peer.Attach(set) != set {
			p.pinSets.Delete(set)
		}
	}
	return pinsOf(peer)
}

func (p *Pools) prunePins() {
	for set := range p.pinSets.Range {
		set.(*pinSet).prune(false)
	}
}

// closeIdlePins closes the idle connections that wait for one client, to free their descriptors. It
// leaves those whose client is in the midst of signing in.
func (p *Pools) closeIdlePins() {
	for set := range p.pinSets.Range {
		set.(*pinSet).prune(true)
	}
}

// usable reports whether an idle pin may have another request. A connection's age does not count
// against it, since a new one would not be signed in.
func (p *pin) usable() bool {
	c, limit := p.conn, maxChallengeRest
	if !p.challenged {
		limit = c.maxRest()
	}
	return !c.server.retired.Load() && c.rested() < limit && c.Reusable()
}

func (p *pin) list() {
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	p.set.pins = append(p.set.pins, p)
}

// release ends an exchange. It closes the connection unless that is kept, and the oldest if too many are.
func (p *pin) release(reusable bool) {
	s, unwanted := p.set, p
	s.mu.Lock()
	if reusable && !s.ended && !p.conn.server.retired.Load() {
		p.idle = true
		unwanted = s.surplus()
	}
	s.unlist(unwanted)
	if s.released != nil {
		close(s.released)
		s.released = nil
	}
	s.mu.Unlock()
	if unwanted != nil {
		unwanted.conn.Close()
	}
}

// surplus returns the oldest idle pin if there is one too many. It needs the lock.
func (s *pinSet) surplus() *pin {
	idle := 0
	for _, p := range slices.Backward(s.pins) {
		if p.idle {
			if idle++; idle > maxIdlePins {
				return p
			}
		}
	}
	return nil
}

// unlist needs the lock.
func (s *pinSet) unlist(p *pin) {
	s.pins = slices.DeleteFunc(s.pins, func(listed *pin) bool { return listed == p })
}

// take returns one of the holder's pins, or nil. An HTTP/2 client can have a whole reply, and send
// its next request, before that reply is closed, so a pin that is about to be released is waited for.
func (s *pinSet) take(r *message.Request, who holder, signsIn bool) *pin {
	p, released := s.tryTake(who, signsIn)
	if released == nil {
		return p
	}
	patience := time.NewTimer(maxPinWait)
	defer patience.Stop()
	for released != nil {
		select {
		case <-released:
			p, released = s.tryTake(who, signsIn)
		case <-patience.C:
			return nil
		case <-r.Context().Done():
			return nil
		}
	}
	return p
}

// tryTake returns a pin, or what to wait for, or neither.
func (s *pinSet) tryTake(who holder, signsIn bool) (*pin, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.choose(who, signsIn)
	switch {
	case p == nil:
		return nil, nil
	case p.idle:
		p.idle = false
		s.unlist(p)
		return p, nil
	case s.released == nil:
		s.released = make(chan struct{})
	}
	return nil, s.released
}

// choose keeps a challenged connection for the request that answers the challenge. Otherwise it prefers
// the latest that is idle to one that soon will be. It needs the lock.
func (s *pinSet) choose(who holder, signsIn bool) (best *pin) {
	for _, p := range slices.Backward(s.pins) {
		switch {
		case p.holder != who:
		case p.challenged:
			if signsIn {
				return p
			}
		case p.idle && (best == nil || !best.idle), best == nil && p.conn.exchange.ending.Load():
			best = p
		}
	}
	return best
}

// ConnectionEnded closes the idle connections, and the others as they become idle.
func (s *pinSet) ConnectionEnded() {
	s.pools.pinSets.Delete(s)
	s.mu.Lock()
	s.ended = true
	s.mu.Unlock()
	s.prune(true)
}

// prune closes the idle connections that can have no other request or, if pressed, that can be done without.
func (s *pinSet) prune(pressed bool) {
	s.pruneSpares(pressed)
	var unwanted []*pin
	s.mu.Lock()
	s.pins = slices.DeleteFunc(s.pins, func(p *pin) bool {
		if !p.idle || !s.ended && p.usable() && (!pressed || p.challenged && p.conn.rested() < briefRest) {
			return false
		}
		unwanted = append(unwanted, p)
		return true
	})
	s.mu.Unlock()
	for _, p := range unwanted {
		p.conn.Close()
	}
}
