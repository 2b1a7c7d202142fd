package engine

import (
	"slices"

	"github.com/cutwater/cutwater/internal/buffer"
)

// fewClients is how many waiting clients a turn receives from, if it has little else to do.
const fewClients = 12

// A waitingLine holds the accepted connections whose input is still in the kernel, longest waiting first.
// Replies go ahead of them, so a saturated worker has few requests under way, and those stay in the cache.
type waitingLine []*Conn

func (l *waitingLine) join(c *Conn) {
	if !c.waiting {
		c.waiting = true
		*l = append(*l, c)
	}
}

// admit schedules more of them the more other operations the turn has, so that those cannot starve them.
func (l *waitingLine) admit(others int) {
	if buffer.Scarce() { // Each may start a hundred requests, and those under way should end first.
		others = 0
	}
	count := min(len(*l), max(fewClients, others/4))
	for _, c := range (*l)[:count] {
		c.waiting = false
		c.worker.schedule(c)
	}
	*l = slices.Delete(*l, 0, count)
}
