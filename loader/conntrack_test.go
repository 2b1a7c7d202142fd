package loader

import (
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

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

// track starts connection tracking, which the running program must notice by itself.
func (s *site) track(t *testing.T) {
	if err := s.tracking(t).Unavailable; err != nil {
		testhost.Skip(t, "needs connection tracking: "+err.Error())
	}
	s.nft(t, "add table inet lab; add chain inet lab seen; add rule inet lab seen ct state new")
}

func (s *site) tracking(t *testing.T) (tracking Tracking) {
	must(t, s.host.Do(func() error { tracking = s.Tracking(); return nil }))
	return tracking
}

// addContainer returns a host behind the server's masquerade, and its address.
func (s *site) addContainer(t *testing.T, f family) (*netlab.Host, netip.Addr) {
	gateway, forwarding := netip.MustParsePrefix("198.19.0.1/24"), "/proc/sys/net/ipv4/ip_forward"
	if f == ipv6 {
		gateway, forwarding = netip.MustParsePrefix("2001:db8:1::1/64"), "/proc/sys/net/ipv6/conf/all/forwarding"
	}
	container, address := testhost.NewHost(t), gateway.Addr().Next()
	must(t, netlab.Connect(
		netlab.End{Host: s.host, NIC: "inside", Addresses: []netip.Prefix{gateway}},
		netlab.End{Host: container, NIC: "outside", Addresses: []netip.Prefix{netip.PrefixFrom(address, gateway.Bits())}}))
	must(t, container.Netlink.RouteAdd(&netlink.Route{Gw: gateway.Addr().AsSlice()}))
	must(t, s.host.Do(func() error { return os.WriteFile(forwarding, []byte("1"), 0) }))
	s.nft(t, "add chain inet lab out { type nat hook postrouting priority 100; }; add rule inet lab out oifname "+testhost.NIC+" masquerade")
	// A forwarded packet solicits its neighbour only from a link-local address, which is not ready yet.
	send(t, listenUDP(t, s.host, f.server), net.UDPAddrFromAddrPort(netip.AddrPortFrom(f.client, 9)), nil)
	send(t, listenUDP(t, s.host, gateway.Addr()), net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, 9)), nil)
	return container, address
}

