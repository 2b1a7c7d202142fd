package loader

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket/layers"
	"github.com/vishvananda/netlink"

	"github.com/cutwater/cutwater/internal/capacity"
	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/loader/internal/liststest"
	"github.com/cutwater/cutwater/loader/lists"
)

var denyTheRest = Rule{Name: "rest", Drop: true}

func only(port uint16) []PortRange { return []PortRange{{port, port}} }

// run is judge without the counters, for any goroutine.
func run(program *ebpf.Program, frame []byte) (passed bool, err error) {
	verdict, err := program.Run(&ebpf.RunOptions{Data: frame})
	return verdict == xdpPass, err
}

// largePolicy blocks prefixes in 240.0.0.0/4. Rule i drops port 1000+i for 63 sources, ruleSource(i, 0) first.
func largePolicy(t tester, prefixes, rules int) Policy {
	table, err := lists.Compile(liststest.Scatter(1, prefixes, netip.MustParsePrefix("240.0.0.0/4"), 4))
	must.Succeed(t, err)
	policy := Policy{Lists: table, ListRoles: []List{{Name: "feed", Role: BlockFeed}}}
	for i := range rules {
		rule := Rule{Name: fmt.Sprint(i), Ports: only(uint16(1000 + i)), Drop: true}
		for j := range capacity.RuleEntries/capacity.Rules - 1 {
			rule.From = append(rule.From, netip.PrefixFrom(ruleSource(i, j), 32))
		}
		policy.Rules = append(policy.Rules, rule)
	}
	return policy
}

func ruleSource(rule, entry int) netip.Addr {
	n := 2 * (64*rule + entry)
	return netip.AddrFrom4([4]byte{198, byte(18 + n>>16), byte(n >> 8), byte(n)})
}

func TestTheLargestPolicyWorksInAProgramOfTheSameSize(t *testing.T) {
	r := newRig(t)
	size := func(policy Policy) int {
		must.Succeed(t, r.apply(policy))
		info, err := r.current.program.Info()
		must.Succeed(t, err)
		size, err := info.TranslatedSize()
		must.Succeed(t, err)
		return size
	}
	if small, large := size(largePolicy(t, 1, 1)), size(largePolicy(t, 50_000, capacity.Rules)); small != large {
		t.Errorf("the program grew from %d to %d bytes", small, large)
	}
	for _, rule := range []int{0, 63, 64, 700, capacity.Rules - 1} {
		r.expect(t, "a rule's source", synFrom(ruleSource(rule, 62), uint16(1000+rule)), "rule")
		r.expect(t, "its neighbour", synFrom(ruleSource(rule, 62).Next(), uint16(1000+rule)), "default")
		r.expect(t, "another rule's port", synFrom(ruleSource(rule, 62), uint16(1001+rule)), "default")
	}
}

func TestAPolicyBeyondTheBoundsIsRefused(t *testing.T) {
	r := newRig(t)
	for message, policy := range map[string]Policy{
		"1025 rules":            {Rules: make([]Rule, capacity.Rules+1)},
		"65 limits":             {Limits: make([]Limit, capacity.Limits+1)},
		"move long lists":       {Rules: []Rule{{Ports: make([]PortRange, capacity.RuleEntries+1)}}},
		"ends before it starts": {Rules: []Rule{{Ports: []PortRange{{2, 1}}}}},
		"invalid prefix":        {Rules: []Rule{{To: []netip.Prefix{{}}}}},
		"no role":               {ListRoles: []List{{}}},
		"to refill":             {Limits: []Limit{{Packets: Rate{1, time.Hour, 100}}}},
	} {
		expectError(t, r.apply(policy), message)
	}
}

func TestAnEmptyPolicyTakesUnder16MiB(t *testing.T) {
	r := newRig(t)
	var total uint64
	for _, m := range r.stats(t).Maps {
		if m.Name != xdpMapBans && m.Name != xdpMapBanRanges { // older kernels report these as if full
			total += m.Bytes
		}
	}
	const banBuckets = 4 << 20
	if total == 0 || total+banBuckets > 16<<20 || r.mapStats(t, xdpMapSketch).Capacity != 1 {
		t.Errorf("the maps take %d bytes: %+v", total, r.stats(t).Maps)
	}
}

func TestICMPAnswersAndHiddenProtocolsUnderDefaultDeny(t *testing.T) {
	r := newPipeline(t)
	must.Succeed(t, r.apply(Policy{Rules: []Rule{{Protocols: []uint8{17}, Ports: only(53)}, denyTheRest}}))
	for kind, want := range map[byte]string{0: "icmp", 3: "icmp", 11: "icmp", 12: "icmp", 5: "rule", 8: "rule", 129: "rule"} {
		message := payload{layers.IPProtocolICMPv4, []byte{0: kind, 7: 0}}
		r.expect(t, fmt.Sprint("ICMP ", kind), packet{from: innocent4, payload: message}.frame(), want)
		r.expect(t, fmt.Sprint("banned ICMP ", kind), packet{from: banned4, payload: message}.frame(), "ban")
	}
	for kind, want := range map[byte]string{1: "icmp", 2: "icmp", 4: "icmp", 129: "icmp", 0: "rule", 128: "rule"} {
		r.expect(t, fmt.Sprint("ICMPv6 ", kind), packet{from: innocent6, payload: icmp6(kind)}.frame(), want)
	}
	hidden := udp(1, 2).behind(destinations).fragment6(1, false)
	r.expect(t, "a later fragment that hides its protocol", packet{from: innocent6, payload: hidden}.frame(), "default")
	for _, source := range []netip.Addr{innocent4, innocent6} {
		for port, want := range map[uint16]string{53: "default", 54: "rule"} {
			for name, p := range wrappings(source, udp(1, port)) {
				r.expect(t, name, p.frame(), want)
			}
		}
	}
}

