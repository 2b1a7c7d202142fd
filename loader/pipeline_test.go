package loader

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

const (
	hopByHop     = layers.IPProtocolIPv6HopByHop
	destinations = layers.IPProtocolIPv6Destination
	routing      = layers.IPProtocolIPv6Routing
	moreFollow   = 0x2000
)

var (
	banned4, banned6     = testhost.Client4, testhost.Client6
	innocent4, innocent6 = testhost.Bystander4, testhost.Bystander6
	abuser4, abuser6     = netip.MustParseAddr("198.18.9.9"), netip.MustParseAddr("2001:db8:9::9")
)

// newPipeline serves port 443, with a host ban and a service ban in each family.
func newPipeline(t testing.TB) rig {
	r := newRig(t)
	must.Succeed(t, r.apply(Policy{Services: []netip.AddrPort{netip.AddrPortFrom(netip.Addr{}, 443)}}))
	must.Succeed(t, r.SetBans(append(hostBans(banned4, banned6),
		Ban{Prefix: netip.PrefixFrom(abuser4, 32), Service: Forever}, Ban{Prefix: netip.PrefixFrom(abuser6, 64), Service: Forever})))
	return r
}

// wrappings returns every well-formed way to carry the payload.
func wrappings(from netip.Addr, p payload) map[string]packet {
	all := map[string]packet{
		"plain":          {from: from, payload: p},
		"VLAN":           {from: from, payload: p, tags: 1},
		"QinQ":           {from: from, payload: p, tags: 2},
		"four tags":      {from: from, payload: p, tags: 4},
		"authentication": {from: from, payload: p.behind(layers.IPProtocolAH)},
	}
	if from.Is4() {
		all["options"] = packet{from: from, payload: p, options: 10}
		all["first fragment"] = packet{from: from, payload: p, fragment: moreFollow}
		return all
	}
	all["extension headers"] = packet{from: from, payload: p.behind(hopByHop, destinations, routing), tags: 2}
	all["the longest chain"] = packet{from: from, payload: p.behind(slices.Repeat([]layers.IPProtocol{destinations}, 8)...)}
	all["first fragment"] = packet{from: from, payload: p.behind(destinations).fragment6(0, true)}
	all["atomic fragment"] = packet{from: from, payload: p.fragment6(0, false)}
	return all
}

func TestTagsOptionsAndExtensionHeadersChangeNoVerdict(t *testing.T) {
	r := newPipeline(t)
	for _, test := range []struct {
		sources []netip.Addr
		payload payload
		want    string
	}{
		{[]netip.Addr{innocent4, innocent6}, syn(443), "default"},
		{[]netip.Addr{banned4, banned6}, syn(22), "ban"},
		{[]netip.Addr{banned4, banned6}, udp(5000, 53), "ban"},
		{[]netip.Addr{banned4, banned6}, payload{layers.IPProtocolGRE, make([]byte, 8)}, "ban"},
		{[]netip.Addr{abuser4, abuser6}, syn(443), "ban"},
		{[]netip.Addr{abuser4, abuser6}, syn(22), "default"},
		{[]netip.Addr{abuser4, abuser6}, udp(5000, 443), "default"},
	} {
		for _, source := range test.sources {
			for name, p := range wrappings(source, test.payload) {
				r.expect(t, fmt.Sprint(test.payload.protocol, " from ", source, ", ", name), p.frame(), test.want)
			}
		}
	}
}

func with(frame []byte, offset int, values ...byte) []byte {
	frame = slices.Clone(frame)
	copy(frame[offset:], values)
	return frame
}

