package main

import (
	"time"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

var idleRows = []row{
	{name: "idle/plain", work: "memory for each idle connection, KiB", rounds: 1, costly: true, atMost: 1.5, prepare: idleCost(smallSite)},
	{name: "idle/tls", work: "the same over TLS 1.3, KiB", rounds: 1, costly: true, atMost: 12, prepare: idleCost(secured(smallSite))},
}

// idleCost is the growth of resident memory for each connection that has made
// one small request. Memory once taken stays taken, so each slice has a new server.
func idleCost(newSite func(*lab) site) func(*lab) []contender {
	return compare(newSite, func(_ *lab, p proxy, s site) func(*lab) float64 {
		return func(l *lab) float64 {
			address := rig.FreeAddress()
			server := p.start(l, address, s)
			oldest := connect(l, address, s, 1)
			processes := server.Tree()
			before := resident(l, processes)
			connect(l, address, s, l.idle)
			time.Sleep(time.Second)
			after := resident(l, processes)
			drive(l, oldest, 10*time.Millisecond) // Closing idle connections would be a way to cheat.
			return (after - before) / 1024 / float64(l.idle)
		}
	})
}
