package loader

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

func TestDirectReturnChangesOnlyTheLinkHeaderAndTheHopLimit(t *testing.T) {
	inBothBalancedFamilies(t, func(t *testing.T, r rig, f balanced) {
		for _, vlan := range []uint16{0, 7} {
			b := f.web(1)
			b.Servers[0].Hop.VLAN = vlan
			must.Succeed(t, r.apply(balancing(b)))
			for tags := range 5 {
				p := f.ofSize(1400)
				if p.options = tags; f.front.Is6() && tags > 0 {
					p.payload = p.behind(layers.IPProtocolIPv6Destination)
				}
				p.tags, p.hopLimit = min(int(vlan), 1), 63
				want := p.frame()
				copy(want, b.Servers[0].Hop.To[:])
				p.tags, p.hopLimit = tags, 64
				if got := r.transmit(t, p, xdpReasonFORWARD_BALANCER); !bytes.Equal(got, want) {
					t.Errorf("%d tags to VLAN %d: got %x, want %x", tags, vlan, got[:80], want[:80])
				}
			}
		}
	})
}

// As between two nodes that each have the other for a server.
func TestAPacketThatKeepsComingBackIsDropped(t *testing.T) {
	inBothBalancedFamilies(t, func(t *testing.T, r rig, f balanced) {
		must.Succeed(t, r.apply(balancing(f.web(1))))
		p := f.ofSize(100)
		p.hopLimit = 255
		frame := p.frame()
		for ; p.hopLimit > 1; p.hopLimit-- {
			verdict, out := r.run(t, frame)
			if copy(frame[12:], out[12:]); verdict != xdpTX || f.front.Is4() && onesSum(frame[14:34]) != 0xffff {
				t.Fatalf("with %d hops left: verdict %d, frame %x", p.hopLimit, verdict, out)
			}
		}
		r.expect(t, "its last hop", frame, "hop_limit")
	})
}

// The kernel overwrites a server's entry in place, so a packet can meet half of one.
func TestAHalfWrittenServerNeverShrinksAClientsMTU(t *testing.T) {
	r, b := newRig(t), balanced4.web(1)
	must.Succeed(t, r.apply(balancing(b)))
	half := b.Servers[0].forKernel(0, false)
	half.Mtu = 0
	must.Succeed(t, r.current.maps[xdpMapServers].Put(uint32(r.current.manifest.Balancers[0].Servers[0].Place), half))
	r.expect(t, "no MTU yet", balanced4.ofSize(1000).frame(), "no_server")
}

func TestAServerBehindAnotherInterfaceIsRedirectedTo(t *testing.T) {
	r, b := newRig(t), balanced4.web(1)
	b.Servers[0].Hop.Interface = loopback + 1
	must.Succeed(t, r.apply(balancing(b)))
	verdict, _ := r.run(t, balanced4.ofSize(100).frame())
	if stats := r.stats(t); verdict != xdpRedirect || stats.Forwarded != 1 || stats.Received() != 1 {
		t.Errorf("verdict %d, %d forwarded of %d", verdict, stats.Forwarded, stats.Received())
	}
}

