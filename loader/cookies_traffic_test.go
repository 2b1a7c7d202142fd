package loader

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

// listenForCookies listens as the daemon does: on every address, and without MPTCP.
func listenForCookies(t *testing.T, host *netlab.Host, port int) (listener net.Listener) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	err := host.Do(func() (err error) {
		listener, err = config.Listen(t.Context(), "tcp", fmt.Sprint(":", port))
		return err
	})
	return keep(t, listener, err)
}

// agreement is one end's view of a connection.
type agreement struct {
	mss                     uint32
	sendScale, receiveScale uint8
	timestamps, sack        bool
}

func agreementOf(t *testing.T, conn net.Conn) agreement {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	must.Succeed(t, err)
	var info *unix.TCPInfo
	must.Succeed(t, raw.Control(func(socket uintptr) { info, err = unix.GetsockoptTCPInfo(int(socket), unix.IPPROTO_TCP, unix.TCP_INFO) }))
	must.Succeed(t, err)
	scales := (*[8]uint8)(unsafe.Pointer(info))[6] // bit fields, which Go's struct leaves out
	return agreement{info.Snd_mss, scales & 0xf, scales >> 4, info.Options&1 != 0, info.Options&2 != 0}
}

// exchange sends data both ways over a new connection. It returns both ends'
// views, and whether XDP answered the SYN.
func (s *site) exchange(t *testing.T, listener net.Listener, to netip.Addr) (client, server agreement, answered bool) {
	t.Helper()
	before := s.stats(t).Answered
	dialled := dial(t, s.network.Client, net.TCPAddrFromAddrPort(netip.AddrPortFrom(to, cookiePort)))
	must.Succeed(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(must.Patience)))
	accepted, err := listener.Accept()
	keep(t, accepted, err)
	message := bytes.Repeat([]byte("cookie"), 50_000)
	for from, to := range map[net.Conn]net.Conn{dialled: accepted, accepted: dialled} {
		written := make(chan error, 1)
		go func() { _, err := from.Write(message); written <- err }()
		receive(t, to, message)
		must.Succeed(t, <-written)
	}
	return agreementOf(t, dialled), agreementOf(t, accepted), s.stats(t).Answered > before
}

func (s *site) expectCookies(t *testing.T, listener net.Listener, to netip.Addr, want bool) {
	t.Helper()
	if _, _, answered := s.exchange(t, listener, to); answered != want {
		t.Errorf("XDP answered: %t, want %t", answered, want)
	}
}

func TestBothEndsAgreeOnACookiesOptions(t *testing.T) {
	for _, row := range []struct {
		name, offAtClient, offAtServer string
		mtu                            int
		timestamps, sack, scaled       bool
	}{
		{"all options", "", "", 1500, true, true, true},
		{"jumbo frames", "", "", 9000, true, true, true},
		{"an odd MTU", "", "", 1433, true, true, true},
		{"a client without SACK", "tcp_sack", "", 1500, true, false, true},
		{"a server without SACK", "", "tcp_sack", 1500, true, false, true},
		{"a client without scaling", "tcp_window_scaling", "", 1500, true, true, false},
		{"a server without scaling", "", "tcp_window_scaling", 1500, true, true, false},
		{"a client without timestamps", "tcp_timestamps", "", 1500, false, false, false},
		{"a server without timestamps", "", "tcp_timestamps", 1340, false, false, false},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.network.Unplug(t)
			s.network.Connect(t, row.mtu)
			s.mustAttach(t, testhost.NIC, Native)
			for host, sysctl := range map[*netlab.Host]string{s.network.Client: row.offAtClient, s.host: row.offAtServer} {
				if sysctl != "" {
					setSysctl(t, host, "net.ipv4."+sysctl, "0")
				}
			}
			listener := listenForCookies(t, s.host, cookiePort)
			able := s.applyCookies(t, cookiePolicy(CookiesAlways))
			for address, headers := range map[netip.Addr]int{ipv4.server: 40, ipv6.server: 60} {
				client, server, answered := s.exchange(t, listener, address)
				if row.timestamps {
					headers += 12
				}
				mirrored := server
				mirrored.sendScale, mirrored.receiveScale = server.receiveScale, server.sendScale
				if answered != able || client != mirrored || int(client.mss) != row.mtu-headers || client.timestamps != row.timestamps ||
					able && (client.sack != row.sack || (client.sendScale > 0) != row.scaled) {
					t.Errorf("%s: answered %t; the client has %+v, the server %+v", address, answered, client, server)
				}
			}
		})
	}
}

func TestCookiesWorkBesideAFirewallThatDropsInvalidPackets(t *testing.T) {
	s := newSite(t)
	const rules = "add table inet guard; add chain inet guard input { type filter hook input priority 0; }; add rule inet guard input ct state invalid drop"
	if output, err := s.host.Command(t.Context(), testhost.RequireProgram(t, "nft"), rules).CombinedOutput(); err != nil {
		t.Fatalf("nft: %v: %s", err, output)
	}
	listener := listenForCookies(t, s.host, cookiePort)
	able := s.applyCookies(t, cookiePolicy(CookiesAlways))
	s.expectCookies(t, listener, ipv4.server, able)
	s.expectCookies(t, listener, ipv6.server, able)

	setSysctl(t, s.host, "net.netfilter.nf_conntrack_tcp_loose", "0")
	must.Succeed(t, s.apply(cookiePolicy(CookiesAlways)))
	s.expectCookies(t, listener, ipv4.server, false)
}

