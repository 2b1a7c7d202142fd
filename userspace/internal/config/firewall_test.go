package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/capacity"
)

const web = "listeners: [{address: [':80', ':443'], routes: {respond: {}}}]\n"

// withItems puts the first item of a firewall's list on line 5.
func withItems(key string, items ...string) string {
	return "interfaces: [eth0, eth1]\n" + web + "firewall:\n  " + key + ":\n  - " + strings.Join(items, "\n  - ")
}

func unfiltered(text string) string { return strings.Replace(text, "[eth0, eth1]", "[]", 1) }

func TestFeedsReachTheirFields(t *testing.T) {
	c := mustParse(t, withItems("feeds",
		"https://lists.example/drop.v4.txt?key=1",
		"{name: cloud, source: 'https://lists.example/', refresh: 1d, action: trust, service: [A, B], region: r, ca: /ca.pem}",
		"{source: /lists/../bad.csv, mode: observe, set: s, column: ip, carve_outs: false}",
		"https://lists.example"))
	expect(t, "feeds", throughGob(t, c).Firewall.Feeds, []Feed{
		{Position: at(5), Name: "drop", Source: "https://lists.example/drop.v4.txt?key=1", Refresh: time.Hour, Action: FeedBlock},
		{Position: at(6), Name: "cloud", Source: "https://lists.example/", Refresh: 24 * time.Hour, Action: FeedTrust,
			Services: []string{"A", "B"}, Regions: []string{"r"}, CA: File{at(6), "/ca.pem"}},
		{Position: at(7), Name: "bad", Source: "/bad.csv", Refresh: time.Hour, Action: FeedBlock, Observe: true, Set: "s", Column: "ip", KeepPrivate: true},
		{Position: at(8), Name: "lists.example", Source: "https://lists.example", Refresh: time.Hour, Action: FeedBlock},
	})
}

func TestRulesReachTheirFields(t *testing.T) {
	c := mustParse(t, withItems("rules",
		"{name: a, protocol: TCP, ports: [443, 80, 81-90, 85], source_ports: 1-9, from: 198.18.0.1/24, to: 198.19.0.1, interfaces: eth1, action: pass}",
		"{name: b, protocol: [icmp, 47], action: drop, mode: observe}",
		"{name: c, ports: 53, action: drop}"))
	expect(t, "rules", throughGob(t, c).Firewall.Rules, []Rule{
		{Position: at(5), Name: "a", Protocols: []uint8{TCP}, Ports: []Range{{80, 90}, {443, 443}}, SourcePorts: []Range{{1, 9}},
			From: []netip.Prefix{netip.MustParsePrefix("198.18.0.0/24")}, To: []netip.Prefix{netip.MustParsePrefix("198.19.0.1/32")}, Interfaces: []string{"eth1"}},
		{Position: at(6), Name: "b", Protocols: []uint8{ICMP, 47, ICMPv6}, Drop: true, Observe: true},
		{Position: at(7), Name: "c", Protocols: []uint8{TCP, UDP}, Ports: []Range{{53, 53}}, Drop: true},
	})
}

func TestSourceLimitsReachTheirFields(t *testing.T) {
	c := mustParse(t, withItems("limits",
		"{name: a, new_connections: {rate: 100/s, burst: 5}, connections: 256, ban: 10m, ban_after: 3}",
		"{name: b, ports: 53, packets: 500/s, mode: observe}",
		"{name: c, protocol: icmp, packets: 5/m}"))
	expect(t, "limits", throughGob(t, c).Firewall.Limits, []SourceLimit{
		{Position: at(5), Name: "a", Protocols: []uint8{TCP}, Ports: []Range{{80, 80}, {443, 443}},
			NewConnections: Rate{100, time.Second, 5}, Connections: 256, Ban: 10 * time.Minute, BanAfter: 3, DefaultPorts: true},
		{Position: at(6), Name: "b", Protocols: []uint8{TCP, UDP}, Ports: []Range{{53, 53}}, Packets: Rate{500, time.Second, 500}, BanAfter: 20, Observe: true},
		{Position: at(7), Name: "c", Protocols: []uint8{ICMP, ICMPv6}, Packets: Rate{5, time.Minute, 5}, BanAfter: 20},
	})
	mustParse(t, unfiltered(withItems("limits", "{connections: 1, new_connections: 1/s, ban: 1m}")))
}

