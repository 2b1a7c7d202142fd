package e2e_test

import (
	"testing"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

const (
	newButNotSYN  = "tcp flags & (fin|syn|rst|ack) != syn ct state new drop"
	iptablesRule  = " -A INPUT -p tcp ! --syn -m conntrack --ctstate NEW -j DROP"
	filterOnInput = "filter hook input"
)

func TestAFloodIsLeftToTheKernelWhereXDPWouldShutClientsOut(t *testing.T) {
	for name, row := range map[string]struct {
		family             family
		atServer, atClient string
		cause, body        string
	}{
		"plain veth":       {ipv4, "", "ethtool -K lab0 gro off", "veth lab0", "hello"},
		"nftables":         {ipv4, nft(filterOnInput, newButNotSYN), "", "inet guard first", "hello"},
		"iptables-nft":     {ipv6, "ip6tables-nft" + iptablesRule, "", "ip6 filter INPUT", "hello"},
		"iptables-legacy":  {ipv4, "iptables-legacy" + iptablesRule, "", "iptables-legacy", "hello"},
		"ip6tables-legacy": {ipv6, "ip6tables-legacy" + iptablesRule, "", "ip6tables-legacy", "hello"},
		"redirect":         {ipv6, nft("nat hook prerouting", "tcp dport 80 redirect to 81"), "", "NAT is on", "elsewhere"},
		"DNAT":             {ipv4, "iptables-nft -t nat -A PREROUTING -p tcp --dport 80 -j DNAT --to 198.18.0.1:81", "", "NAT is on", "elsewhere"},
		"masquerade":       {ipv4, nft("nat hook postrouting", "oifname docker0 masquerade"), "", "NAT is on", "hello"},
		"DNAT of another":  {ipv6, "ip6tables-nft -t nat -A PREROUTING -p tcp --dport 8080 -j REDIRECT --to 81", "", "NAT is on", "hello"},
		"advmss":           {ipv4, "ip route add default via 198.18.0.2 advmss 1300", "", "MSS of 1300", "hello"},
		"route's MTU":      {ipv6, "ip route add default via 2001:db8:0:2::2 mtu 1400", "", "MSS of 1340", "hello"},
		"sysctl":           {ipv4, "echo 0 >/proc/sys/net/ipv4/tcp_sack", "", "tcp_sack", "hello"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Program(t, "iptables-nft")
			s := newSiege(t, row.family)
			s.start(t)
			s.server.Script("%s", row.atServer)
			s.client.Script("%s", row.atClient)
			s.flood(t)
			s.wantServed(t, row.body)
			s.awaitWarning(t, row.cause)
			if answered := s.appliance.Stats().Packets.Answered; answered != 0 {
				t.Errorf("XDP answered %d SYNs", answered)
			}
		})
	}
}

func TestCookiesFollowRulesThatChangeDuringAFlood(t *testing.T) {
	eachSiege(t, func(t *testing.T, s *siege) {
		rig.Program(t, "iptables-legacy")
		s.server.Script("ip route add default via %s mtu 1500", s.family.client)
		s.server.Script("%s", nft(filterOnInput, "policy drop; ct state established accept; meta l4proto ipv6-icmp accept; tcp dport { 80, 81 } accept"))
		s.start(t)
		s.flood(t)
		s.awaitAnswers(t)
		s.wantServed(t, "hello")

		s.server.Script("nft 'insert rule inet guard first %s'", newButNotSYN)
		s.awaitWarning(t, "rule 1 of")
		s.wantServed(t, "hello")

		s.server.Script("nft flush ruleset")
		s.awaitAnswers(t)
		s.server.Script("iptables-legacy%[1]s; ip6tables-legacy%[1]s", iptablesRule)
		s.awaitWarning(t, "legacy")
		s.wantServed(t, "hello")
	})
}

func TestAFloodOpensNoWayPastAFilterOfSYNs(t *testing.T) {
	for name, script := range map[string]string{
		"nftables": nft(filterOnInput, "ip saddr 198.18.0.3 tcp flags syn drop"),
		"tc": `ip link add sink type veth; tc qdisc add dev lab0 ingress
			tc filter add dev lab0 ingress protocol ip u32 match ip src 198.18.0.3 match u8 2 0xff at 33 action mirred egress redirect dev sink`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSiege(t, ipv4)
			s.server.Script("%s", script)
			s.start(t)
			s.flood(t)
			if err := s.onFloodedCPU(func() error { return s.bystander.Knock(s.port(80), moment) }); !rig.IsTimeout(err) {
				t.Errorf("the filtered source got %v", err)
			}
			s.wantServed(t, "hello")
			s.awaitWarning(t, name)
		})
	}
}

// sideWay has the ends of a second way between the hosts, and the family's name for ip and for nft.
var sideWay = map[family]struct{ server, client, flag, table string }{
	ipv4: {"198.19.255.1", "198.19.255.2", "-4", "ip"},
	ipv6: {"2001:db8:1::1", "2001:db8:1::2", "-6", "ip6"},
}

// sendACKsAside leaves only the client's SYNs on the filtered interface.
func (s *siege) sendACKsAside() {
	side := sideWay[s.family]
	s.client.Script("ip route add %s via %s table 7; ip %s rule add fwmark 7 table 7; %s", s.family.server, side.server, side.flag,
		nft("route hook output", "tcp flags & syn == 0 meta mark set 7"))
}

func (s *siege) sendRepliesAside() {
	s.server.Script("ip route add %s via %s", s.family.client, sideWay[s.family].client)
}

func TestAClientIsServedInAFloodByOddPaths(t *testing.T) {
	for name, arrange := range map[string]func(*testing.T, *siege){
		"the ACK comes in unfiltered": func(t *testing.T, s *siege) {
			s.addSideCable(t)
			s.sendACKsAside()
		},
		"the ACK comes through a tunnel": func(t *testing.T, s *siege) {
			s.addSideTunnel(t)
			s.sendACKsAside()
		},
		"answers must leave by another interface": func(t *testing.T, s *siege) {
			s.addSideCable(t)
			s.sendRepliesAside()
			s.client.Script("%s", nft(filterOnInput, "iifname lab0 tcp sport 80 drop"))
		},
		"the SYN comes twice, and the client takes the answer from XDP": func(t *testing.T, s *siege) {
			s.addSideCable(t)
			s.sendRepliesAside()
			s.client.Script(`nft 'table %s twice { chain out { type filter hook postrouting priority 0; tcp flags syn dup to %s; }; }'; %s`,
				sideWay[s.family].table, s.family.server, nft(filterOnInput, "iifname side tcp flags & syn == syn drop"))
			// With no way to the forged sources, the kernel has room for a half-open connection.
			s.server.Script("ip route del 198.19.0.0/16; ip route del 2001:db8:f::/64")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachSiege(t, func(t *testing.T, s *siege) {
				s.start(t)
				arrange(t, s)
				s.flood(t)
				s.awaitAnswers(t)
				s.wantServed(t, "hello")
			})
		})
	}
}
