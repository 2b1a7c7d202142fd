package loader

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

// openTun makes an interface that lasts as long as the file is open.
func openTun(t *testing.T, host *netlab.Host, name string) *os.File {
	if _, err := os.Stat("/dev/net/tun"); err != nil {
		testhost.Skip(t, "needs tun: "+err.Error())
	}
	tun := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: name}, Mode: netlink.TUNTAP_MODE_TUN, Flags: netlink.TUNTAP_NO_PI, NonPersist: true, Queues: 1}
	must.Succeed(t, host.Do(func() error { return netlink.LinkAdd(tun) }))
	t.Cleanup(func() { tun.Fds[0].Close() })
	return tun.Fds[0]
}

// address gives the two ends of a tunnel the addresses of a testhost.Network.
func address(t *testing.T, network testhost.Network) {
	for host, addresses := range map[*netlab.Host][]netip.Addr{
		network.Server: {ipv4.server, ipv6.server},
		network.Client: {ipv4.client, ipv4.bystander, ipv6.bystander, ipv6.client},
	} {
		for _, address := range addresses {
			must.Succeed(t, host.AddAddresses(testhost.NIC, netip.PrefixFrom(address, map[bool]int{true: 16, false: 48}[address.Is4()])))
		}
		must.Succeed(t, host.Netlink.LinkSetUp(device(t, host, testhost.NIC)))
	}
}

// joinByTun carries packets between two hosts, as a VPN does, until part is called.
func joinByTun(t *testing.T, network testhost.Network) (part func()) {
	ours, theirs := openTun(t, network.Server, testhost.NIC), openTun(t, network.Client, testhost.NIC)
	address(t, network)
	var carriers sync.WaitGroup
	for from, to := range map[io.Reader]io.Writer{ours: theirs, theirs: ours} {
		carriers.Go(func() {
			for packet := make([]byte, 2000); ; {
				size, err := from.Read(packet)
				if err != nil {
					return
				}
				_, _ = to.Write(packet[:size])
			}
		})
	}
	part = func() { ours.Close(); theirs.Close(); carriers.Wait() }
	t.Cleanup(part)
	return part
}

func newUnjoinedSite(t *testing.T) *site {
	s := &site{network: testhost.Network{Server: testhost.NewHost(t), Client: testhost.NewHost(t)}, dir: testhost.PinDir(t)}
	s.open(t)
	return s
}

// expectFirewall needs the families' clients banned.
func (s *site) expectFirewall(t *testing.T, families ...family) {
	t.Helper()
	for _, f := range families {
		before := s.stats(t).Drops["ban"]
		w := newFlow(t, s.network, f)
		w.expectFiltered(t)
		s.awaitBanDrops(t, before+1)
		w.expectArrival(t, w.bystander, 4000)
		s.ask(t, w.server, f)
		receive(t, w.server, []byte("answer"))
	}
}

func TestAnInterfaceWithNoEthernetHeaderIsFiltered(t *testing.T) {
	s := newUnjoinedSite(t)
	part, bans := joinByTun(t, s.network), hostBans(ipv4.client, ipv6.client)
	must.Succeed(t, s.SetBans(bans))
	for _, mode := range []Mode{Generic, Auto} {
		s.mustAttach(t, testhost.NIC, mode)
		s.expectFirewall(t, ipv4, ipv6)
	}
	must.Succeed(t, s.apply(Policy{}))
	s.expectFirewall(t, ipv4, ipv6)

	must.Succeed(t, s.Close())
	s.open(t)
	s.expectFirewall(t, ipv4, ipv6)

	// An earlier version knew neither framings nor egress.
	must.Succeed(t, s.host.Do(s.nics[testhost.NIC].unhookEgress))
	must.Succeed(t, s.Close())
	must.Succeed(t, os.RemoveAll(filepath.Join(s.dir, linksDir, testhost.NIC, "egress")))
	layout := filepath.Join(s.dir, currentDir, "layout")
	must.Succeed(t, os.Remove(layout))
	must.Succeed(t, os.Symlink("7", layout))
	s.open(t)
	must.Succeed(t, s.ReplaceBans(bans))
	must.Succeed(t, s.apply(Policy{}))
	s.expectFirewall(t, ipv4, ipv6)

	part()
	joinByTun(t, s.network)
	must.Succeed(t, s.host.Do(func() error { s.reattach(); return nil }))
	s.expectFirewall(t, ipv4, ipv6)
	if entries := s.mapStats(t, xdpMapFramings).Entries; entries != 1 {
		t.Errorf("%d interfaces are noted", entries)
	}
}