func TestAnAllowedFragmentedDatagramArrivesUnderDefaultDeny(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		w := newFlow(t, s.network, f)
		table, err := lists.Compile([]netip.Prefix{netip.PrefixFrom(f.client, f.client.BitLen())})
		must.Succeed(t, err)
		port := netip.MustParseAddrPort(w.server.LocalAddr().String()).Port()
		must.Succeed(t, s.apply(Policy{Lists: table, ListRoles: []List{{Role: Block}}, Rules: []Rule{{Ports: only(port)}, denyTheRest}}))
		send(t, w.client, w.server.LocalAddr(), make([]byte, 4000))
		w.expectArrival(t, w.bystander, 4000)
		must.Eventually(t, "all three blocked fragments drop", func() bool { return s.stats(t).Drops["list"] == 3 })
	})
}

func TestRepliesPassUnderRulesAndLimitsAndCountAgainstNeither(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		for _, policy := range []Policy{
			{Rules: []Rule{{Name: "observed", Drop: true, Observe: true}, denyTheRest}},
			{Limits: []Limit{{Protocols: []uint8{6}, Packets: Rate{Count: 1, Period: time.Hour}}}},
		} {
			must.Succeed(t, s.apply(policy))
			before := s.stats(t).passes["reply"]
			ours, theirs := connect(t, s.network.Server, s.network.Client, f.client)
			_, err := theirs.Write([]byte("reply"))
			must.Succeed(t, err)
			receive(t, ours, []byte("reply"))
			stats := s.stats(t)
			if stats.passes["reply"] == before || slices.ContainsFunc(stats.Hits, func(hit Hit) bool { return hit.Packets > 0 }) {
				t.Errorf("passed %v, with the hits %v", stats.passes, stats.Hits)
			}
		}
	})
}

func TestARuleFollowsItsInterfaceToANewIndex(t *testing.T) {
	s := newSite(t)
	client := []netip.Prefix{netip.PrefixFrom(ipv4.client, 32)}
	must.Succeed(t, s.apply(Policy{Rules: []Rule{
		{Name: "elsewhere", Interfaces: []string{"lo", "absent"}, Drop: true},
		{Name: "here", Interfaces: []string{testhost.NIC}, From: client, Drop: true},
	}}))
	newFlow(t, s.network, ipv4).expectFiltered(t)

	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		if err := s.host.Do(func() error { return s.Watch(ctx, func(Attachment, error) {}) }); err != nil {
			t.Error(err)
		}
	})
	s.network.Unplug(t)
	s.network.Connect(t, 1500)
	must.Eventually(t, "it is attached again", func() bool { return !s.Attachments()[0].Gone })
	newFlow(t, s.network, ipv4).expectFiltered(t)
}

func TestABondsMemberFitsTheRulesOfBoth(t *testing.T) {
	named := compileMatcher([]Rule{{Interfaces: []string{"bond0"}}, {Interfaces: []string{"left"}}, {}}, nil).interfaces
	indexed := named.byIndex([]netlink.Link{
		&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1, Name: "left", MasterIndex: 2, Slave: &netlink.BondSlave{}}},
		&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 2, Name: "bond0"}},
		&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 3, Name: "other"}},
	})
	if len(indexed) != 3 || indexed[0].Words[0] != 0b100 || indexed[1].Words[0] != 0b111 || indexed[2].Words[0] != 0b101 {
		t.Errorf("the interfaces fit %v", indexed)
	}
}

func TestNoPacketIsMisjudgedWhileListsAreSwapped(t *testing.T) {
	s := newSite(t)
	w := newFlow(t, s.network, ipv4)
	blocked, others := []netip.Prefix{netip.PrefixFrom(ipv4.client, 32)}, liststest.Scatter(1, 5000, netip.MustParsePrefix("240.0.0.0/4"), 2)
	// The list changes its place, so a table read with the other's roles lets the client in.
	first, err := lists.Compile(blocked, others)
	must.Succeed(t, err)
	second, err := lists.Compile(others, blocked)
	must.Succeed(t, err)
	block, allow := List{Name: "block", Role: Block}, List{Name: "allow", Role: Allow}
	policies := []Policy{{Lists: first, ListRoles: []List{block, allow}}, {Lists: second, ListRoles: []List{allow, block}}}
	must.Succeed(t, s.apply(policies[0]))

	var done atomic.Bool
	var swapping sync.WaitGroup
	defer swapping.Wait()
	swapping.Go(func() {
		defer done.Store(true)
		for i := range 10 {
			if err := s.apply(policies[(i+1)%2]); err != nil {
				t.Error(err)
			}
		}
	})
	var sent uint64
	for ; sent == 0 || !done.Load(); sent++ {
		w.expectFiltered(t)
	}
	must.Eventually(t, "every drop is a hit", func() bool { return slices.Contains(s.stats(t).Hits, Hit{"list", "block", sent}) })
}
