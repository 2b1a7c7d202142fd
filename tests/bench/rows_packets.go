package main

import (
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var packetRows = []row{
	dropRow("drop/addresses", "receiver CPU for each dropped UDP packet, 10,000 addresses", 0.30, dropCost{kind: udpToLowPort}, nftables),
	dropRow("drop/addresses-xdp", "the same beside xdp-filter", 1, dropCost{kind: udpToLowPort}, xdpFilter),
	dropRow("drop/prefixes", "the same with the large list", 1.0/4, dropCost{kind: udpToLowPort, large: true}, nftables),
	dropRow("drop/ipv6-addresses", "IPv6, 10,000 addresses", 0, dropCost{kind: udpToLowPort, ipv6: true}, nftables, xdpFilter),
	dropRow("drop/ipv6-prefixes", "IPv6, the large list", 0, dropCost{kind: udpToLowPort, ipv6: true, large: true}, nftables),
	dropRow("drop/ack-addresses", "ACKs to ephemeral ports, 10,000 addresses", 0.50, dropCost{kind: ackToEphemeralPort}, nftables),
	dropRow("drop/ack-addresses-xdp", "the same beside xdp-filter", 0, dropCost{kind: ackToEphemeralPort}, xdpFilter),
	dropRow("drop/ack-prefixes", "ACKs to ephemeral ports, the large list", 0, dropCost{kind: ackToEphemeralPort, large: true}, nftables),
	{name: "syn/answer", work: "receiver CPU for each answered SYN, ns", rounds: 9, root: true, ratioAtMost: 0.30, prepare: synCost},
	{name: "pass/program", work: "the program's time to pass a client's packet, ns", rounds: 9, root: true, ratioAtMost: 0.03, prepare: passCost},
}

var smallList = blocklist{size: 10_000}

func (s settings) largeList() blocklist { return blocklist{size: s.prefixes, prefixes: true} }

// dropRow has no target if the ratio is 0.
func dropRow(name, work string, ratio float64, c dropCost, peers ...firewall) row {
	c.firewalls = append([]firewall{cutwater}, peers...)
	return row{name: name, work: work + ", ns", rounds: 9, root: true, ratioAtMost: ratio, untargeted: ratio == 0, prepare: c.prepare}
}

// dropCost is the receiver's CPU for each packet from a random listed source.
type dropCost struct {
	kind        packet
	large, ipv6 bool
	firewalls   []firewall
}

func (c dropCost) prepare(l *lab) (contenders []contender) {
	list := smallList
	if c.large {
		list = l.largeList()
	}
	list.ipv6 = c.ipv6
	for _, kind := range entered(l, c.firewalls) {
		f := kind.start(l, list)
		contenders = append(contenders, contender{kind.name, func(l *lab) float64 {
			return f.cost(l, c.kind, list.member, f.dropped)
		}})
	}
	return contenders
}

// cost is the receiver's CPU for each frame of one slice, in ns. Every counter
// must grow by exactly the number of frames.
func (w *wire) cost(l *lab, kind packet, source func() netip.Addr, counters ...func(rig.T) uint64) float64 {
	var before []uint64
	for _, counter := range counters {
		before = append(before, counter(l))
	}
	start := w.busy(l)
	sent := w.send(l, kind, source, lasting(l.slice))
	used := w.busy(l) - start
	for i, counter := range counters {
		if counted := counter(l) - before[i]; counted != sent {
			l.Fatalf("sent %d frames, but counter %d grew by %d", sent, i+1, counted)
		}
	}
	return float64(used) / float64(sent)
}

func anyClient() netip.Addr { return within(clients) }

// synCost has both sides answer every SYN with a cookie, as they do in a flood.
func synCost(l *lab) []contender {
	g := startGuarded(l, smallList, "always")
	answered := func(rig.T) uint64 { return g.Stats().Packets.Answered }

	kernel := newWire(l)
	shell(l, kernel.receiver, "echo 2 >/proc/sys/net/ipv4/tcp_syncookies")
	rig.Inside(l, kernel.receiver).Listen(":80")

	return []contender{
		{"Cutwater", func(l *lab) float64 { return g.cost(l, synToListener, anyClient, g.returned, answered) }},
		{"the kernel's listener", func(l *lab) float64 { return kernel.cost(l, synToListener, anyClient, kernel.returned) }},
	}
}

// passCost sets the program's own time against a whole request's CPU.
func passCost(l *lab) []contender {
	const connections = 256
	g := startGuarded(l, l.largeList(), "auto")
	var frames [connections][]byte
	for i := range frames {
		frames[i] = ackToListener(nil, anyClient())
	}
	request := keepAlive(connections).serve(l, cutwaterProxy, smallSite(l))

	return []contender{
		{"Cutwater", func(l *lab) float64 {
			program := g.program(l)
			before := g.Stats().Packets.Passed
			var runs uint64
			var used time.Duration
			for more := lasting(l.slice); more(); runs++ {
				// One run at a time, because repeating a packet would flatter the caches.
				_, took, err := program.Benchmark(frames[runs%connections], 1, nil)
				must.Succeed(l, err)
				used += took
			}
			if passed := g.Stats().Packets.Passed - before; passed != runs {
				l.Fatalf("%d packets of %d passed", passed, runs)
			}
			return float64(used) / float64(runs)
		}},
		{"a proxied request", func(l *lab) float64 { return request(l) * 1000 }},
	}
}