func TestIPIPWrapsEitherFamilyInEither(t *testing.T) {
	inBothBalancedFamilies(t, func(t *testing.T, r rig, f balanced) {
		for i, outer := range []balanced{balanced4, balanced6, balanced4, balanced6} {
			f.server = outer.server
			b := f.web(1)
			b.IPIP, b.Servers[0].Hop.VLAN = true, uint16(i/2*9)
			must.Succeed(t, r.apply(balancing(b)))
			inner, kind := f.ofSize(1500-outer.headerSize()).frame(), layers.IPProtocolIPv4
			const class = 0xba
			if f.front.Is4() {
				inner[15] = class
			} else {
				inner[14], inner[15], kind = 0x60|class>>4, class&15<<4, layers.IPProtocolIPv6
			}
			_, out := r.run(t, inner)
			decoded := gopacket.NewPacket(out, layers.LayerTypeEthernet, gopacket.Default).Layers()
			if tag, tagged := decoded[1].(*layers.Dot1Q); tagged != (i >= 2) || tagged && tag.VLANIdentifier != 9 {
				t.Fatalf("case %d has the layers %v", i, decoded)
			}
			var got string
			header := decoded[1+i/2]
			switch ip := header.(type) {
			case *layers.IPv4:
				got = fmt.Sprint(ip.SrcIP, ip.DstIP, ip.Protocol, ip.TOS, ip.TTL, ip.Length)
				if onesSum(ip.Contents) != 0xffff || ip.Flags != 0 {
					t.Errorf("the outer header is %x", ip.Contents)
				}
			case *layers.IPv6:
				got = fmt.Sprint(ip.SrcIP, ip.DstIP, ip.NextHeader, ip.TrafficClass, ip.HopLimit, 40+ip.Length)
			}
			want := fmt.Sprint(outer.server.Prev(), outer.server, kind, class, 64, 1500)
			if got != want || !bytes.Equal(header.LayerPayload(), inner[14:]) {
				t.Errorf("got %s, want %s; frame %x", got, want, out[:100])
			}
		}
	})
}

func TestAPacketTooBigToWrapIsAnsweredWithTheSizeThatFits(t *testing.T) {
	inBothBalancedFamilies(t, func(t *testing.T, r rig, f balanced) {
		b, size := f.web(1), f.headerSize()
		b.IPIP = true
		must.Succeed(t, r.apply(balancing(b)))
		r.transmit(t, f.ofSize(1500-size), xdpReasonFORWARD_BALANCER)
		for tags := range 3 {
			p := f.ofSize(1501 - size)
			p.tags = tags
			out := r.transmit(t, p, xdpReasonANSWER_TOO_BIG)
			ip := gopacket.NewPacket(out, layers.LayerTypeEthernet, gopacket.Default).NetworkLayer()
			message, start := ip.LayerPayload(), 14+4*tags
			kind, sum := []byte{3, 4}, onesSum(message)&onesSum(ip.LayerContents())
			if f.front.Is6() {
				kind, sum = []byte{2, 0}, onesSum(ip.LayerContents()[8:], []byte{0, byte(len(message)), 0, 58}, message)
			}
			if ip.NetworkFlow().String() != fmt.Sprintf("%v->%v", f.front, f.client) || len(out) != start+size+136 || sum != 0xffff ||
				!bytes.HasPrefix(message, kind) || int(binary.BigEndian.Uint32(message[4:])) != 1500-size ||
				!bytes.Equal(message[8:], p.frame()[start:][:128]) {
				t.Errorf("%d tags: the answer is %x", tags, out)
			}
		}
		fromGroup := f.ofSize(1500)
		if fromGroup.from = netip.MustParseAddr("ff02::1"); f.front.Is4() {
			fromGroup.from = netip.MustParseAddr("240.0.0.1")
		}
		r.expect(t, "from no host", fromGroup.frame(), "too_big")
		quoted := packet{from: f.front, to: f.client, payload: ack(80, 5000)}
		quoted.bytes = append(quoted.bytes, make([]byte, 1500)...)
		r.expect(t, "an error", f.errorAbout(quoted, 1492-size).frame(), "too_big")
	})
}

