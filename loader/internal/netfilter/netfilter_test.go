package netfilter

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

var web = []Ports{{80, 80}, {443, 443}}

func hostAfter(t *testing.T, script string) *netlab.Host {
	t.Helper()
	testhost.RequireProgram(t, "nft")
	testhost.RequireProgram(t, "iptables-nft")
	host := testhost.NewHost(t)
	if output, err := host.Command(t.Context(), "sh", "-ec", "PATH=$PATH:/usr/sbin\n"+script).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return host
}

func chain(family, hook, rules string, others ...string) string {
	kind := "filter"
	if strings.Contains(rules, "nat") || strings.Contains(rules, "redirect") || strings.Contains(rules, "masquerade") {
		kind = "nat"
	}
	return fmt.Sprintf("nft 'table %s t { %s\nchain c { type %s hook %s priority 0; %s; }; }'", family, strings.Join(others, "\n"), kind, hook, rules)
}

func input(rules string, others ...string) string { return chain("inet", "input", rules, others...) }

const docker = `iptables-nft-restore <<END
*filter
:FORWARD DROP
COMMIT
*nat
:DOCKER -
-A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
-A OUTPUT ! -d 127.0.0.0/8 -m addrtype --dst-type LOCAL -j DOCKER
-A POSTROUTING -s 198.19.0.0/16 ! -o docker0 -j MASQUERADE
-A DOCKER -i docker0 -j RETURN
-A DOCKER ! -i docker0 -p tcp -m tcp --dport 8080 -j DNAT --to-destination 198.19.0.2:80
COMMIT
END`

func TestOnlyRulesThatSurelyAcceptAHandshakeAreHarmless(t *testing.T) {
	const iptables = "iptables-nft -A INPUT "
	for harmless, scripts := range map[bool][]string{
		true: {
			"true",
			input("policy accept"),
			input("counter; log; tcp dport 80 limit rate 1/second log"),
			input("policy drop; ct state established,related accept; iif lo accept; ip protocol icmp drop; tcp dport { 22, 80, 443 } accept"),
			input("policy drop; tcp dport { 22, 70-90, 400-500 } accept"),
			input("policy drop; tcp dport 80-443 accept; ct state invalid drop"),
			input("policy drop; jump web", "chain web { ip saddr 198.18.0.9 accept; tcp dport <= 443 accept; }"),
			input("goto other; drop", "chain other { counter; }"),
			input("jump other", "chain other { return; drop; }"),
			input("tcp dport { 22, 8000-9000 } ip saddr @banned reject", "set banned { type ipv4_addr; }"),
			input("udp dport 80 drop; tcp dport != { 80, 443 } drop; tcp dport != 80-443 drop; ip6 nexthdr udp drop"),
			chain("inet", "forward", "policy drop"),
			chain("ip", "output", "udp dport 53 drop"),
			chain("arp", "input", "policy drop"),
			iptables + "-p tcp -m multiport --dports 22,8000:9000 -j DROP",
			iptables + "-p tcp -m multiport --dports 70:90,443 -m comment --comment web -j ACCEPT; iptables-nft -P INPUT DROP",
			iptables + "-p tcp --dport 22 ! --syn -j DROP;" + iptables + "-j LOG",
		},
		false: {
			input("policy drop"),
			input("tcp flags & (fin|syn|rst|ack) != syn ct state new drop"),
			input("ct state invalid drop"),
			input("ip saddr 198.18.0.9 tcp flags syn drop"),
			input("meta nfproto ipv6 drop"),
			input("policy drop; tcp dport 80 accept"),
			input("policy drop; tcp dport { 22, 70-79, 81-500 } accept"),
			input("policy drop; ip protocol tcp accept"),
			input("policy drop; tcp dport { 80, 443 } ct state new accept"),
			input("policy drop; tcp dport { 80, 443 } limit rate 10/second accept"),
			input("policy drop; tcp sport { 80, 443 } accept"),
			input("policy drop; tcp dport @open accept", "set open { type inet_service; flags timeout; elements = { 80 timeout 1h, 443 }; }"),
			input("policy drop; goto other; accept", "chain other { counter; }"),
			input("policy drop; ip saddr 198.18.0.9 return; accept"),
			input("jump other; drop", "chain other { ip saddr 198.18.0.9 accept; }"),
			input("jump other", "chain other { ip saddr 198.18.0.9 return; drop; }"),
			input("tcp dport vmap { 22 : accept, * : drop }"),
			input("tcp dport . ip saddr { 80 . 198.18.0.9 } drop"),
			input("tcp dport & 1 == 1 drop"),
			input("tcp flags syn ct mark set 1"),
			input("tcp flags syn meta mark set 1"),
			input("tcp flags syn add @seen { ip saddr }", "set seen { type ipv4_addr; flags dynamic; }"),
			chain("ip", "prerouting", "tcp dport 8080 redirect to 80"),
			chain("ip", "postrouting", "masquerade"),
			chain("ip6", "prerouting", "dnat to 2001:db8::9"),
			chain("inet", "output", "policy drop; ct state established accept"),
			chain("inet", "postrouting", "tcp flags syn tcp option maxseg size set 1300"),
			chain("netdev", "ingress device lo", "ip saddr 198.18.0.9 drop"),
			chain("bridge", "input", "tcp dport 80 drop"),
			docker,
			iptables + "-p tcp ! --syn -m conntrack --ctstate NEW -j DROP",
			iptables + "-p tcp -m multiport --dports 22,400:500 -j DROP",
			iptables + "-p tcp -m multiport ! --dports 22,80 -j DROP",
			iptables + "-p tcp -m multiport --sports 22 -j DROP",
			iptables + "-p tcp --dport 80:443 --syn -j ACCEPT; iptables-nft -P INPUT DROP",
			"iptables-nft -t mangle -A OUTPUT -p tcp --tcp-flags SYN,RST SYN -j TCPMSS --set-mss 1300",
		},
	} {
		for _, script := range scripts {
			err := hostAfter(t, script).Do(func() error { return CheckRules(web) })
			if harmless && err != nil || !harmless && !strings.Contains(fmt.Sprint(err), "may drop") {
				t.Errorf("%s\nharmless: %t, but the check gave %v", script, harmless, err)
			}
		}
	}
}

