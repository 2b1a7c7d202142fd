package main

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

var balancerRows = []row{
	{name: "balance/forward", work: "receiver CPU for each forwarded UDP packet, 10,000 flows, ns", rounds: 9, root: true, ratioAtMost: 1.0 / 2, prepare: forwardCost},
}

const balancedFlows = 10_000

// The servers exist only as neighbour entries: their packets end at the sender's NIC.
var balancedServers = []string{"198.18.0.11", "198.18.0.12", "198.18.0.13", "198.18.0.14"}

// forwardCost has both sides spread known flows over the servers, through the NIC that they came in by.
func forwardCost(l *lab) []contender {
	ours := newServersWire(l)
	appliance := l.pinned(rig.Inside(l, ours.receiver)).Cutwater(`
interfaces: [{name: %s, mode: native}]
balancers: [{name: dns, address: "%s:53", protocol: udp, forward: dsr, servers: [%s]}]
`, ours.nic, receiverIPv4, strings.Join(balancedServers, ", "))
	forwarded := func(rig.T) uint64 { return appliance.Stats().Packets.Forwarded }

	theirs := newServersWire(l)
	theirs.loadDNAT(l)

	flows := newFlows(balancedFlows)
	flows.introduce(l, ours)
	flows.introduce(l, theirs)
	tracked := numberAfter(l, "tracked", shell(l, theirs.receiver, "echo tracked $(cat /proc/sys/net/netfilter/nf_conntrack_count)"))
	if tracked != balancedFlows {
		l.Fatalf("the kernel tracks %d flows of %d", tracked, balancedFlows)
	}
	return []contender{
		{"Cutwater", func(l *lab) float64 { return ours.cost(l, flows.any, anyClient, ours.returned, forwarded) }},
		{"nftables DNAT", func(l *lab) float64 { return theirs.cost(l, flows.any, anyClient, theirs.returned) }},
	}
}

func newServersWire(t rig.T) *wire {
	w := newWireCounting(t, dropServersFrames)
	for i, server := range balancedServers {
		shell(t, w.receiver, "ip neighbour add %s lladdr 02:00:00:00:%02x:%02x dev %s", server, serverMark, i, w.nic)
	}
	return w
}

// loadDNAT makes the receiver a router with one rule, which only a flow's first packet meets.
func (w *wire) loadDNAT(t rig.T) {
	var choices []string
	for i, server := range balancedServers {
		choices = append(choices, fmt.Sprintf("%d : %s", i, server))
	}
	rules := rig.WriteFile(t, rig.TempDir(t), "rules.nft", fmt.Sprintf(`
table ip bench {
	chain arrivals {
		type nat hook prerouting priority dstnat
		ip daddr %s udp dport 53 dnat to jhash ip saddr . udp sport mod %d map { %s }
	}
}
`, receiverIPv4, len(choices), strings.Join(choices, ", ")))
	shell(t, w.receiver, `nft --file %s
		cd /proc/sys/net
		echo 1 >ipv4/ip_forward
		echo 0 | tee ipv4/conf/*/send_redirects
		echo 3600 >netfilter/nf_conntrack_udp_timeout`, rules)
}

// flows holds one frame of each flow. No two have the same source.
type flows [][]byte

func newFlows(count int) (all flows) {
	for source := clients.Addr().Next(); len(all) < count; source = source.Next() {
		all = append(all, udpToLowPort(nil, source))
	}
	return all
}

// any is a packet of a random flow.
func (f flows) any(frame []byte, _ netip.Addr) []byte { return append(frame, f[rand.N(len(f))]...) }

// introduce sends a packet of each flow, so that no slice pays for a new one.
func (f flows) introduce(t rig.T, w *wire) {
	sent := 0
	next := func(frame []byte, _ netip.Addr) []byte {
		sent++
		return append(frame, f[sent%len(f)]...)
	}
	w.send(t, next, anyClient, func() bool { return sent < len(f) })
}