// hostilities are the ways in which the program drops all that the client sends.
var hostilities = map[string]func(*testing.T, *site, family){
	"ban": func(t *testing.T, s *site, f family) { must(t, s.SetBans(hostBans(f.client))) },
	"default deny": func(t *testing.T, s *site, _ family) {
		must(t, s.apply(Policy{Rules: []Rule{{Name: "rest", Drop: true}}}))
	},
	"block list": func(t *testing.T, s *site, f family) {
		table, err := lists.Compile([]netip.Prefix{hostBans(f.client)[0].Prefix})
		must(t, err)
		must(t, s.apply(Policy{Lists: table, ListRoles: []List{{Name: "block", Role: Block}}}))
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
	must(t, peer.SetReadDeadline(time.Now().Add(patience)))
	_, asker, err := peer.ReadFrom(make([]byte, 16))
	must(t, err)
	send(t, peer, asker, []byte("answer"))
}

func say(t *testing.T, from, to net.Conn) {
	t.Helper()
	_, err := from.Write([]byte("words"))
	must(t, err)
	receive(t, to, []byte("words"))
}

// expectDrop fails unless what act sends is dropped.
func (s *site) expectDrop(t *testing.T, act func()) {
	t.Helper()
	before := s.stats(t).Dropped
	act()
	eventually(t, "a packet is dropped", func() bool { return s.stats(t).Dropped > before })
}

func TestRepliesToUnconnectedUDPAndFixedPortsPassOnceTracked(t *testing.T) {
	underEachHostility(t, func(t *testing.T, s *site, f family) {
		conn, err := s.host.ListenPacket("udp", netip.AddrPortFrom(f.server, 123).String())
		fixed := keep(t, conn, err).(*net.UDPConn)
		s.expectDrop(t, func() { s.ask(t, fixed, f) })

		s.track(t)
		for _, ours := range []*net.UDPConn{fixed, listenUDP(t, s.host, f.server)} {
			s.ask(t, ours, f)
			receive(t, ours, []byte("answer"))
			s.expectDrop(t, func() { send(t, listenUDP(t, s.network.Client, f.client), ours.LocalAddr(), nil) })
		}

		listener, err := s.network.Client.Listen("tcp", netip.AddrPortFrom(f.client, 0).String())
		dialer := net.Dialer{Timeout: patience, LocalAddr: &net.TCPAddr{Port: 700}}
		dialled, err := s.host.DialWith(t.Context(), dialer, "tcp", keep(t, listener, err).Addr().String())
		keep(t, dialled, err)
	})
}

func TestRepliesToAMasqueradedContainerPass(t *testing.T) {
	underEachHostility(t, func(t *testing.T, s *site, f family) {
		s.track(t)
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

func TestATrackedInboundFlowIsNoReply(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		s.track(t)
		w := newFlow(t, s.network, f)
		w.expectArrival(t, w.client, 8)
		send(t, w.server, w.client.LocalAddr(), []byte("answer"))
		receive(t, w.client, []byte("answer"))

		// With its listener gone, only tracking can tell this socket from a client's.
		listener, err := s.host.Listen("tcp", netip.AddrPortFrom(f.server, 0).String())
		theirs := dial(t, s.network.Client, keep(t, listener, err).Addr())
		accepted, err := listener.Accept()
		keep(t, accepted, err)
		must(t, listener.Close())

		must(t, s.SetBans(hostBans(f.client)))
		w.expectFiltered(t)
		s.expectDrop(t, func() { _, _ = theirs.Write([]byte("banned")) })
		if replies := s.stats(t).Passes["reply"]; replies != 0 {
			t.Errorf("%d inbound packets passed as replies", replies)
		}
	})
}

func TestConnectionsOlderThanTrackingKeepTheirDirection(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		outbound, theirServer := connect(t, s.host, s.network.Client, f.client)
		_, inbound := connect(t, s.network.Client, s.host, f.server)
		s.track(t)
		must(t, s.SetBans(hostBans(f.client)))

		// In each, the side that did not open it is the first that tracking hears.
		say(t, theirServer, outbound)
		say(t, theirServer, outbound)
		s.expectDrop(t, func() { _, _ = inbound.Write([]byte("the acknowledgement is no reply")) })
	})
}

func TestTrackingIsReportedActiveEvenOnAnIdleHost(t *testing.T) {
	s := &site{rig: newRig(t)}
	if s.tracking(t).Active {
		t.Error("active in a new namespace")
	}
	s.track(t)
	if !s.tracking(t).Active {
		t.Error("not active after a rule that needs it")
	}
}

func TestTheProgramLoadsOnAKernelWithoutTracking(t *testing.T) {
	r := newRig(t)
	spec, err := loadXdp()
	must(t, err)
	// A call that no kernel has is refused as a missing module's is.
	program, inside := spec.Programs[xdpProgCutwater].Instructions, false
	for i, instruction := range program {
		if symbol := instruction.Symbol(); symbol != "" {
			inside = symbol == trackingFunction
		}
		if inside && instruction.IsKfuncCall() {
			program[i] = asm.BuiltinFunc(1 << 20).Call()
		}
	}
	must(t, r.host.Do(func() error {
		collection, untracked, err := loadCollection(spec, ebpf.CollectionOptions{})
		if err == nil {
			collection.Close()
		}
		if untracked == nil {
			t.Error("no reason is given for doing without tracking")
		}
		return err
	}))
}

func TestTrackedRepliesPassALimit(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		s.track(t)
		must(t, s.apply(Policy{Limits: []Limit{{Name: "udp", Protocols: []uint8{unix.IPPROTO_UDP}, Packets: Rate{Count: 1, Period: time.Minute, Burst: 1}}}}))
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