func TestEachPacketGetsItsReason(t *testing.T) {
	const ip, transport4, transport6 = 14, 34, 54
	tcp4, tcp6 := synFrom(innocent4, 80), synFrom(innocent6, 80)
	udp4 := packet{from: innocent4, payload: udp(1, 2)}.frame()
	udp6 := packet{from: innocent6, payload: udp(1, 2)}.frame()
	from := func(source netip.Addr, p payload) []byte { return packet{from: source, payload: p}.frame() }
	fragment4 := func(source netip.Addr, fragment uint16, p payload) []byte {
		return packet{from: source, fragment: fragment, payload: p}.frame()
	}
	onLink := func(hopLimit uint8, p payload) []byte {
		return packet{from: banned6, hopLimit: hopLimit, payload: p}.frame()
	}

	r := newPipeline(t)
	for want, frames := range map[string]map[string][]byte{
		"not_ip": {
			"ARP":           ethernet(layers.EthernetTypeARP),
			"LLDP in a tag": ethernet(layers.EthernetTypeDot1Q, &layers.Dot1Q{Type: layers.EthernetTypeLinkLayerDiscovery}),
		},
		"essential": {
			"router solicitation":    onLink(255, icmp6(133)),
			"neighbour solicitation": onLink(255, icmp6(135)),
			"redirect":               onLink(255, icmp6(137)),
			"MLD query":              onLink(1, icmp6(130).behind(hopByHop)),
			"MLDv2 report":           onLink(1, icmp6(143).behind(hopByHop)),
			"DHCP reply":             from(banned4, udp(67, 68)),
			"DHCPv6 reply":           from(banned6, udp(547, 546)),
			"DHCPv6 from any port":   from(netip.MustParseAddr("fe80::1"), udp(40000, 546)),
		},
		"ban": {
			"routed neighbour solicitation": onLink(254, icmp6(135)),
			"routed MLD":                    onLink(64, icmp6(130)),
			"ping":                          onLink(255, icmp6(128)),
			"ICMPv6 in IPv4":                packet{from: banned4, hopLimit: 255, payload: icmp6(135)}.frame(),
			"DHCP's source port alone":      from(banned4, udp(67, 53)),
			"DHCP's ports in TCP":           from(banned4, ack(67, 68)),
			"first fragment as DHCP":        fragment4(banned4, moreFollow, udp(67, 68)),
			"later fragment as DHCP":        fragment4(banned4, 1, udp(67, 68)),
			"later IPv6 fragment as DHCP":   from(banned6, udp(547, 546).fragment6(1, false)),
			"IPv4-mapped source":            with(tcp6, ip+8, netip.AddrFrom16(banned4.As16()).AsSlice()...),
		},
		"default": {
			"later fragment that looks like our port":      fragment4(abuser4, 1, syn(443)),
			"later IPv6 fragment that looks like our port": from(abuser6, syn(443).fragment6(1, true)),
			"one-byte last fragment":                       fragment4(innocent4, 100, syn(80).cut(1)),
			"first fragment of a long datagram":            fragment4(innocent4, moreFollow, udp(1, 2).cut(8)),
			"no next header":                               from(innocent6, payload{layers.IPProtocolNoNextHeader, nil}),
			"jumbo frame":                                  from(innocent4, payload{layers.IPProtocolTCP, append(syn(80).bytes, make([]byte, 8960)...)}),
		},
		"malformed": {
			"IPv4 with version 6":         with(tcp4, ip, 0x65),
			"IPv6 with version 4":         with(tcp6, ip, 0x40),
			"IPv4 header of 16 bytes":     with(tcp4, ip, 0x44),
			"IPv4 shorter than a header":  with(tcp4, ip+2, 0, 19),
			"TCP header of 16 bytes":      with(tcp4, transport4+12, 0x40),
			"TCP/IPv6 header of 16 bytes": with(tcp6, transport6+12, 0x40),
			"UDP length of 7":             with(udp4, transport4+4, 0, 7),
			"UDP/IPv6 length of 7":        with(udp6, transport6+4, 0, 7),
			"fragment beyond 64 KiB":      fragment4(innocent4, 0x1fff, syn(80)),
			"IPv6 fragment beyond 64 KiB": from(innocent6, syn(80).fragment6(0x1fff, false)),
			"two fragment headers":        from(innocent6, syn(80).fragment6(0, false).fragment6(0, true)),
			"late hop-by-hop header":      from(innocent6, syn(80).behind(destinations, hopByHop)),
		},
		"truncated": {
			"VLAN tag":                    packet{from: innocent4, tags: 1, payload: syn(80)}.frame()[:16],
			"IPv4 header":                 tcp4[:ip+19],
			"IPv4 payload":                with(tcp4, ip+2, 1, 0),
			"IPv6 payload":                tcp6[:len(tcp6)-1],
			"TCP header, despite padding": from(innocent4, syn(80).cut(19)),
			"TCP options":                 with(tcp4, transport4+12, 0x60),
			"UDP payload":                 with(udp6, transport6+4, 0, 17),
			"ICMP header":                 from(innocent4, payload{layers.IPProtocolICMPv4, make([]byte, 7)}),
			"extension header":            with(from(innocent6, syn(80).behind(routing)), transport6+1, 200),
			"tiny first fragment":         fragment4(innocent4, moreFollow, syn(80).cut(8)),
			"tiny first IPv6 fragment":    from(innocent6, syn(80).cut(8).fragment6(0, true)),
		},
		"header_chain": {
			"five tags":              packet{from: innocent4, tags: 5, payload: syn(80)}.frame(),
			"nine extension headers": from(innocent6, syn(80).behind(slices.Repeat([]layers.IPProtocol{destinations}, 9)...)),
		},
	} {
		for name, frame := range frames {
			r.expect(t, name, frame, want)
		}
	}
}

