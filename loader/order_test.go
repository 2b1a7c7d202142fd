package loader

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/loader/internal/liststest"
	"github.com/cutwater/cutwater/loader/lists"
)

// probe is a packet as the model sees it.
type probe struct {
	from, to         netip.Addr
	kind             string // syn, ack, udp, ping, pong or gre
	sourcePort, port uint16
	later            bool // a later fragment, whose bytes only look like a header
}

func (p probe) payload() payload {
	switch p.kind {
	case "syn":
		return payload{layers.IPProtocolTCP, serialize(&layers.TCP{SrcPort: layers.TCPPort(p.sourcePort), DstPort: layers.TCPPort(p.port), SYN: true})}
	case "ack":
		return ack(p.sourcePort, p.port)
	case "udp":
		return udp(p.sourcePort, p.port)
	case "gre":
		return payload{layers.IPProtocolGRE, make([]byte, 8)}
	}
	if p.from.Is4() {
		return payload{layers.IPProtocolICMPv4, []byte{0: map[string]byte{"ping": 8, "pong": 0}[p.kind], 7: 0}}
	}
	return icmp6(map[string]byte{"ping": 128, "pong": 129}[p.kind])
}

func (p probe) frame() []byte {
	built := packet{from: p.from, to: p.to, payload: p.payload()}
	if p.later && p.from.Is4() {
		built.fragment = 1
	} else if p.later {
		built.payload = built.fragment6(1, false)
	}
	return built.frame()
}

func (p probe) fits(rule Rule) bool {
	hasPorts := p.kind == "syn" || p.kind == "ack" || p.kind == "udp"
	portFits := func(ranges []PortRange, port uint16) bool {
		return len(ranges) == 0 || hasPorts && slices.ContainsFunc(ranges, func(r PortRange) bool {
			return p.later && !rule.Drop || !p.later && r.First <= port && port <= r.Last
		})
	}
	addressFits := func(prefixes []netip.Prefix, address netip.Addr) bool {
		return len(prefixes) == 0 || liststest.Match([][]netip.Prefix{prefixes}, address) != 0
	}
	return (len(rule.Protocols) == 0 || slices.Contains(rule.Protocols, uint8(p.payload().protocol))) &&
		portFits(rule.Ports, p.port) && portFits(rule.SourcePorts, p.sourcePort) &&
		addressFits(rule.From, p.from) && addressFits(rule.To, p.to)
}

// model is the order of the pipeline, written naively. Its limits never refill.
type model struct {
	Policy
	prefixes [][]netip.Prefix
	banned   []netip.Addr
	spent    map[string]int
	observed map[string]uint64
	hits     map[subject]uint64
}

// refuses reports whether a match is enforced, and counts it if not.
func (m *model) refuses(reason string, by subject, observe bool) bool {
	if observe {
		m.observed[reason]++
		m.hits[by]++
	}
	return !observe
}

func (m *model) holding(role Role, source netip.Addr) (held []List) {
	for i, list := range m.ListRoles {
		if list.Role == role && lists.Set(liststest.Match(m.prefixes, source)).Has(i) {
			held = append(held, list)
		}
	}
	return held
}

func (m *model) judge(p probe) (reason string, decider subject) {
	if allowing := m.holding(Allow, p.from); len(allowing) > 0 {
		return "allow", subject{"list", allowing[0].Name}
	}
	exempting, blocking := m.holding(Exempt, p.from), m.holding(Block, p.from)
	if len(exempting) > 0 {
		decider = subject{"list", exempting[0].Name}
	} else {
		if slices.Contains(m.banned, p.from) && m.refuses("ban", subject{}, m.ObserveBans) {
			return "ban", subject{}
		}
		blocking = append(blocking, m.holding(BlockFeed, p.from)...)
	}
	for _, list := range blocking {
		if by := (subject{"list", list.Name}); m.refuses("list", by, list.Observe) {
			return "list", by
		}
	}
	if p.kind == "pong" || p.kind == "ping" && p.later {
		return "icmp", decider
	}
	for _, rule := range m.Rules {
		if by := (subject{"rule", rule.Name}); p.fits(rule) && !rule.Drop {
			decider = by
			break
		} else if p.fits(rule) && m.refuses("rule", by, rule.Observe) {
			return "rule", by
		}
	}
	if len(exempting) > 0 {
		return "trusted", decider
	}
	return m.limit(p, decider)
}

func (m *model) limit(p probe, decider subject) (string, subject) {
	source, _ := p.from.Prefix(min(64, p.from.BitLen()))
	var charges []string
	for _, limit := range m.Limits {
		if !p.fits(Rule{Protocols: limit.Protocols, Ports: limit.Ports, Drop: true}) {
			continue
		}
		reason, accounts := "", []string{fmt.Sprint(limit.Name, source, "packets")}
		if limit.Packets.Count > 0 && m.spent[accounts[0]] >= limit.Packets.Count {
			reason = "packet_rate"
		}
		if p.kind == "syn" && !p.later {
			accounts = append(accounts, fmt.Sprint(limit.Name, source, "connections"))
			if limit.NewConnections.Count > 0 && m.spent[accounts[1]] >= limit.NewConnections.Count {
				reason = "connection_rate"
			}
		}
		if by := (subject{"limit", limit.Name}); reason == "" {
			charges = append(charges, accounts...)
		} else if m.refuses(reason, by, limit.Observe) {
			return reason, by
		}
	}
	for _, account := range charges {
		m.spent[account]++
	}
	return "default", decider
}

func parseAll[T any](parse func(string) T, texts ...string) (all []T) {
	for _, text := range texts {
		all = append(all, parse(text))
	}
	return all
}

