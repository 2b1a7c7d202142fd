package loader

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/loader/lists"
)

func (s *site) nft(t *testing.T, script string) {
	t.Helper()
	if output, err := s.host.Command(t.Context(), testhost.RequireProgram(t, "nft"), script).CombinedOutput(); err != nil {
		t.Fatalf("nft: %v: %s", err, output)
	}
}

// addContainer returns a host behind the server's masquerade, and its address.
func (s *site) addContainer(t *testing.T, f family) (*netlab.Host, netip.Addr) {
	gateway, forwarding := netip.MustParsePrefix("198.19.0.1/24"), "/proc/sys/net/ipv4/ip_forward"
	if f == ipv6 {
		gateway, forwarding = netip.MustParsePrefix("2001:db8:1::1/64"), "/proc/sys/net/ipv6/conf/all/forwarding"
	}
	container, address := testhost.NewHost(t), gateway.Addr().Next()
	must.Succeed(t, netlab.Connect(
		netlab.End{Host: s.host, NIC: "inside", Addresses: []netip.Prefix{gateway}},
		netlab.End{Host: container, NIC: "outside", Addresses: []netip.Prefix{netip.PrefixFrom(address, gateway.Bits())}}))
	must.Succeed(t, container.Netlink.RouteAdd(&netlink.Route{Gw: gateway.Addr().AsSlice()}))
	must.Succeed(t, s.host.Do(func() error { return os.WriteFile(forwarding, []byte("1"), 0) }))
	s.nft(t, "add table inet lab; add chain inet lab out { type nat hook postrouting priority 100; }; add rule inet lab out oifname "+testhost.NIC+" masquerade")
	// A forwarded packet solicits its neighbour only from a link-local address, which is not ready yet.
	send(t, listenUDP(t, s.host, f.server), net.UDPAddrFromAddrPort(netip.AddrPortFrom(f.client, 9)), nil)
	send(t, listenUDP(t, s.host, gateway.Addr()), net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, 9)), nil)
	return container, address
}

// hostilities are the ways in which the program drops all that the client sends.
var hostilities = map[string]func(*testing.T, *site, family){
	"ban": func(t *testing.T, s *site, f family) { must.Succeed(t, s.SetBans(hostBans(f.client))) },
	"default deny": func(t *testing.T, s *site, _ family) {
		must.Succeed(t, s.apply(Policy{Rules: []Rule{{Name: "rest", Drop: true}}}))
	},
	"block list": func(t *testing.T, s *site, f family) {
		table, err := lists.Compile([]netip.Prefix{hostBans(f.client)[0].Prefix})
		must.Succeed(t, err)
		must.Succeed(t, s.apply(Policy{Lists: table, ListRoles: []List{{Name: "block", Role: Block}}}))
	},
}

func underEachHostility(t *testing.T, test func(*testing.T, *site, family)) {
	for name, begin := range hostilities {
		t.Run(name, func(t *testing.T) {
			inBothFamilies(t, func(t *testing.T, s *site, f family) {
				begin(t, s, f)
				test(t, s, f)
			})
		})
	}
}

// ask sends the client a datagram, and has it answer to where that came from.
func (s *site) ask(t *testing.T, from *net.UDPConn, f family) {
	t.Helper()
	peer := listenUDP(t, s.network.Client, f.client)
	send(t, from, peer.LocalAddr(), []byte("question"))
	must.Succeed(t, peer.SetReadDeadline(time.Now().Add(must.Patience)))
	_, asker, err := peer.ReadFrom(make([]byte, 16))
	must.Succeed(t, err)
	send(t, peer, asker, []byte("answer"))
}

func say(t *testing.T, from, to net.Conn) {
	t.Helper()
	_, err := from.Write([]byte("words"))
	must.Succeed(t, err)
	receive(t, to, []byte("words"))
}

// expectDrop fails unless what act sends is dropped.
func (s *site) expectDrop(t *testing.T, act func()) {
	t.Helper()
	before := s.stats(t).Dropped
	act()
	must.Eventually(t, "a packet is dropped", func() bool { return s.stats(t).Dropped > before })
}

