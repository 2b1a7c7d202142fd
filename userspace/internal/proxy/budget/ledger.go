package budget

import (
	"net/netip"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/shard"
)

const (
	// censusStep is how many lines are read at once, while the page's requests wait.
	censusStep = 2048
	// windUp is how long a holder that was shed counts as gone. One that is still there is then shed again.
	windUp = 250 * time.Millisecond
)

// A Holding is what a connection, a request or a session takes at one moment.
type Holding struct {
	// Memory is an estimate in bytes.
	Memory      int
	Descriptors int
	// Awaits names the upstream whose answer it is waiting for, if any.
	Awaits string
}

// A Holder is work that is done for one client. Its methods are called from the budget's goroutine,
// never after its ticket is closed. They must not block, nor open or close a ticket.
type Holder interface {
	Holding() Holding
	// Shed ends the work, so that what it holds is soon given back. It may be called again.
	Shed()
}

// A ledger lists the holders, each on its worker's page.
type ledger struct{ shard.Array[page] }

type page struct {
	mu     sync.Mutex
	lines  []line
	free   []int32
	serial uint64
}

type line struct {
	holder Holder // nil if the line is free
	client netip.Addr
	serial uint64
	shedAt time.Duration // since started; zero if never
}

var started = time.Now()

func (p *page) write(client netip.Addr, holder Holder) int32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	index := int32(len(p.lines))
	if last := len(p.free) - 1; last >= 0 {
		index, p.free = p.free[last], p.free[:last]
	} else {
		p.grow()
	}
	p.serial++
	p.lines[index] = line{holder: holder, client: client, serial: p.serial}
	return index
}

// grow starts with arrays that fill their cache lines, which smaller ones would share with other pages'.
func (p *page) grow() {
	if p.lines == nil {
		p.lines, p.free = make([]line, 0, 8), make([]int32, 0, 16)
	}
	p.lines = append(p.lines, line{})
}

func (p *page) replace(index int32, holder Holder) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines[index].holder = holder
}

func (p *page) erase(index int32) (client netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines[index].holder = nil
	p.free = append(p.free, index)
	return p.lines[index].client
}

func (l *ledger) appendTo(entries []Entry) []Entry {
	for p := range l.All() {
		for from, more := 0, true; more; from += censusStep {
			entries, more = p.appendLines(entries, from)
		}
	}
	return entries
}

func (p *page) appendLines(entries []Entry, from int) (_ []Entry, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Since(started)
	for index := from; index < min(from+censusStep, len(p.lines)); index++ {
		if l := &p.lines[index]; l.holder != nil {
			serial := l.serial
			entries = append(entries, Entry{
				Holding: l.holder.Holding(), Client: l.client,
				Leaving: l.shedAt != 0 && now-l.shedAt < windUp,
				Shed:    func() { p.shed(index, serial) },
			})
		}
	}
	return entries, from+censusStep < len(p.lines)
}

func (p *page) shed(index int, serial uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := &p.lines[index]; l.holder != nil && l.serial == serial {
		l.shedAt = time.Since(started)
		l.holder.Shed()
	}
}