func TestAnObservingFirewallObservesAllThatDrops(t *testing.T) {
	c := mustParse(t, withItems("rules", "{ports: 1, action: drop, mode: enforce}")+
		"\n  mode: observe\n  limits: {connections: 1}\n  feeds: [a.txt, {source: b.txt, action: allow}]")
	f := c.Firewall
	expect(t, "observed", []bool{f.Observe, f.Rules[0].Observe, f.Limits[0].Observe, f.Feeds[0].Observe, f.Feeds[1].Observe},
		[]bool{true, true, true, true, false})
	expectProblems(t, c.Warnings, "5: only observed")
}

func TestUnnamedRulesKeepTheirNamesAndStayApart(t *testing.T) {
	const rule = "{protocol: tcp, ports: [443, 80], action: pass}"
	alone := mustParse(t, withItems("rules", rule)).Firewall.Rules[0].Name
	var moved []string
	for _, rule := range mustParse(t, withItems("rules", "{protocol: tcp, ports: [80, 443], from: 198.18.0.1, action: pass}", rule, rule)).Firewall.Rules {
		moved = append(moved, rule.Name)
	}
	if !strings.HasPrefix(alone, "pass tcp 80,443 #") || moved[0] == alone || !slices.Equal(moved[1:], []string{alone, alone + "-2"}) {
		t.Errorf("%q became %q", alone, moved)
	}
}

func TestBadFirewalls(t *testing.T) {
	expectRefusals(t, [][]string{
		{"firewall:\n  mode: observ\n  block: [host]\n  syn_cookies: yes", `2: did you mean "observe"`, "3: not an IP address", "4: unknown value"},
		{withItems("feeds", "ftp://a/b", "{name: ../x, source: a}", "{name: firewall.block, source: a}", "{name: x}", "é.txt"),
			"5: not an http or https URL", "6: not a feed's name", "7: own lists", `8: needs "source"`, `9: needs "name"`},
		{withItems("feeds", "a/x.txt", "b/x.csv", "{source: c, ca: d}", "{source: e, action: allow, mode: observe}", "{source: f, refresh: 0s}"),
			"6: already used at c.yaml:5", "7: only an https", "8: nothing to observe", "9: less than 1s"},
		{withItems("rules", "{ports: 1}", "{protocol: [tcp, icmp], ports: 1, action: pass}", "{protocol: 256, action: pass}", "{from: [], action: pass}"),
			`5: needs "action"`, "6: only tcp and udp have ports", "7: not tcp, udp", "8: at least one"},
		{withItems("rules", "{interfaces: eth2, action: drop}", "{from: '::1', to: 198.18.0.1, action: drop}", "{name: a, action: pass}", "{name: a, action: drop}"),
			"5: not one of the filtered", "6: no address family", "8: already used"},
		{withItems("limits", "{name: a}", "{packets: 1/s, ban: 1m}", "{ports: 22, new_connections: 1/s, ban: 1m}", "{ports: 22, connections: 1}"),
			`5: needs "packets"`, "6: never bans", `7: "ban" counts`, `8: "connections" counts`},
		{withItems("limits", "{protocol: udp, new_connections: 1/s}", "{protocol: [tcp, 47], packets: 1/s}", "{connections: 0}", "{connections: 1, ban: 1m, ban_after: 61}"),
			"5: only tcp has connections", "6: a limit of their own", "7: ambiguous", "8: from 1 to 60"},
		{"interfaces: eth0\nfirewall: {limits: {packets: 1/s}}", `2: needs "ports"`},
		{unfiltered(withItems("rules", "{action: pass}")), "4: only the kernel can enforce"},
		{unfiltered(withItems("limits", "{packets: 1/s}", "{ports: [22, 80], new_connections: 1/s}")), "5: limit packets", "6: limit port 22"},
		{withItems("rules", slices.Repeat([]string{"{action: pass}"}, capacity.Rules+1)...), "1029: at most 1024"},
		{withItems("limits", slices.Repeat([]string{"{connections: 1}"}, capacity.Limits+1)...), "69: at most 64"},
		{withItems("rules", slices.Concat([]string{"&r {action: pass, from: [" + strings.Repeat("198.18.0.1,", 4096) + "]}"}, slices.Repeat([]string{"*r"}, 16))...),
			"21: more than 65536"},
	})
}