func TestICMPErrorsReachTheFlowsServer(t *testing.T) {
	inBothBalancedFamilies(t, func(t *testing.T, r rig, f balanced) {
		b := f.web(1, 1, 1)
		must.Succeed(t, r.apply(balancing(b)))
		about := func(p payload, length int) packet {
			return f.errorAbout(packet{from: f.front, to: f.client, payload: p}, f.headerSize()+length)
		}
		r.serverOf(t, about(ack(80, 999), 8))
		if slices.ContainsFunc(r.firstServers(t), func(s ServerStats) bool { return s.Flows > 0 }) {
			t.Error("an error made a flow")
		}
		servers := r.serversOf(t, f, opening)
		r.admit(t, b, 0, OwnFlows) // so that Maglev alone would be wrong
		for i, want := range servers {
			answer, length := ack(80, uint16(1000+i)), 8
			if f.front.Is6() && i%2 == 0 {
				answer, length = answer.fragment6(0, true), 16
			}
			if got := r.serverOf(t, about(answer, length)); got != want {
				t.Fatalf("flow %d is on server %d, and its error went to %d", i, want, got)
			}
		}
		r.expect(t, "about another port", about(ack(81, 1000), 8).frame(), "icmp")
		r.expect(t, "about another protocol", about(udp(80, 1000), 8).frame(), "icmp")
		r.expect(t, "without both ports", about(ack(80, 1000), 3).frame(), "icmp")
		r.expect(t, "about another sender", f.errorAbout(packet{from: f.server, to: f.client, payload: ack(80, 1000)}, 99).frame(), "icmp")
	})
}

func (f balanced) fragments(p payload) (first, later []byte) {
	a, b := f.sends(p), f.sends(p)
	if a.fragment, b.fragment = 0x2000, 100; f.front.Is6() {
		a.payload, b.payload = p.fragment6(0, true), p.fragment6(100, false)
	}
	return a.frame(), b.frame()
}

func TestWhatABalancerDoesNotForwardHasItsReason(t *testing.T) {
	inBothBalancedFamilies(t, func(t *testing.T, r rig, f balanced) {
		b := f.balancer(unix.IPPROTO_UDP, 1)
		must.Succeed(t, r.apply(balancing(b)))
		first, later := f.fragments(udp(1000, 80))
		r.expect(t, "a first fragment", first, "fragment")
		r.expect(t, "a later fragment", later, "fragment")
		r.expect(t, "another port", f.sends(udp(1000, 81)).frame(), "default")
		r.expect(t, "port 0", f.sends(udp(1000, 0)).frame(), "default")
		r.expect(t, "another protocol", f.sends(syn(80)).frame(), "default")
		r.expect(t, "another address", packet{from: f.client, payload: udp(1000, 80)}.frame(), "default")
		frame := f.sends(udp(1000, 80)).frame()
		r.expect(t, "a broadcast", append(bytes.Repeat([]byte{0xff}, 6), frame[6:]...), "default")
		r.expect(t, "a frame for the server", append(b.Servers[0].Hop.To[:], frame[6:]...), "default")
		r.admit(t, b, 0, OwnFlows)
		r.expect(t, "all draining", f.sends(udp(1001, 80)).frame(), "no_server")
		r.admit(t, b, 0, NoFlows)
		r.expect(t, "all down", frame, "no_server")
	})
}

func TestAnIPv6PacketCannotPoseAsIPv4ToABalancer(t *testing.T) {
	r := newRig(t)
	must.Succeed(t, r.apply(balancing(balanced4.web(1))))
	frame := balanced6.sends(syn(80)).frame()
	mapped := balanced4.front.As16()
	copy(frame[14+24:], mapped[:])
	r.expect(t, "a mapped destination", frame, "default")
}

func TestTheHostKeepsItsFragmentsOnAnAddressThatItShares(t *testing.T) {
	r := openRig(t, testhost.NewNetwork(t).Server, "")
	for _, f := range []balanced{{balanced4.client, testhost.Server4, balanced4.server}, {balanced6.client, testhost.Server6, balanced6.server}} {
		must.Succeed(t, r.apply(balancing(f.balancer(unix.IPPROTO_UDP, 1))))
		first, later := f.fragments(udp(1000, 53))
		r.expect(t, "the host's first fragment", first, "default")
		r.expect(t, "a later fragment", later, "default")
		first, _ = f.fragments(udp(1000, 80))
		r.expect(t, "the balancer's first fragment", first, "fragment")
	}
}

