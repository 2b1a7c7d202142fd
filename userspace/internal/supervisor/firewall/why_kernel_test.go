package firewall

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// dice draw from few addresses and ports, so that lists, bans, rules and limits overlap.
type dice struct{ *rand.Rand }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) source(ipv4 bool) netip.Addr {
	if ipv4 {
		return netip.AddrFrom4([4]byte{198, 19, 0, byte(d.IntN(32))})
	}
	return netip.MustParseAddr(fmt.Sprintf("2001:db8:1:%x::7", d.IntN(32)))
}

func (d dice) prefix() netip.Prefix {
	source := d.source(d.IntN(2) == 0)
	return netip.PrefixFrom(source, min(source.BitLen(), 64)-d.IntN(3)).Masked()
}

func (d dice) prefixes(count int, separator string) string {
	var texts []string
	for range count {
		texts = append(texts, d.prefix().String())
	}
	return strings.Join(texts, separator)
}

func (d dice) maybe(text string) string { return oneOf(d, "", "", text) }

func (d dice) config(t *testing.T, mode string) string {
	var text strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	add("interfaces: [%s, lab1]\n%strusted_proxies: [%s]", testhost.NIC, listener, d.prefixes(2, ", "))
	add("firewall:\n  mode: %s\n  syn_cookies: never\n  allow: [%s]\n  block: [%s]\n  feeds:", mode, d.prefixes(2, ", "), d.prefixes(3, ", "))
	for i, settings := range []string{"mode: observe", "action: block", "action: block", "action: allow", "action: trust"} {
		path := filepath.Join(t.TempDir(), "list")
		must.Succeed(t, os.WriteFile(path, []byte(d.prefixes(2, "\n")+"\n"), 0o600))
		add("  - {name: feed%d, source: %s, carve_outs: false, %s}", i, path, settings)
	}
	add("  rules:")
	for range 6 {
		add("  - {%s%s%s%s%saction: %s}",
			oneOf(d, "protocol: icmp, ", "protocol: 47, ", "ports: 22-53, ", "protocol: tcp, ports: 8080, ", "protocol: udp, source_ports: 999, ", "to: 0.0.0.0/0, "),
			d.maybe("from: [198.19.0.0/29, "+d.prefixes(4, ", ")+"], "), d.maybe("interfaces: lab1, "), d.maybe("mode: observe, "),
			d.maybe("name: r"+strconv.Itoa(d.Int())+", "), oneOf(d, "pass", "drop"))
	}
	add("  - {to: ['2001:db8::9', 198.18.0.9], action: drop}\n  limits:")
	add("  - {name: open, %sconnections: 1}", d.maybe("mode: observe, "))
	add("  - {name: new%d, %sports: [22, 8080], new_connections: 1/h}", d.Int(), d.maybe("mode: observe, "))
	add("  - {name: packets%d, %s%s, packets: 1/h}", d.Int(), d.maybe("mode: observe, "), oneOf(d, "ports: 53", "protocol: icmp", "ports: 22"))
	return text.String()
}

func (d dice) flow() report.Flow {
	flow := report.Flow{
		Source: d.source(d.IntN(2) == 0), To: oneOf(d, testhost.Server4, testhost.Server4, netip.MustParseAddr("198.18.0.9")),
		Protocol: oneOf(d, "tcp", "tcp", "tcp", "udp", "icmp", "47"), Interface: oneOf(d, testhost.NIC, "lab1"),
	}
	if flow.Source.Is6() {
		flow.To = oneOf(d, testhost.Server6, testhost.Server6, netip.MustParseAddr("2001:db8::9"))
	}
	if hasPorts(flow) {
		flow.SourcePort, flow.Port = oneOf[uint16](d, 67, 999, 1000), oneOf[uint16](d, 22, 53, 68, 8080, 8080)
	}
	return flow
}

