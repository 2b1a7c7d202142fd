package main

import "github.com/cutwater/cutwater/tests/internal/rig"

// inFlight bounds the requests under way, since each takes a second descriptor of the proxy.
const inFlight = 1000

var scaleRows = []row{
	costRow("scale/1000", "CPU for each request, 1,000 busy connections", 0, compare(smallSite, keepAlive(inFlight).serve)),
	{name: "scale/growth", work: "that CPU with 10,000 connections, over that with 1,000", rounds: 5, costly: true, ratioAtMost: 1, prepare: compare(smallSite, growth)},
}

// growth has a new server for each slice, since one process may not hold the connections of all three.
func growth(_ *lab, p proxy, s site) func(*lab) float64 {
	return func(l *lab) float64 {
		address := rig.FreeAddress()
		server := p.start(l, address, s)
		cost := func(clients []client) float64 {
			takeTurns(l, clients)
			return cpuForEach(l, server.Tree(), func() int64 { return takeTurns(l, clients) })
		}
		clients := connect(l, address, s, inFlight)
		few := cost(clients)
		return cost(append(clients, connect(l, address, s, 9*inFlight)...)) / few
	}
}

// takeTurns keeps inFlight requests under way, each on the connection that has waited longest.
func takeTurns(l *lab, clients []client) int64 {
	length := 3 * l.slice
	allow(l, clients, length)
	waiting := queueOf(clients)
	return repeat(l, make([]struct{}, inFlight), length, func(struct{}) error {
		c := <-waiting
		defer func() { waiting <- c }()
		return c.exchange()
	})
}

func queueOf(clients []client) chan client {
	queue := make(chan client, len(clients))
	for _, c := range clients {
		queue <- c
	}
	return queue
}
