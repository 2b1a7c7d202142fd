package config

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/capacity"
)

// withBalancers puts the first on line 3.
func withBalancers(items ...string) string {
	return "interfaces: [eth0]\nbalancers:\n- " + strings.Join(items, "\n- ") + "\n"
}

const balanced = "{address: '198.19.0.1:80', servers: 198.18.0.11}"

var balancersExample = withBalancers(
	"{name: dns, address: '[2001:db8::53]:53', protocol: udp, forward: ipip, servers: ['2001:DB8::1', {address: '2001:db8::2', weight: 2}], health: {port: 8053, every: 1s, fails: 5}}",
	"{address: '[::ffff:198.19.0.1]:80', servers: '::ffff:198.18.0.11', health: /up}",
	"{address: '198.19.0.1:80', protocol: udp, servers: 198.18.0.11}")

func TestBalancersReachTheirFields(t *testing.T) {
	addr, addrPort := netip.MustParseAddr, netip.MustParseAddrPort
	expect(t, "balancers", throughGob(t, mustParse(t, balancersExample)).Balancers, []Balancer{{
		at(3), "dns", addrPort("[2001:db8::53]:53"), "udp", IPIP,
		[]BalancerServer{{at(3), "2001:DB8::1", addr("2001:db8::1"), 1}, {at(3), "2001:db8::2", addr("2001:db8::2"), 2}},
		&BalancerHealth{Health{"", "", time.Second, 2 * time.Second, 5, 2}, 8053},
	}, {
		at(4), "198.19.0.1:80/tcp", addrPort("198.19.0.1:80"), "tcp", DSR,
		[]BalancerServer{{at(4), "::ffff:198.18.0.11", addr("198.18.0.11"), 1}},
		&BalancerHealth{Health{"/up", "", 2 * time.Second, 2 * time.Second, 3, 2}, 80},
	}, {
		at(5), "198.19.0.1:80/udp", addrPort("198.19.0.1:80"), "udp", DSR,
		[]BalancerServer{{at(5), "198.18.0.11", addr("198.18.0.11"), 1}}, nil,
	}})
}

func TestBadBalancers(t *testing.T) {
	serving := func(servers string) string {
		return withBalancers("{address: '198.19.0.1:80', servers: " + servers + "}")
	}
	claiming := func(address string) string {
		return withBalancers("{address: '" + address + "', servers: 198.18.0.11}")
	}
	expectRefusals(t, [][]string{
		{"balancers: " + balanced, "1: only the kernel can forward"},
		{withBalancers("{}"), `3: needs "address" and "servers"`},
		{withBalancers(balanced, balanced), "4: already claimed by the balancer at c.yaml:3"},
		{withBalancers(balanced) + "listeners: {address: '198.19.0.1:80'}", "3: already claimed by the listener at c.yaml:4"},
		{withBalancers("{name: a, address: '198.19.0.1:80', servers: 198.18.0.11}") + "upstreams: {a: {servers: 'http://b'}}", "3: already used at c.yaml:4"},
		{claiming(":80"), "3: not one address with a port"},
		{claiming("198.19.0.1:0"), "3: not one address with a port"},
		{claiming("0.0.0.0:80"), "3: one that can be routed"},
		{claiming("[2001:db8::1%eth0]:80"), "3: has a zone"},
		{claiming("[2001:db8::1]:80"), "3: different families"},
		{serving("[]"), "3: at least one"},
		{serving("app.example"), "3: resolves no names"},
		{serving("'198.18.0.11:80'"), "3: has a port"},
		{serving("127.0.0.1"), "3: loopback"},
		{serving("198.19.0.1"), "3: the balancer's own address"},
		{serving("[198.18.0.11, '::ffff:198.18.0.11']"), "3: already used"},
		{serving("{address: 198.18.0.11, weight: 0}"), "3: from 1 to 1000"},
		{serving("198.18.0.11, forward: nat"), "3: unknown value"},
		{serving("198.18.0.11, protocol: icmp"), "3: unknown value"},
		{serving("198.18.0.11, health: {port: 0}"), "3: the port"},
	})
}

func TestBalancersAreBoundedByTheKernelsTables(t *testing.T) {
	many := func(balancers, serversEach int) string {
		var servers, items []string
		for i := range serversEach {
			servers = append(servers, fmt.Sprintf("198.18.%d.%d", i/200, 1+i%200))
		}
		for i := range balancers {
			items = append(items, fmt.Sprintf("{address: '198.19.0.1:%d', servers: [%s]}", 1+i, strings.Join(servers, ", ")))
		}
		return withBalancers(items...)
	}
	mustParse(t, many(capacity.Balancers, capacity.Servers/capacity.Balancers))
	expectRefusals(t, [][]string{
		{many(capacity.Balancers+1, 1), "67: at most 64"},
		{many(1, capacity.Servers+1), "3: at most 1024"},
	})
}

func TestABalancerThatTheRulesCloseIsAWarning(t *testing.T) {
	c := mustParse(t, withBalancers(balanced, "{address: '198.19.0.1:80', protocol: udp, servers: 198.18.0.11}")+
		"firewall: {rules: [{protocol: tcp, action: pass}, {action: drop}]}\n"+web)
	expectProblems(t, c.Warnings, "4: passes udp to this port")
}
