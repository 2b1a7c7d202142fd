package upstream

import (
	"net/netip"
	"slices"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// A spare is a connection that no other client may use: its PROXY header speaks for one, or it carries
// heads that may make the server end it. It carries one request at a time, and between them waits in
// its downstream connection's set. Unlike a pin it has no say in the choice of a server.
type spare struct {
	carrier carrier // in no pool, so releasing it closes it
	set     *pinSet
	use     spareUse
	worker  int
	age     age
	// idleSince is when the last exchange ended.
	idleSince time.Duration
}

// A spareUse is all that two requests of a downstream connection must have in common to use one spare.
type spareUse struct {
	server        *server
	client, local netip.AddrPort
	multiplexed   bool
}

// keepSpare has the new connection of x wait for the same client afterwards, if it has no other future.
func (s *server) keepSpare(x *exchange, r *message.Request, call *Call, born age) {
	_, multiplexed := x.carrier.(*sharedConn)
	if s.unpooled || call.signsIn || r.Peer == nil || s.proxyProtocol == 0 && !multiplexed {
		return
	}
	if set := s.pools.attachPins(r.Peer); set != nil {
		x.spare = &spare{carrier: x.carrier, set: set, use: spareUse{s, call.Client, call.Local, multiplexed}, worker: call.Worker, age: born}
	}
}

// takeSpare returns an exchange on one of the client's spares, or nil. It follows idleStack.take.
func (s *server) takeSpare(r *message.Request, call *Call) *exchange {
	set := pinsOf(r.Peer)
	if set == nil {
		return nil
	}
	use := spareUse{s, call.Client, call.Local, s.expectsHTTP2(r, call)}
	for p := set.popSpare(use); p != nil; p = set.popSpare(use) {
		if p.rested() >= briefRest && !isRepeatable(r) && (!use.multiplexed || !isGRPC(r)) {
			p.close()
			return nil
		}
		if x := p.begin(); x != nil {
			return x
		}
		p.close()
	}
	return nil
}

// begin returns nil if the connection can have no other request.
func (p *spare) begin() *exchange {
	if !p.usable() {
		return nil
	}
	if c, isHTTP1 := p.carrier.(*connection); isHTTP1 {
		return c.begin()
	}
	if !p.carrier.(*sharedConn).Reserve() {
		return nil
	}
	return &exchange{carrier: p.carrier, spare: p}
}

func (p *spare) rested() time.Duration {
	if c, isHTTP1 := p.carrier.(*connection); isHTTP1 {
		return c.rested()
	}
	return p.use.server.pools.now() - p.idleSince
}

func (p *spare) usable() bool {
	if p.use.server.outlived(p.age) {
		return false
	}
	if c, isHTTP1 := p.carrier.(*connection); isHTTP1 {
		return c.rested() < c.maxRest() && c.Reusable()
	}
	return p.rested() < p.use.server.idleTimeout && p.carrier.(*sharedConn).Alive()
}

func (p *spare) close() { p.carrier.release(false) }

// release ends an exchange. It closes the connection unless that is kept, and the oldest if too many are.
func (p *spare) release(clean bool) {
	p.idleSince = p.use.server.pools.now()
	unwanted := p
	if clean && p.usable() {
		unwanted = p.set.pushSpare(p)
	}
	if unwanted != nil {
		unwanted.close()
	}
}

// count changes the number of spares that wait for this server on this worker, and returns it.
func (p *spare) count(change int64) int64 { return p.use.server.base().spares.of(p.worker).Add(change) }

// pushSpare returns the spare that there is no room for, if any.
func (s *pinSet) pushSpare(p *spare) (unwanted *spare) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiting := p.count(1); waiting > maxIdle || s.ended || p.use.server.retired.Load() {
		p.count(-1)
		return p
	}
	if s.spares = append(s.spares, p); len(s.spares) > maxIdlePins {
		return s.unlistSpare(0)
	}
	return nil
}

// popSpare returns the latest spare for this use, or nil.
func (s *pinSet) popSpare(use spareUse) *spare {
	s.mu.Lock()
	defer s.mu.Unlock()
	for index, p := range slices.Backward(s.spares) {
		if p.use == use {
			return s.unlistSpare(index)
		}
	}
	return nil
}

// unlistSpare needs the lock.
func (s *pinSet) unlistSpare(index int) *spare {
	p := s.spares[index]
	s.spares = slices.Delete(s.spares, index, index+1)
	p.count(-1)
	return p
}

// pruneSpares closes the spares that can have no other request, or all.
func (s *pinSet) pruneSpares(all bool) {
	var unwanted []*spare
	s.mu.Lock()
	for index := len(s.spares) - 1; index >= 0; index-- {
		if all || !s.spares[index].usable() {
			unwanted = append(unwanted, s.unlistSpare(index))
		}
	}
	s.mu.Unlock()
	for _, p := range unwanted {
		p.close()
	}
}