func TestRepliesToUnconnectedUDPAndFixedPortsPass(t *testing.T) {
	underEachHostility(t, func(t *testing.T, s *site, f family) {
		conn, err := s.host.ListenPacket("udp", netip.AddrPortFrom(f.server, 123).String())
		fixed := keep(t, conn, err).(*net.UDPConn)
		for _, ours := range []*net.UDPConn{fixed, listenUDP(t, s.host, f.server)} {
			s.ask(t, ours, f)
			receive(t, ours, []byte("answer"))
			s.expectDrop(t, func() { send(t, listenUDP(t, s.network.Client, f.client), ours.LocalAddr(), nil) })
		}

		listener, err := s.network.Client.Listen("tcp", netip.AddrPortFrom(f.client, 0).String())
		dialer := net.Dialer{Timeout: must.Patience, LocalAddr: &net.TCPAddr{Port: 700}}
		dialled, err := s.host.DialWith(t.Context(), dialer, "tcp", keep(t, listener, err).Addr().String())
		keep(t, dialled, err)
	})
}

func TestRepliesToAMasqueradedContainerPass(t *testing.T) {
	underEachHostility(t, func(t *testing.T, s *site, f family) {
		container, address := s.addContainer(t, f)
		ours, theirs := connect(t, container, s.network.Client, f.client)
		say(t, theirs, ours)
		if from := theirs.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap(); from != f.server {
			t.Fatalf("the connection came from %s, not through the masquerade", from)
		}
		asker := listenUDP(t, container, address)
		s.ask(t, asker, f)
		receive(t, asker, []byte("answer"))
	})
}

func TestAFlowThatThePeerOpenedIsNoReply(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		w := newFlow(t, s.network, f)
		w.expectArrival(t, w.client, 8)
		send(t, w.server, w.client.LocalAddr(), []byte("answer"))
		receive(t, w.client, []byte("answer"))

		// With its listener gone, this socket looks like a client's.
		listener, err := s.host.Listen("tcp", netip.AddrPortFrom(f.server, 0).String())
		theirs := dial(t, s.network.Client, keep(t, listener, err).Addr())
		accepted, err := listener.Accept()
		keep(t, accepted, err)
		must.Succeed(t, listener.Close())

		must.Succeed(t, s.SetBans(hostBans(f.client)))
		send(t, w.server, w.client.LocalAddr(), []byte("more"))
		w.expectFiltered(t)
		s.expectDrop(t, func() { _, _ = theirs.Write([]byte("banned")) })
		if replies := s.stats(t).passes["reply"]; replies != 0 {
			t.Errorf("%d inbound packets passed as replies", replies)
		}
	})
}

func TestConnectionsOlderThanTheFilterKeepTheirDirection(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		must.Succeed(t, s.host.Do(s.DetachAll))
		outbound, theirServer := connect(t, s.host, s.network.Client, f.client)
		_, inbound := connect(t, s.network.Client, s.host, f.server)
		container, _ := s.addContainer(t, f)
		contained, itsServer := connect(t, container, s.network.Client, f.client)
		w := newFlow(t, s.network, f)
		w.expectArrival(t, w.client, 8)
		must.Succeed(t, s.SetBans(hostBans(f.client)))
		s.mustAttach(t, testhost.NIC, Native)

		send(t, w.server, w.client.LocalAddr(), []byte("answer"))
		w.expectFiltered(t)
		say(t, theirServer, outbound)
		say(t, itsServer, contained)
		s.expectDrop(t, func() { _, _ = inbound.Write([]byte("the acknowledgement is no reply")) })
	})
}

func TestAnOldContainerConnectionLastsWhileItIsUsed(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		const day = 80_000
		must.Succeed(t, s.host.Do(s.DetachAll))
		container, _ := s.addContainer(t, f)
		ours, theirs := connect(t, container, s.network.Client, f.client)
		must.Succeed(t, s.SetBans(hostBans(f.client)))
		s.mustAttach(t, testhost.NIC, Native)
		for range 2 {
			say(t, ours, theirs)
			s.wait(t, 5*day)
		}
		say(t, theirs, ours)
	})
}

