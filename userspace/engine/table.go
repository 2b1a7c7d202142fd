package engine

import (
	"iter"
	"math"
)

// A token names a connection in epoll's events. The serial, never zero, tells it from the slot's
// earlier holders: a socket that a forked child still holds reports events after we close it.
type token struct{ slot, serial int32 }

// listeningSlot marks the token of a listening socket, whose serial is its descriptor.
const listeningSlot = -1

// A table finds a worker's connections by token.
type table struct {
	slots  []*Conn
	free   []int32
	serial int32
}

func (t *table) add(c *Conn) {
	t.serial = t.serial%math.MaxInt32 + 1
	c.token = token{slot: int32(len(t.slots)), serial: t.serial}
	if last := len(t.free) - 1; last >= 0 {
		c.token.slot, t.free = t.free[last], t.free[:last]
		t.slots[c.token.slot] = c
	} else {
		t.slots = append(t.slots, c)
	}
}

func (t *table) remove(name token) {
	t.slots[name.slot] = nil
	t.free = append(t.free, name.slot)
}

// find returns nil for a token that names no present connection.
func (t *table) find(name token) *Conn {
	if int(name.slot) < len(t.slots) {
		if c := t.slots[name.slot]; c != nil && c.token == name {
			return c
		}
	}
	return nil
}

func (t *table) empty() bool { return len(t.free) == len(t.slots) }

func (t *table) all() iter.Seq[*Conn] {
	return func(yield func(*Conn) bool) {
		for _, c := range t.slots {
			if c != nil && !yield(c) {
				return
			}
		}
	}
}
