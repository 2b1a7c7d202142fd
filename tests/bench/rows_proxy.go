package main

import "github.com/cutwater/cutwater/tests/internal/rig"

var proxyRows = []row{
	{
		name: "proxy/plain", work: "CPU for each proxied request, 256 connections, µs",
		rounds: 20, ratioAtMost: 0.90, prepare: requestCost{connections: 256}.prepare,
	},
	{
		name: "proxy/tls", work: "the same over TLS 1.3, µs",
		rounds: 20, ratioAtMost: 0.90, prepare: requestCost{connections: 256, secure: true}.prepare,
	},
}

// requestCost is the CPU for each small request under closed-loop load. Servers
// and connections stay up throughout, so that no slice pays for a handshake.
type requestCost struct {
	connections int
	secure      bool
}

func (c requestCost) prepare(l *lab) []contender {
	s := newSite(l, smallOrigin(l), c.secure)
	return eachProxy(func(p proxy) func(*lab) float64 { return c.serve(l, p, s) })
}

// serve starts one proxy, and returns its slice, in µs.
func (c requestCost) serve(l *lab, p proxy, s site) func(*lab) float64 {
	address := rig.FreeAddress()
	server := p.start(l, address, s)
	conns := connect(l, address, s, c.connections)
	drive(l, conns, 2*l.slice) // It fills the upstream pool.
	processes := server.Tree()
	return func(l *lab) float64 {
		before := cpuTime(l, processes)
		replies := drive(l, conns, l.slice)
		return (cpuTime(l, processes) - before).Seconds() * 1e6 / float64(replies)
	}
}