func TestTrackingOverrulesAServerThatSpokeDuringTheAttach(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		must.Succeed(t, s.host.Do(s.DetachAll))
		s.addContainer(t, f) // which turns tracking on
		w := newFlow(t, s.network, f)
		w.expectArrival(t, w.client, 8)
		ours, theirs := w.server.LocalAddr().(*net.UDPAddr), w.client.LocalAddr().(*net.UDPAddr)
		s.leave(t, packet{from: f.server, to: f.client, payload: udp(uint16(ours.Port), uint16(theirs.Port))}.frame())
		must.Succeed(t, s.SetBans(hostBans(f.client)))
		s.mustAttach(t, testhost.NIC, Native)
		w.expectFiltered(t)
	})
}

func TestAConnectedClientKeepsItsFlowThoughThePeerBreaksASilence(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		peer := listenUDP(t, s.network.Client, f.client)
		conn, err := s.host.DialWith(t.Context(), net.Dialer{}, "udp", peer.LocalAddr().String())
		ours := keep(t, conn, err)
		for range 2 {
			say(t, ours, peer)
			s.wait(t, 130)
			send(t, peer, ours.LocalAddr(), []byte("news"))
			receive(t, ours, []byte("news"))
			must.Succeed(t, s.SetBans(hostBans(f.client)))
		}
	})
}

func TestAServerThatConnectsToItsCallerOpensNothing(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		w := newFlow(t, s.network, f)
		w.expectArrival(t, w.client, 8)
		must.Succeed(t, w.server.Close())
		conn, err := s.host.DialWith(t.Context(), net.Dialer{LocalAddr: w.server.LocalAddr()}, "udp", w.client.LocalAddr().String())
		keep(t, conn, err)
		must.Succeed(t, s.SetBans(hostBans(f.client)))
		for range 2 {
			s.expectDrop(t, func() { send(t, w.client, conn.LocalAddr(), nil) })
			s.wait(t, 130)
		}
	})
}

func TestRepliesPassALimit(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		must.Succeed(t, s.apply(Policy{Limits: []Limit{{Name: "udp", Protocols: []uint8{unix.IPPROTO_UDP}, Packets: Rate{Count: 1, Period: time.Minute, Burst: 1}}}}))
		ours, stranger := listenUDP(t, s.host, f.server), listenUDP(t, s.network.Client, f.client)
		s.expectDrop(t, func() {
			for range 3 {
				send(t, stranger, net.UDPAddrFromAddrPort(netip.AddrPortFrom(f.server, 9)), nil)
			}
		})
		s.ask(t, ours, f)
		receive(t, ours, []byte("answer"))
	})
}

func TestFragmentedRepliesArriveWhole(t *testing.T) {
	underEachHostility(t, func(t *testing.T, s *site, f family) {
		container, address := s.addContainer(t, f)
		peer, large := listenUDP(t, s.network.Client, f.client), bytes.Repeat([]byte("large"), 1000)
		for _, ours := range []*net.UDPConn{listenUDP(t, s.host, f.server), listenUDP(t, container, address)} {
			send(t, ours, peer.LocalAddr(), large)
			must.Succeed(t, peer.SetReadDeadline(time.Now().Add(must.Patience)))
			_, asker, err := peer.ReadFrom(nil)
			must.Succeed(t, err)
			before := s.stats(t).Dropped
			send(t, listenUDP(t, s.network.Client, f.client), asker, make([]byte, 4000))
			send(t, peer, asker, large)
			receive(t, ours, large)
			must.Eventually(t, "the stranger's three fragments are dropped", func() bool { return s.stats(t).Dropped >= before+3 })
		}
	})
}

