package main

import (
	"fmt"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// filter is a receiver that drops a list's sources, and counts them.
type filter struct {
	*wire
	dropped func(rig.T) uint64
}

// firewall is a kind of filter.
type firewall struct {
	name  string
	start func(*lab, blocklist) filter
}

var (
	cutwater  = firewall{"Cutwater", cutwaterFilter}
	nftables  = firewall{"nftables", nftablesFilter}
	xdpFilter = firewall{"xdp-filter", xdpToolsFilter}
)

// guarded is an appliance with every stage of its pipeline in use. The clients
// never reach its limits.
type guarded struct {
	*wire
	*rig.Appliance
	feedFile string
}

func startGuarded(l *lab, list blocklist, synCookies string) guarded {
	g := guarded{wire: newWire(l), feedFile: rig.WriteFile(l, rig.TempDir(l), "list.txt", list.text("\n"))}
	g.Appliance = l.pinned(rig.Inside(l, g.receiver)).Cutwater(`
interfaces: [{name: %s, mode: native}]
engine: {driver: %s}
firewall:
  allow: [198.18.0.7]
  feeds: [{name: list, source: %q, carve_outs: false}]
  rules:
    - {protocol: tcp, ports: 22, from: 198.18.1.0/24, action: pass}
    - {protocol: udp, ports: 53, action: pass}
    - {protocol: tcp, ports: [80, 443], action: pass}
    - {action: drop}
  limits:
    - {name: web, ports: 80, packets: 1000000/s, new_connections: 1000/s, connections: 256}
    - {name: dns, protocol: udp, ports: 53, packets: 1000000/s}
  syn_cookies: %s
listeners: [{address: ":80", routes: [{respond: {status: 200}}]}]
`, g.nic, l.driver, g.feedFile, synCookies)
	g.Do("ban", "198.18.2.1")
	g.Do("ban", "2001:db8:2::1")
	return g
}

// program is the XDP program now in force.
func (g guarded) program(t rig.T) *ebpf.Program {
	program, err := ebpf.LoadPinnedProgram(filepath.Join(g.PinDir, "current", "program"), nil)
	must.Succeed(t, err)
	t.Cleanup(func() { program.Close() })
	return program
}

func cutwaterFilter(l *lab, list blocklist) filter {
	g := startGuarded(l, list, "auto")
	return filter{g.wire, func(rig.T) uint64 { return g.Stats().Drops["list"] }}
}

// nftablesFilter keeps its filters for the whole run, since a large set is slow to fill.
func nftablesFilter(l *lab, list blocklist) filter {
	if kept, ok := l.kept.filters[list]; ok {
		return kept
	}
	w := newWire(wholeRun{l})
	match, set := "ip", "type ipv4_addr"
	if list.ipv6 {
		match, set = "ip6", "type ipv6_addr"
	}
	if list.prefixes {
		set += "; flags interval"
	} else {
		set += fmt.Sprintf("; size %d", list.size) // A known size gets its faster hash table.
	}
	w.loadNftables(l, fmt.Sprintf("set listed { %s; elements = { %s}; }", set, list.text(",\n")),
		match+" saddr @listed counter drop")
	l.kept.filters[list] = filter{w, func(t rig.T) uint64 { return w.nftablesCount(t, "@listed") }}
	return l.kept.filters[list]
}

// loadNftables puts rules on the receiver's ingress hook, the earliest that nftables has.
func (w *wire) loadNftables(t rig.T, sets, rules string) {
	shell(t, w.receiver, "nft --file %s", rig.WriteFile(t, rig.TempDir(t), "rules.nft", fmt.Sprintf(`
table netdev bench {
	%s
	chain arrivals {
		type filter hook ingress device %q priority 0
		%s
	}
}
`, sets, w.nic, rules)))
}

// nftablesCount reads the counter of the rule for those sources. Asked for less
// than the rule set, nft 1.0.6 fetches every element of every set first.
func (w *wire) nftablesCount(t rig.T, sources string) uint64 {
	return numberAfter(t, sources+" counter packets", shell(t, w.receiver, "nft --terse list ruleset"))
}

// xdpToolsFilter loads xdp-filter at its fastest: addresses only, and no dispatcher.
func xdpToolsFilter(l *lab, list blocklist) filter {
	w := newWire(l)
	family := "ipv4"
	if list.ipv6 {
		family = "ipv6"
	}
	// Its command takes one address at a time, so the first's value is copied to the rest.
	first := list.entry(0).Addr()
	id := numberAfter(l, "map_id", shell(l, w.receiver, `mount -t bpf bpf /sys/fs/bpf
		LIBXDP_SKIP_DISPATCHER=1 xdp-filter load --mode native --features %[1]s %[2]s
		xdp-filter ip --mode src %[3]s
		echo map_id $(bpftool map show pinned /sys/fs/bpf/xdp-filter/filter_%[1]s)`, family, w.nic, first))
	addresses, err := ebpf.NewMapFromID(ebpf.MapID(id))
	must.Succeed(l, err)
	defer addresses.Close()
	var value []uint64
	must.Succeed(l, addresses.Lookup(first.AsSlice(), &value))
	for entry := range list.entries() {
		must.Succeed(l, addresses.Put(entry.Addr().AsSlice(), value))
	}
	return filter{w, func(t rig.T) uint64 { return xdpDrops(t, w.receiver, w.nic) }}
}
