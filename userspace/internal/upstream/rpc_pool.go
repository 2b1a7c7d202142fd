package upstream

import (
	"slices"
	"sync"
)

const (
	// maxLinks is how many links each worker keeps to each server for small requests, and for bulky ones.
	maxLinks = 16
	// maxSmall is the largest request that is not bulky. Bulky ones keep to links of their own: they are
	// slow to send, and a server answers one that is over its limit by ending the connection.
	maxSmall = 64 << 10
)

// A burden is what a link carries: its open calls, and the bytes that it has yet to write.
type burden struct{ calls, bytes int }

var (
	// Past lightBurden another link is opened, so that a call seldom queues behind a large one, and a
	// server's limit on each session's calls is not met on behalf of all our clients together.
	lightBurden = burden{calls: 128, bytes: 256 << 10}
	// Past fullBurden on every link, calls are refused. Waiting would hold up their clients' other calls.
	fullBurden = burden{calls: 1024, bytes: 4 << 20}
)

// A linkPool is one worker's links to one RPC server. The oldest is filled first, so the surplus expires.
type linkPool struct {
	mu    sync.Mutex // also guards the links
	links []*link
}

// carry gives the call, which the caller has locked, a link unless all are full. It reports whether
// the request was sent, and does not wait for a link that is still connecting.
func (p *linkPool) carry(r *RPC, m *member) (sent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		l := p.choose(r, m)
		if l == nil {
			return false
		}
		if l.take(r) {
			return l.writer != nil
		}
	}
}

func (p *linkPool) choose(r *RPC, m *member) *link {
	var spare *link
	usable, bulky := 0, r.Request.PayloadSize() > maxSmall
	for _, l := range p.links {
		if l.bulky != bulky || l.spent() {
			continue
		}
		usable++
		b := l.burden()
		if b.under(lightBurden) {
			return l
		}
		if b.under(fullBurden) && (spare == nil || b.calls < len(spare.calls)) {
			spare = l
		}
	}
	if usable >= maxLinks {
		return spare
	}
	l := &link{pool: p, opener: m, bulky: bulky, age: m.server.newAge(), calls: map[uint32]*RPC{}}
	p.links = append(p.links, l)
	go l.run(r.ctx, r.ConnectTimeout)
	return l
}

func (b burden) under(limit burden) bool { return b.calls < limit.calls && b.bytes < limit.bytes }

func (p *linkPool) remove(l *link) {
	p.links = slices.DeleteFunc(p.links, func(other *link) bool { return other == l })
}

// prune closes the links that have had their time and have no calls.
func (p *linkPool) prune() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.closeIfUnwanted()
	}
}