// firstFrame returns a flow's SYN, datagram or echo request, without checksums.
func firstFrame(flow report.Flow) []byte {
	be, payload := binary.BigEndian, make([]byte, 20)
	be.PutUint16(payload, flow.SourcePort)
	be.PutUint16(payload[2:], flow.Port)
	switch protocolOf(flow) {
	case config.TCP:
		payload[12], payload[13] = 5<<4, 2
	case config.UDP:
		payload[5] = 20
	case config.ICMP:
		payload[0] = 8
	case config.ICMPv6:
		payload[0] = 128
	}
	header := []byte{0x08, 0x00, 0x45, 0, 0, 40, 0, 0, 0, 0, 64, protocolOf(flow), 0, 0}
	if flow.Source.Is6() {
		header = []byte{0x86, 0xdd, 0x60, 0, 0, 0, 0, 20, protocolOf(flow), 64}
	}
	return slices.Concat(make([]byte, 12), header, flow.Source.AsSlice(), flow.To.AsSlice(), payload)
}

// judge runs the attached program on a flow's first packet, and returns the counters that rose.
func (l lab) judge(f *Firewall, flow report.Flow) map[string]uint64 {
	nic, err := l.Server.Netlink.LinkByName(flow.Interface)
	must.Succeed(l.T, err)
	program, err := ebpf.NewProgramFromID(ebpf.ProgramID(nic.Attrs().Xdp.ProgId))
	must.Succeed(l.T, err)
	defer program.Close()
	before, frame := counters(l.stats(f)), firstFrame(flow)
	_, err = program.Run(&ebpf.RunOptions{Data: frame, Context: [6]uint32{1: uint32(len(frame)), 3: uint32(nic.Attrs().Index)}})
	must.Succeed(l.T, err)
	risen := map[string]uint64{}
	for name, count := range counters(l.stats(f)) {
		if count > before[name] {
			risen[name] = count - before[name]
		}
	}
	return risen
}

func counters(stats report.Stats) map[string]uint64 {
	all := map[string]uint64{}
	for reason := range stats.Drops {
		all["drop "+reason], all["observed "+reason] = stats.Drops[reason], stats.Observed[reason]
	}
	for _, hit := range stats.Hits {
		all["hit "+hit.Name] = hit.Packets
	}
	return all
}

func TestWhyForetellsTheProgramsCounters(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64)
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	inLab(t, func(l lab) {
		must.Succeed(t, l.Server.Netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "lab1"}, PeerName: "lab2"}))
		f, seen := l.start(filtered), map[string]bool{}
		f.kernel.stopWatching() // its goroutine is outside the lab's namespace, and would find other interfaces
		const verdicts = 7      // a pass, and each reason for dropping a well-formed packet
		for round := 0; round < 6 || len(seen) < verdicts; round++ {
			if round == 60 {
				t.Fatalf("the flows met only the reasons %v", seen)
			}
			text := d.config(t, []string{"enforce", "enforce", "observe"}[round%3])
			must.Succeed(t, f.Apply(parse(t, text)))
			_, err := f.Unban(report.UnbanRequest{All: true})
			must.Succeed(t, err)
			for range 4 {
				ban(t, f, report.Ban{Prefix: d.prefix(), Scope: oneOf(d, report.ScopeHost, report.ScopeService)})
				must.Succeed(t, f.Mark(d.source(true), "open", time.Now().Add(time.Hour)))
				must.Succeed(t, f.Mark(d.source(false), "open", time.Now().Add(time.Hour)))
			}
			for range 250 {
				why, err := f.Why(d.flow())
				must.Succeed(t, err)
				seen[why.Reason] = true
				if risen := l.judge(f, why.Flow); !foretells(why, risen) {
					t.Fatalf("%s\nwhy says %+v\nand the program counted %v", text, why, risen)
				}
			}
		}
	})
}

func foretells(why report.Why, risen map[string]uint64) bool {
	want, named := map[string]uint64{}, true
	expect := func(verdict, reason, name string) {
		want[verdict+" "+reason]++
		named = named && (reason == report.ReasonBan || risen["hit "+name] > 0)
	}
	if why.Verdict == report.VerdictDrop {
		expect("drop", why.Reason, why.Name)
	}
	for _, match := range why.Observed {
		expect("observed", match.Reason, match.Name)
	}
	verdicts := maps.Clone(risen)
	maps.DeleteFunc(verdicts, func(name string, _ uint64) bool { return strings.HasPrefix(name, "hit ") })
	return named && maps.Equal(want, verdicts)
}
