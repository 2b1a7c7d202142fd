package engine

import (
	"io"
	"net"
	"slices"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestPaceFollowsTheLastPeriod(t *testing.T) {
	for name, c := range map[string]struct {
		clients, events int
		accepted        bool
		elapsed         instant
		dense, crowded  bool
	}{
		"a trickle":                  {1, denseTurns - 1, true, period, false, false},
		"one quick client":           {1, 100, true, period, true, false},
		"many clients":               {crowd, 1, true, period, true, true},
		"many upstreams":             {crowd, 1, false, period, true, false},
		"many clients, then silence": {crowd, 1, true, 100 * period, false, false},
	} {
		p := pace{serial: 1}
		for range c.clients {
			conn := &Conn{accepted: c.accepted}
			for range c.events {
				p.turns++
				p.hear(conn)
			}
		}
		if p.advance(c.elapsed); p.dense != c.dense || p.crowded != c.crowded {
			t.Errorf("%s: got %+v", name, p)
		}
	}
}

func TestDozingWorkerHearsWritersAndThenSleeps(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver Driver) {
		e := start(t, Options{Workers: 1, Driver: driver})
		c, peer := connect(t, e)
		exchange := func(from, to net.Conn) {
			must.Get(from.Write([]byte{1}))
			must.Get(io.ReadFull(to, make([]byte, 1)))
		}
		for range 2000 {
			exchange(c, peer)
			exchange(peer, c)
		}
		must.Eventually(t, "the worker sleeps", holds(c, func() bool { return c.worker.rest == sleeping }))
	})
}

func TestWaitingClientsAreAdmittedInOrderAndNeverStarved(t *testing.T) {
	w := new(worker)
	var all []*Conn
	for range 100 {
		c := &Conn{worker: w}
		all = append(all, c)
		w.waiting.join(c)
		w.waiting.join(c)
	}
	for _, step := range []struct{ others, admitted int }{{0, fewClients}, {200, fewClients + 50}, {1000, 100}} {
		if w.waiting.admit(step.others); !slices.Equal(w.scheduled, all[:step.admitted]) || len(w.waiting) != 100-step.admitted {
			t.Errorf("beside %d others, %d are admitted and %d wait", step.others, len(w.scheduled), len(w.waiting))
		}
	}
}