// checkFrame holds for any bytes: one reason, and no way past a host ban but
// what always passes.
func checkFrame(t tester, r rig, frame []byte) {
	reason := r.judge(t, frame)
	network := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Lazy).NetworkLayer()
	if network == nil {
		return
	}
	source, _ := netip.AddrFromSlice(network.NetworkFlow().Src().Raw())
	if (source == banned4 || source == banned6) && reason == "default" {
		t.Fatalf("a frame from %v passed: %x", source, frame)
	}
}

func bannedFrames() (frames [][]byte) {
	for _, source := range []netip.Addr{banned4, banned6} {
		all := wrappings(source, syn(443))
		for _, name := range slices.Sorted(maps.Keys(all)) {
			frames = append(frames, all[name].frame())
		}
	}
	return frames
}

func TestDamagedFramesAreCountedOnceAndEscapeNoBan(t *testing.T) {
	r, frames := newPipeline(t), bannedFrames()
	rapid.Check(t, func(t *rapid.T) {
		frame := slices.Clone(rapid.SampledFrom(frames).Draw(t, "frame"))
		for range rapid.IntRange(0, 4).Draw(t, "changes") {
			frame[rapid.IntRange(12, len(frame)-1).Draw(t, "offset")] = rapid.Byte().Draw(t, "byte")
		}
		checkFrame(t, r, frame[:len(frame)-rapid.IntRange(0, len(frame)-14).Draw(t, "cut")])
	})
}

func FuzzFrame(f *testing.F) {
	r := newPipeline(f)
	for _, frame := range bannedFrames() {
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if len(frame) >= 14 && len(frame) <= 9000 {
			checkFrame(t, r, frame)
		}
	})
}

func TestReasonsHaveTheSameNamesInCAndGo(t *testing.T) {
	spec, err := loadXdp()
	must.Succeed(t, err)
	var reasons *btf.Enum
	must.Succeed(t, spec.Types.TypeByName("reason", &reasons))
	inC := map[string]map[xdpReason]string{"pass": {}, "forward": {}, "answer": {}, "drop": {}}
	for _, reason := range reasons.Values[1:] {
		verdict, name, _ := strings.Cut(strings.ToLower(reason.Name), "_")
		inC[verdict][xdpReason(reason.Value)] = name
	}
	if inGo := (map[string]map[xdpReason]string{"pass": passNames, "forward": forwardNames, "answer": answerNames, "drop": dropNames}); !reflect.DeepEqual(inC, inGo) {
		t.Errorf("C has %v, Go has %v", inC, inGo)
	}
}

func TestMapsChangeOnlyWithTheLayoutVersion(t *testing.T) {
	spec, err := loadXdp()
	must.Succeed(t, err)
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(spec.Maps)) {
		if m := spec.Maps[name]; !strings.HasPrefix(name, ".") {
			fmt.Fprintln(digest, name, uint32(m.Type), m.Flags, m.KeySize, m.ValueSize, m.MaxEntries, slices.Contains(allMaps, name))
		}
	}
	const want = "8:b20999a6c7ea"
	if got := fmt.Sprintf("%s:%.6x", layoutVersion, digest.Sum(nil)); got != want {
		t.Errorf("the layout is %s, not %s: raise layoutVersion, then record the result here", got, want)
	}
}