// The values are few, so that they meet often, and lie on one another's edges.
var (
	somePorts    = []uint16{0, 21, 22, 23, 443, 65535}
	someIPv4     = parseAll(netip.MustParseAddr, "198.18.0.255", "198.18.1.0", "198.18.1.1", "255.255.255.255")
	someIPv6     = parseAll(netip.MustParseAddr, "2001:db8::1", "2001:db8::ffff:ffff:ffff:ffff", "2001:db8:0:1::", "2001:db8:8000::")
	somePrefixes = parseAll(netip.MustParsePrefix, "0.0.0.0/0", "198.18.0.0/24", "198.18.0.0/23", "198.18.1.0/32", "::ffff:198.18.1.0/120",
		"240.0.0.0/4", "::/0", "2001:db8::/33", "2001:db8::/64", "2001:db8::/65", "2001:db8::1/128", "2001:db8:0:1::/64")
)

func drawModel(t *rapid.T) *model {
	prefixes := rapid.SliceOfN(rapid.SampledFrom(somePrefixes), 0, 2)
	protocols := rapid.SliceOfN(rapid.SampledFrom([]uint8{6, 17, 1, 58, 47}), 0, 2)
	ports := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) PortRange {
		a, b := rapid.SampledFrom(somePorts).Draw(t, "end"), rapid.SampledFrom(somePorts).Draw(t, "end")
		return PortRange{min(a, b), max(a, b)}
	}), 0, 2)
	flag := func(label string) bool { return rapid.Bool().Draw(t, label) }
	rate := func() Rate { return Rate{Count: rapid.IntRange(0, 3).Draw(t, "count"), Period: 24 * time.Hour} }

	m := &model{spent: map[string]int{}, observed: map[string]uint64{}, hits: map[subject]uint64{}}
	m.ObserveBans, m.banned = flag("observe bans"), []netip.Addr{someIPv4[1], someIPv6[2]}
	for i := range rapid.IntRange(0, 4).Draw(t, "lists") {
		role := rapid.SampledFrom([]Role{Block, BlockFeed, Exempt, Allow}).Draw(t, "role")
		m.ListRoles = append(m.ListRoles, List{fmt.Sprint(i), role, flag("observe")})
		m.prefixes = append(m.prefixes, prefixes.Draw(t, "list"))
	}
	for i := range rapid.IntRange(0, 8).Draw(t, "rules") {
		rule := Rule{Name: fmt.Sprint(i), Drop: flag("drop"), Observe: flag("observe")}
		if flag("by service") {
			rule.Protocols, rule.Ports = protocols.Draw(t, "protocols"), ports.Draw(t, "ports")
		}
		if flag("by source") {
			rule.From = prefixes.Draw(t, "from")
		}
		if flag("by the rest") {
			rule.To, rule.SourcePorts = prefixes.Draw(t, "to"), ports.Draw(t, "source ports")
		}
		// Rules that nothing fits spread the others over several words.
		filler := Rule{Name: "filler", Protocols: []uint8{200}}
		m.Rules = append(append(m.Rules, slices.Repeat([]Rule{filler}, rapid.IntRange(0, 70).Draw(t, "gap"))...), rule)
	}
	for i := range rapid.IntRange(0, 3).Draw(t, "limits") {
		m.Limits = append(m.Limits, Limit{fmt.Sprint(i), protocols.Draw(t, "protocols"), ports.Draw(t, "ports"), rate(), rate(), flag("observe")})
	}
	return m
}

func drawProbe(t *rapid.T) probe {
	addresses := rapid.SampledFrom(rapid.SampledFrom([][]netip.Addr{someIPv4, someIPv6}).Draw(t, "family"))
	return probe{
		from: addresses.Draw(t, "from"), to: addresses.Draw(t, "to"),
		kind:       rapid.SampledFrom([]string{"syn", "udp", "ack", "ping", "pong", "gre"}).Draw(t, "kind"),
		sourcePort: rapid.SampledFrom(somePorts).Draw(t, "source port"), port: rapid.SampledFrom(somePorts).Draw(t, "port"),
		later: rapid.IntRange(0, 3).Draw(t, "fragment") == 3,
	}
}

func TestTheProgramJudgesAndCountsAsANaiveModelDoes(t *testing.T) {
	r, round := newRig(t), 0
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t)
		round++
		for i := range m.Limits {
			m.Limits[i].Name += fmt.Sprint("/", round) // so that no debt carries over
		}
		var err error
		m.Lists, err = lists.Compile(m.prefixes...)
		must.Succeed(t, err)
		must.Succeed(t, r.apply(m.Policy))
		must.Succeed(t, r.SetBans(hostBans(m.banned...)))
		before := r.stats(t)
		for range 40 {
			p := drawProbe(t)
			want, decider := m.judge(p)
			m.hits[decider]++
			if got := r.judge(t, p.frame()); got != want {
				t.Fatalf("%+v: reason %q, want %q", p, got, want)
			}
		}
		after := r.stats(t)
		for i, hit := range after.Hits {
			if got, want := hit.Packets-before.Hits[i].Packets, m.hits[subject{hit.Kind, hit.Name}]; got != want {
				t.Fatalf("%s %s has %d hits, want %d", hit.Kind, hit.Name, got, want)
			}
		}
		for reason := range maps.Values(dropNames) {
			if got := after.Observed[reason] - before.Observed[reason]; got != m.observed[reason] {
				t.Fatalf("observed %d as %s, want %d", got, reason, m.observed[reason])
			}
		}
	})
}