func TestEthernetMayTakeTheIndexOfATunnel(t *testing.T) {
	s := newUnjoinedSite(t)
	part := joinByTun(t, s.network)
	s.mustAttach(t, testhost.NIC, Auto)
	index := device(t, s.host, testhost.NIC).Attrs().Index
	part()
	must.Succeed(t, s.host.Netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br0", Index: index}}))
	s.mustAttach(t, "br0", Auto)
	if entries := s.mapStats(t, xdpMapFramings).Entries; entries != 0 {
		t.Errorf("%d interfaces are noted", entries)
	}
}

func TestALinkTypeThatTheProgramCannotReadIsRefused(t *testing.T) {
	r := newRig(t)
	tun, err := openTun(t, r.host, "ib0").SyscallConn()
	must.Succeed(t, err)
	must.Succeed(t, tun.Control(func(fd uintptr) { must.Succeed(t, unix.IoctlSetInt(int(fd), unix.TUNSETLINK, unix.ARPHRD_INFINIBAND)) }))
	_, err = r.attachTo("ib0", Auto)
	expectError(t, err, "cannot read the link type infiniband")
}

func TestTheKernelAnswersSYNsOnATunnel(t *testing.T) {
	s := newUnjoinedSite(t)
	joinByTun(t, s.network)
	listener, err := s.host.Listen("tcp", netip.AddrPortFrom(ipv4.server, 80).String())
	must.Succeed(t, s.apply(Policy{Services: []netip.AddrPort{netip.AddrPortFrom(ipv4.server, 80)}, SYNCookies: CookiesAlways}))
	s.mustAttach(t, testhost.NIC, Auto)
	dial(t, s.network.Client, keep(t, listener, err).Addr())
	if answered := s.stats(t).Answered; answered != 0 {
		t.Errorf("XDP answered %d", answered)
	}
}

// The kernel's test frames arrive on loopback, so that is declared to have no header.
func TestWithNoHeaderEachPacketGetsEthernetsVerdict(t *testing.T) {
	framed, unframed := newPipeline(t), newPipeline(t)
	must.Succeed(t, unframed.host.Do(func() error { return unframed.current.program.framings.set(loopback, xdpFramingFRAMING_NONE) }))
	compared := 0
	for _, frame := range bannedFrames() {
		if bytes.Equal(frame[12:14], blankEthernetHeader(frame[14:])[12:]) {
			unframed.expect(t, fmt.Sprintf("%x", frame), frame[14:], framed.judge(t, frame))
			compared++
		}
	}
	if compared < 2 {
		t.Errorf("only %d frames were compared", compared)
	}
	unframed.expect(t, "MPLS", []byte{0x00, 0x06, 0x41, 0x40, 59: 0}, "not_ip")
	unframed.expect(t, "a priority tag", append([]byte{0x20, 0x00}, synFrom(banned4, 80)[12:]...), "malformed")
}

func TestSamplesFromATunnelReadAsEthernet(t *testing.T) {
	s := newUnjoinedSite(t)
	joinByTun(t, s.network)
	s.mustAttach(t, testhost.NIC, Auto)
	must.Succeed(t, s.SetBans(hostBans(ipv4.client, ipv6.client)))
	c := s.capture(t, "ban")
	for _, f := range []family{ipv4, ipv6} {
		newFlow(t, s.network, f).expectFiltered(t)
		sample, err := c.Next(t.Context())
		must.Succeed(t, err)
		read := gopacket.NewPacket(sample.Data, layers.LayerTypeEthernet, gopacket.Default)
		if body := read.ApplicationLayer(); body == nil || string(body.Payload()) != "banned" || sample.Length != len(sample.Data) {
			t.Errorf("%d bytes read as %v", sample.Length, read)
		}
	}
}

// expectBalancing has a balancer forward from the tunnel to a server on Ethernet.
func (s *site) expectBalancing(t *testing.T, f family, answersTooBig bool) {
	t.Helper()
	backend, front := testhost.NewHost(t), netip.AddrPortFrom(f.server, 80)
	nic := "to" + f.name
	must.Succeed(t, netlab.Connect(netlab.End{Host: s.host, NIC: nic},
		netlab.End{Host: backend, NIC: nic, Addresses: []netip.Prefix{netip.PrefixFrom(f.server, 16)}}))
	out := device(t, s.host, nic).Attrs()
	hop := Hop{Interface: out.Index, MTU: 1280, From: [6]byte(out.HardwareAddr), To: [6]byte(device(t, backend, nic).Attrs().HardwareAddr)}
	must.Succeed(t, s.apply(balancing(Balancer{Name: "udp", Address: front, Protocol: unix.IPPROTO_UDP, Servers: []Server{{f.server.Next(), 1, ServerState{AllFlows, hop}}}})))

	server, err := backend.ListenPacket("udp", front.String())
	client, err2 := s.network.Client.DialWith(t.Context(), net.Dialer{LocalAddr: &net.UDPAddr{IP: f.bystander.AsSlice()}}, "udp", front.String())
	say(t, keep(t, client, err2), keep(t, server, err).(net.Conn))
	if !answersTooBig {
		return
	}
	_, err = client.Write(make([]byte, 1300))
	must.Succeed(t, err)
	must.Succeed(t, client.SetReadDeadline(time.Now().Add(must.Patience)))
	_, err = client.Read(make([]byte, 1))
	expectError(t, err, unix.EMSGSIZE.Error())
}

func TestABalancerForwardsFromATunnel(t *testing.T) {
	s := newUnjoinedSite(t)
	joinByTun(t, s.network)
	s.mustAttach(t, testhost.NIC, Auto)
	s.expectBalancing(t, ipv4, true)
	s.expectBalancing(t, ipv6, true)
}
