package budget

import (
	"cmp"
	"container/heap"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
)

// An Entry is one holding in a census.
type Entry struct {
	Holding
	// Client is not valid if none can be named, as for a trusted proxy's connection. The entry then
	// stands alone.
	Client netip.Addr
	// Connection says that it is a client's connection, and no holder.
	Connection bool
	// Lingering says that the connection has had its Disconnect, and only waits for its peer to read.
	Lingering bool
	// Leaving says that it has been ended, and is about to give its holding back.
	Leaving bool
	Shed    func()
}

// A measure is the resource that is short.
type measure struct {
	of func(*Entry) int
	// order puts first those of a client's entries that give way first.
	order func(a, b *Entry) int
	// least is what any client may hold, however short the resource is.
	least int
	// lightFraction of the capacity is what a light client holds at most.
	lightFraction int
	// varies says that entries differ in size, so that one request can outweigh another client's many.
	varies bool
}

var (
	byMemory = measure{
		of:            func(e *Entry) int { return e.Memory },
		order:         func(a, b *Entry) int { return cmp.Compare(b.Memory, a.Memory) },
		lightFraction: 384,
		varies:        true,
	}
	// All descriptors are alike, so those go first that have the least under way, as idle connections do.
	byDescriptors = measure{
		of:            func(e *Entry) int { return e.Descriptors },
		order:         func(a, b *Entry) int { return cmp.Compare(a.Memory, b.Memory) },
		least:         2, // one connection, proxied
		lightFraction: 320,
	}
)

func (m measure) sum(entries []*Entry) (total int) {
	for _, e := range entries {
		total += m.of(e)
	}
	return total
}

// choose marks entries that hold excess together as leaving, and returns them. If more than
// upstreamShare waits for one upstream, that goes first: its clients may be many and light. Either way
// the heaviest clients lose first.
func (m measure) choose(entries []*Entry, excess, upstreamShare int) (chosen []*Entry) {
	waiting := map[string][]*Entry{}
	for _, e := range entries {
		if e.Awaits != "" {
			waiting[e.Awaits] = append(waiting[e.Awaits], e)
		}
	}
	leastWaiting := 0
	if m.varies {
		leastWaiting = m.least
	}
	for _, unanswered := range waiting {
		taken := m.take(unanswered, min(excess, m.sum(unanswered)-upstreamShare), leastWaiting)
		chosen, excess = append(chosen, taken...), excess-m.sum(taken)
	}
	return append(chosen, m.take(entries, excess, m.least)...)
}

// take chooses one entry at a time from whoever then holds the most.
func (m measure) take(entries []*Entry, excess, least int) (taken []*Entry) {
	if excess <= 0 {
		return nil
	}
	for all := m.group(entries); excess > 0 && len(all) > 0 && all[0].held > least; heap.Fix(&all, 0) {
		c := all[0]
		if !c.sorted {
			slices.SortStableFunc(c.entries, m.order)
			c.sorted = true
		}
		e := c.entries[0]
		c.entries, c.held, excess = c.entries[1:], c.held-m.of(e), excess-m.of(e)
		e.Leaving, taken = true, append(taken, e)
	}
	return taken
}

func (m measure) group(entries []*Entry) (all clients) {
	bySource := map[netip.Prefix]*client{}
	for _, e := range entries {
		if e.Leaving || m.of(e) <= 0 {
			continue
		}
		source := banset.Source(e.Client)
		c := bySource[source]
		if c == nil || !e.Client.IsValid() {
			c = new(client)
			bySource[source], all = c, append(all, c)
		}
		c.entries, c.held = append(c.entries, e), c.held+m.of(e)
	}
	heap.Init(&all)
	return all
}

type client struct {
	entries []*Entry
	held    int
	sorted  bool
}

// clients is a heap with the heaviest on top. It never changes its length.
type clients []*client

func (c clients) Len() int           { return len(c) }
func (c clients) Less(i, j int) bool { return c[i].held > c[j].held }
func (c clients) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (clients) Push(any)             {}
func (clients) Pop() any             { return nil }