func TestFirewallWarnings(t *testing.T) {
	const ssh, sites, rest = "{ports: 22, from: 198.18.0.0/24, action: pass}", "{ports: [80, 443], action: pass}", "{action: drop}"
	for _, c := range [][]string{
		{withItems("rules", ssh, sites, rest)},
		{withItems("rules", sites, rest), "6: drops SSH"},
		{withItems("rules", sites, rest) + "\n  mode: observe", "6: drops SSH"},
		{withItems("rules", sites, rest) + "\n  allow: 198.18.0.1"},
		{withItems("rules", "{action: drop, mode: observe}", sites)},
		{withItems("rules", "{action: drop, interfaces: eth0}")},
		{withItems("rules", "{action: drop, from: 0.0.0.0/0}")},
		{withItems("rules", "{action: drop, ports: 22}")},
		{withItems("rules", ssh, "{protocol: udp, ports: 443, action: pass}", "{ports: 80, action: pass}", rest), "2: c.yaml:8 drops every connection to :443"},
		{strings.Replace(withItems("rules", ssh, rest), "[':80', ':443']", "127.0.0.1:80", 1)},
		{withItems("rules", ssh, "{protocol: tcp, ports: 22, from: 198.18.0.7, action: drop}"), "6: the one at c.yaml:5 matches first"},
		{withItems("rules", ssh, "{ports: 22, from: [198.18.0.7, 198.18.1.7], action: drop}", "{ports: 22-23, from: 198.18.0.8, action: drop}")},
		{withItems("limits", "{ports: [22, 80], connections: 1, ban: 1m}"), "5: no effect on port 22"},
		{withItems("limits", "{protocol: udp, packets: 1/s}"), "5: only the listeners' port"},
		{withItems("feeds", "{source: 'http://lists.example/a', action: trust}"), "5: use https"},
	} {
		t.Run(c[0], func(t *testing.T) { expectProblems(t, mustParse(t, c[0]).Warnings, c[1:]...) })
	}
}

func TestWhatTheKernelWouldRefuseIsRefusedWithItsLine(t *testing.T) {
	const limit = "interfaces: [eth0]\nfirewall: {limits: [{ports: [%s], packets: %s}]}"
	items := func(format string, count int) (list string) {
		for i := range count {
			list += fmt.Sprintf(format, 2*i+1)
		}
		return list
	}
	mustParse(t, fmt.Sprintf(limit, items("%d,", capacity.LimitPorts), "5/3d"))
	mustParse(t, "interfaces: ["+items("eth%d,", maxInterfaces)+"]")
	for want, text := range map[string]string{
		"2: 1025 port ranges": fmt.Sprintf(limit, items("%d,", capacity.LimitPorts+1), "5/s"),
		"2: over 72 hours":    fmt.Sprintf(limit, "53", "5/73h"),
		"1: at most 256":      "interfaces: [" + items("eth%d,", maxInterfaces+1) + "]",
	} {
		_, err := Parse(Sources{Main: "main", Files: map[string][]byte{"main": []byte(text)}})
		expectProblems(t, problemsOf(t, err), want)
	}
}