func TestFlowsAreNotedAcrossReloadsAndWithNoLoader(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		must.Succeed(t, s.SetBans(hostBans(f.client)))
		ours, peer := listenUDP(t, s.host, f.server), listenUDP(t, s.network.Client, f.client)
		send(t, ours, peer.LocalAddr(), nil)
		asksAnew := func() {
			asker := listenUDP(t, s.host, f.server)
			s.ask(t, asker, f)
			receive(t, asker, []byte("answer"))
		}
		for range 2 {
			must.Succeed(t, s.apply(Policy{}))
			asksAnew()
			must.Succeed(t, s.Close())
			asksAnew()
			s.open(t)
		}
		send(t, peer, ours.LocalAddr(), []byte("late"))
		receive(t, ours, []byte("late"))
		must.Succeed(t, s.ReplyProblem())

		if count := s.egressPrograms(t); count != 1 {
			t.Errorf("%d egress programs run", count)
		}
		must.Succeed(t, s.host.Do(s.DetachAll))
		if count := s.egressPrograms(t); count != 0 {
			t.Errorf("%d egress programs are left", count)
		}
	})
}

func (s *site) egressPrograms(t *testing.T) (count int) {
	nic := device(t, s.host, testhost.NIC)
	filters, err := s.host.Netlink.FilterList(nic, netlink.HANDLE_MIN_EGRESS)
	must.Succeed(t, err)
	must.Succeed(t, s.host.Do(func() error {
		// It fails on a kernel with no tcx.
		if found, err := link.QueryPrograms(link.QueryOptions{Target: nic.Attrs().Index, Attach: ebpf.AttachTCXEgress}); err == nil {
			count = len(found.Programs)
		}
		return nil
	}))
	return count + len(filters)
}

func TestAForgerWhoSpeaksFirstDoesNotOwnAClientPort(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		w := newFlow(t, s.network, f)
		port := net.UDPAddrFromAddrPort(netip.AddrPortFrom(f.server, w.server.LocalAddr().(*net.UDPAddr).AddrPort().Port()^1))
		send(t, w.client, port, nil)
		w.expectArrival(t, w.client, 8)
		must.Succeed(t, s.SetBans(hostBans(f.client)))

		conn, err := s.host.ListenPacket("udp", port.String())
		ours := keep(t, conn, err).(*net.UDPConn)
		send(t, ours, w.client.LocalAddr(), []byte("question"))
		receive(t, w.client, []byte("question"))
		send(t, w.client, port, []byte("answer"))
		receive(t, ours, []byte("answer"))
	})
}

func TestAServerInAContainerOpensNothing(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		container, address := s.addContainer(t, f)
		server, peer := listenUDP(t, container, address), listenUDP(t, s.network.Client, f.client)
		version := map[family]string{ipv4: "ip", ipv6: "ip6"}[f]
		s.nft(t, "add chain inet lab in { type nat hook prerouting priority -100; }; "+
			"add rule inet lab in udp dport 50000 dnat "+version+" to "+server.LocalAddr().String())
		published := net.UDPAddrFromAddrPort(netip.AddrPortFrom(f.server, 50000))
		send(t, peer, published, []byte("question"))
		receive(t, server, []byte("question"))
		send(t, server, peer.LocalAddr(), []byte("answer"))
		receive(t, peer, []byte("answer"))

		must.Succeed(t, s.SetBans(hostBans(f.client)))
		send(t, peer, published, []byte("banned"))
		s.awaitBanDrops(t, 1)
	})
}

// Newer kernels take the filter too, although they are given a link.
func TestTheEgressFilterIsNeverPutOnAnIngressQdisc(t *testing.T) {
	r := openRig(t, testhost.NewNetwork(t).Server, "")
	index := device(t, r.host, testhost.NIC).Attrs().Index
	ingress := &netlink.Ingress{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_INGRESS}}
	attach := func() error { return runEgressFilter(r.current.program, index) }
	must.Succeed(t, r.host.Netlink.QdiscAdd(ingress))
	expectError(t, r.host.Do(attach), "use clsact in its place")
	must.Succeed(t, r.host.Netlink.QdiscDel(ingress))
	must.Succeed(t, r.host.Do(attach))
	must.Succeed(t, r.host.Do(attach))
}