func TestTheKernelsOwnCookiesAreLeftToIt(t *testing.T) {
	s := newSite(t)
	setSysctl(t, s.host, "net.ipv4.tcp_syncookies", "2")
	listener := listenForCookies(t, s.host, cookiePort)
	s.expectCookies(t, listener, ipv4.server, s.applyCookies(t, cookiePolicy(CookiesAlways)))
	must.Succeed(t, s.apply(cookiePolicy(CookiesAuto)))
	if client, server, answered := s.exchange(t, listener, ipv4.server); answered || client.sendScale != server.receiveScale || client.mss != server.mss {
		t.Errorf("answered %t; the client has %+v, the server %+v", answered, client, server)
	}
}

func TestWithNoListenerAClientIsRefused(t *testing.T) {
	s := newSite(t)
	s.applyCookies(t, cookiePolicy(CookiesAlways))
	_, err := s.network.Client.DialContext(t.Context(), "tcp", netip.AddrPortFrom(ipv4.server, cookiePort).String())
	if !errors.Is(err, unix.ECONNREFUSED) || s.stats(t).Answered != 0 {
		t.Errorf("dialling gave %v, and %d SYNs were answered", err, s.stats(t).Answered)
	}
}

func (s *site) acceptors(t *testing.T) (programs []link.AttachedProgram) {
	index := device(t, s.host, testhost.NIC).Attrs().Index
	must.Succeed(t, s.host.Do(func() error {
		found, err := link.QueryPrograms(link.QueryOptions{Target: index, Attach: ebpf.AttachTCXIngress})
		if err == nil {
			programs = found.Programs
		}
		return err
	}))
	return programs
}

func TestTheTCXLinkLivesAndEndsWithTheXDPLink(t *testing.T) {
	s := newSite(t)
	listener := listenForCookies(t, s.host, cookiePort)
	able := s.applyCookies(t, cookiePolicy(CookiesAlways))
	must.Succeed(t, s.Close())
	s.open(t)
	s.expectCookies(t, listener, ipv4.server, able)
	if !able {
		return
	}
	adopted := s.acceptors(t)
	s.applyCookies(t, cookiePolicy(CookiesAlways))
	if swapped := s.acceptors(t); len(adopted) != 1 || len(swapped) != 1 || swapped[0].ID == adopted[0].ID {
		t.Errorf("tcx ran %v, and then %v", adopted, swapped)
	}
	s.expectCookies(t, listener, ipv6.server, true)
	s.mustAttach(t, testhost.NIC, Generic)
	s.expectCookies(t, listener, ipv6.server, true)
	must.Succeed(t, s.host.Do(s.DetachAll))
	if left := s.acceptors(t); len(left) > 0 || Pinned(s.dir) {
		t.Errorf("tcx still runs %v, or pins are left", left)
	}
}

func TestCookiesFollowInterfacesAndAddresses(t *testing.T) {
	s := newSite(t)
	listener := listenForCookies(t, s.host, cookiePort)
	able := s.applyCookies(t, cookiePolicy(CookiesAlways))
	ctx, stop := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		if err := s.host.Do(func() error { return s.Watch(ctx, func(Attachment, error) {}) }); err != nil {
			t.Error(err)
		}
	})
	known := func(address netip.Addr) bool {
		return s.current.maps[xdpMapOwnAddresses].Lookup(ownKey(address), new(bool)) == nil
	}
	s.network.Unplug(t)
	must.Eventually(t, "the address is forgotten", func() bool { return !known(ipv4.server) })
	s.network.Connect(t, 1500)
	must.Eventually(t, "the interface is back", func() bool { return !s.Attachments()[0].Gone })
	added := netip.MustParseAddr("198.18.0.77")
	must.Succeed(t, s.host.AddAddresses(testhost.NIC, netip.PrefixFrom(added, 16)))
	must.Eventually(t, "the new address is known", func() bool { return known(added) == able })
	s.expectCookies(t, listener, added, able)
}

func TestAnACKWithAWrongCookieIsReset(t *testing.T) {
	s := newSite(t)
	listener := listenForCookies(t, s.host, cookiePort)
	s.expectCookies(t, listener, ipv4.server, s.applyCookies(t, cookiePolicy(CookiesAlways)))
	raw, err := s.network.Client.ListenPacket("ip4:tcp", ipv4.client.String())
	keep(t, raw, err)

	wrong := &layers.TCP{SrcPort: 5000, DstPort: cookiePort, Seq: 42, Ack: 12345, ACK: true, Window: 1000}
	must.Succeed(t, wrong.SetNetworkLayerForChecksum(&layers.IPv4{SrcIP: ipv4.client.AsSlice(), DstIP: ipv4.server.AsSlice()}))
	segment := gopacket.NewSerializeBuffer()
	must.Succeed(t, wrong.SerializeTo(segment, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}))
	_, err = raw.WriteTo(segment.Bytes(), &net.IPAddr{IP: ipv4.server.AsSlice()})
	must.Succeed(t, err)

	must.Succeed(t, raw.SetReadDeadline(time.Now().Add(must.Patience)))
	for reply, buffer := new(layers.TCP), make([]byte, 1<<16); !reply.RST || reply.DstPort != wrong.SrcPort; {
		size, _, err := raw.ReadFrom(buffer)
		must.Succeed(t, err)
		must.Succeed(t, reply.DecodeFromBytes(buffer[:size], gopacket.NilDecodeFeedback))
	}
}
