package upstream

import (
	"slices"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
)

const (
	// maxLinks is how many links each worker keeps to each server in each lane.
	maxLinks = 16
	// maxSmall is the largest request that is not bulky.
	maxSmall = 64 << 10
	// scarceBacklog is what a lane's links may have yet to write while memory is scarce, before calls are refused.
	scarceBacklog = 8 << 20
)

// A lane is a kind of request that keeps to links of its own, so that it cannot fail the other kinds.
type lane struct {
	// A bulky request is slow to send, and a server ends the connection on one that is over its limit.
	bulky bool
	// A one-way request holds one of the session's slots, and nothing tells us for how long.
	oneWay bool
}

// A burden is what a link carries: its unanswered calls, and the bytes that it has yet to write.
type burden struct{ calls, bytes int }

var (
	// Past lightBurden another link is opened, so that a call seldom queues behind a large one, and a
	// server's limit on each session's calls is not met on behalf of all our clients together.
	lightBurden = burden{calls: 128, bytes: 256 << 10}
	// Past fullBurden on every link, calls are refused. Waiting would hold up their clients' other calls.
	// Its calls are what the rpc package's server takes by default.
	fullBurden = burden{calls: 256, bytes: 4 << 20}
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
	usable, fewest := 0, fullBurden.calls
	wanted := lane{bulky: r.Request.PayloadSize() > maxSmall, oneWay: r.oneWay()}
	if buffer.Scarce() && p.held(wanted) >= scarceBacklog {
		return nil
	}
	for _, l := range p.links {
		if l.lane != wanted || l.spent() {
			continue
		}
		usable++
		b := l.burden()
		if b.under(lightBurden) {
			return l
		}
		if b.under(fullBurden) && b.calls < fewest {
			spare, fewest = l, b.calls
		}
	}
	if usable >= maxLinks {
		return spare
	}
	l := &link{pool: p, opener: m, lane: wanted, age: m.server.newAge(), calls: map[uint32]*RPC{}, abandoned: map[uint32]time.Time{}}
	l.used = l.age.opened
	p.links = append(p.links, l)
	go l.run(r.ctx, r.ConnectTimeout)
	return l
}

func (p *linkPool) held(wanted lane) (bytes int) {
	for _, l := range p.links {
		if l.lane == wanted {
			bytes += l.held()
		}
	}
	return bytes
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