func TestTheFirewallComesBeforeTheBalancers(t *testing.T) {
	inBothBalancedFamilies(t, func(t *testing.T, r rig, f balanced) {
		policy := balancing(f.web(1), f.balancer(unix.IPPROTO_UDP, 1))
		must.Succeed(t, r.apply(policy))
		must.Succeed(t, r.SetBans([]Ban{{Prefix: netip.PrefixFrom(f.client, f.client.BitLen()), Service: Forever}}))
		r.expect(t, "TCP under a service ban", f.sends(syn(80)).frame(), "ban")
		r.expect(t, "UDP under a service ban", f.sends(udp(1000, 80)).frame(), "ban")
		r.expect(t, "another port under a service ban", f.sends(syn(22)).frame(), "default")

		listed := trusting(t, f.client)
		policy.Lists, policy.ListRoles = listed.Lists, listed.ListRoles
		must.Succeed(t, r.apply(policy))
		r.transmit(t, f.sends(syn(80)), xdpReasonFORWARD_BALANCER)
		policy.Rules = []Rule{{Name: "all", Drop: true}}
		must.Succeed(t, r.apply(policy))
		r.expect(t, "trusted, under a rule", f.sends(syn(80)).frame(), "rule")
		policy.ListRoles[0].Role = Allow
		must.Succeed(t, r.apply(policy))
		r.transmit(t, f.sends(syn(80)), xdpReasonFORWARD_BALANCER)
	})
}

func TestCookiesLeaveABalancersSYNsAlone(t *testing.T) {
	r, policy := newCookieRig(t), cookiePolicy(CookiesAlways)
	f := balanced{balanced4.client, testhost.Server4, balanced4.server}
	p := f.sends(synWith(optionMSS))
	if r.applyCookies(t, policy) {
		r.transmit(t, p, xdpReasonANSWER_COOKIE)
	}
	policy.Balancers = []Balancer{f.web(1)}
	policy.Balancers[0].Address = netip.AddrPortFrom(f.front, cookiePort)
	must.Succeed(t, r.apply(policy))
	r.transmit(t, p, xdpReasonFORWARD_BALANCER)
}

func TestADamagedErrorIsForwardedWholeOrLeftAlone(t *testing.T) {
	inBothBalancedFamilies(t, func(t *testing.T, r rig, f balanced) {
		must.Succeed(t, r.apply(balancing(f.web(1))))
		rapid.Check(t, func(rt *rapid.T) {
			quoted := packet{from: f.front, to: f.client, payload: ack(80, 1000).behind(layers.IPProtocolAH)}
			p := f.errorAbout(quoted, rapid.IntRange(0, 100).Draw(rt, "length"))
			p.payload = p.with(rapid.IntRange(1, len(p.bytes)-1).Draw(rt, "index"), rapid.Byte().Draw(rt, "value"))
			verdict, out := r.run(t, p.frame())
			if verdict == xdpTX {
				p.hopLimit--
			}
			if verdict != xdpTX && verdict != xdpPass || !bytes.Equal(out[6:], p.frame()[6:]) {
				rt.Fatalf("verdict %d, frame %x", verdict, out)
			}
		})
	})
}

func TestAPacketForABalancerIsNeverAReply(t *testing.T) {
	r := openRig(t, testhost.NewNetwork(t).Server, "")
	socket := dial(t, r.host, net.UDPAddrFromAddrPort(netip.AddrPortFrom(testhost.Client4, 53)))
	b := balanced4.balancer(unix.IPPROTO_UDP, 1)
	b.Address = netip.MustParseAddrPort(socket.LocalAddr().String())
	frame := packet{from: testhost.Client4, to: b.Address.Addr(), payload: udp(53, b.Address.Port())}.frame()
	must.Succeed(t, r.SetBans(hostBans(testhost.Client4)))
	r.expect(t, "without the balancer", frame, "reply")
	must.Succeed(t, r.apply(balancing(b)))
	r.expect(t, "with the balancer", frame, "ban")
}