func TestManyPortsAreTakenAsUnknown(t *testing.T) {
	host := hostAfter(t, input("tcp dport 9000 drop"))
	for _, ports := range []Ports{{8990, 9000}, {1, 65535}} {
		if host.Do(func() error { return CheckRules([]Ports{ports}) }) == nil {
			t.Errorf("%v passed", ports)
		}
	}
}

func TestLegacyTablesAreInTheWay(t *testing.T) {
	for script, harmless := range map[string]bool{"true": true, "iptables-legacy -A INPUT -j DROP": false, "ip6tables-legacy -t nat -L": false} {
		if err := hostAfter(t, script).Do(CheckLegacy); (err == nil) != harmless {
			t.Errorf("%s: %v", script, err)
		}
	}
}

func TestAttributesReadWhatWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "values")
		var written attributes
		for kind, value := range values {
			written = append(written, nl.NewRtAttr(kind|unix.NLA_F_NESTED, value).Serialize()...)
		}
		for kind, value := range values {
			if got := written.get(uint16(kind)); string(got) != string(value) {
				t.Fatalf("attribute %d is %x", kind, got)
			}
		}
	})
}

func FuzzRule(f *testing.F) {
	for _, name := range []string{"meta", "payload", "cmp", "range", "match", "immediate", "nat"} {
		expression := nl.NewRtAttr(unix.NFTA_LIST_ELEM, nil)
		expression.AddChild(textAttribute(unix.NFTA_EXPR_NAME, name))
		expression.AddRtAttr(unix.NFTA_EXPR_DATA, nil).AddRtAttr(1, nl.BEUint32Attr(1))
		f.Add(expression.Serialize())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		w := walk{packet: packet{port: 80}}
		if strings.Contains(string(data), "__set") {
			return // it would ask the kernel
		}
		applies, _ := w.read(object{}, data)
		for _, result := range []truth{applies, w.matchTCP(data), w.matchMultiport(data)} {
			if result < no || result > yes {
				t.Errorf("got %d", result)
			}
		}
	})
}
