package e2e_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// The flood is twice what counts as pressure, and ends with the test or after a minute.
const (
	floodBurst    = 4000
	floodInterval = 200 * time.Millisecond
	floodBursts   = 300
)

// siege is an edge whose port 80 gets forged SYNs. The clients' host drops the answers.
type siege struct {
	edge
	network   testhost.Network
	appliance *rig.Appliance
	cpu       int
	bursts    atomic.Int32
}

// sieges take turns among the CPUs.
var sieges atomic.Int32

func newSiege(t *testing.T, f family) *siege {
	for _, program := range []string{"ip", "nft", "ethtool"} {
		rig.Program(t, program)
	}
	network := testhost.NewNetwork(t)
	outside := rig.Inside(t, network.Client)
	s := &siege{edge: edge{f, rig.Inside(t, network.Server), outside.From(f.client), outside.From(f.bystander)}, network: network}
	var usable unix.CPUSet
	must.Succeed(t, unix.SchedGetaffinity(0, &usable))
	for turn := int(sieges.Add(1)) % usable.Count(); turn > 0 || !usable.IsSet(s.cpu); s.cpu++ {
		if usable.IsSet(s.cpu) {
			turn--
		}
	}
	for _, host := range []rig.Host{s.server, s.client} {
		host.Script("cd /proc/sys/net; echo 0 | tee ipv4/ip_forward ipv4/conf/*/rp_filter ipv6/conf/default/accept_dad")
	}
	s.server.Script("ip route add 198.19.0.0/16 via %s; ip route add 2001:db8:f::/64 via %s", ipv4.client, ipv6.client)
	return s
}

// onFloodedCPU runs work where the flood arrives, since each CPU measures its own pressure.
func (s *siege) onFloodedCPU(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &all); err != nil {
		return err
	}
	one.Set(s.cpu)
	if err := unix.SchedSetaffinity(0, &one); err != nil {
		return err
	}
	defer unix.SchedSetaffinity(0, &all) //nolint:errcheck // The thread had this set a moment ago.
	return work()
}

func forgeSYN(buffer gopacket.SerializeBuffer, link layers.Ethernet, to netip.Addr) error {
	tcp := &layers.TCP{SrcPort: layers.TCPPort(1024 + rand.N(60000)), DstPort: 80, Seq: rand.Uint32(), SYN: true, Window: 64240}
	host := 1 + rand.N[byte](250)
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	}
	if to.Is4() {
		link.EthernetType = layers.EthernetTypeIPv4
		ip = &layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolTCP, SrcIP: net.IP{198, 19, rand.N[byte](250), host}, DstIP: to.AsSlice()}
	} else {
		link.EthernetType = layers.EthernetTypeIPv6
		ip = &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: layers.IPProtocolTCP, SrcIP: net.IP{0x20, 1, 0xd, 0xb8, 0, 0xf, 15: host}, DstIP: to.AsSlice()}
	}
	if err := tcp.SetNetworkLayerForChecksum(ip); err != nil {
		return err
	}
	return gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, &link, ip, tcp)
}

// flood returns once the flood is under way.
func (s *siege) flood(t *testing.T) {
	from, err := s.network.Client.Netlink.LinkByName(testhost.NIC)
	must.Succeed(t, err)
	to, err := s.network.Server.Netlink.LinkByName(testhost.NIC)
	must.Succeed(t, err)
	var socket int
	must.Succeed(t, s.network.Client.Do(func() (err error) {
		socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		return err
	}))
	t.Cleanup(func() { unix.Close(socket) })
	must.Succeed(t, unix.Bind(socket, &unix.SockaddrLinklayer{Ifindex: from.Attrs().Index}))

	link := layers.Ethernet{SrcMAC: from.Attrs().HardwareAddr, DstMAC: to.Attrs().HardwareAddr}
	var sender sync.WaitGroup
	t.Cleanup(sender.Wait)
	sender.Go(func() {
		if err := s.onFloodedCPU(func() error { return s.send(t.Context(), socket, link) }); err != nil {
			t.Error(err)
		}
	})
	must.Eventually(t, "the flood", func() bool { return s.bursts.Load() >= 2 })
}

func (s *siege) send(ctx context.Context, socket int, link layers.Ethernet) error {
	buffer, ticks := gopacket.NewSerializeBuffer(), time.Tick(floodInterval)
	for ; s.bursts.Load() < floodBursts && ctx.Err() == nil; <-ticks {
		for range floodBurst {
			if err := forgeSYN(buffer, link, s.family.server); err != nil {
				return err
			}
			_, _ = unix.Write(socket, buffer.Bytes()) // a full queue loses a frame, as in any flood
		}
		s.bursts.Add(1)
	}
	return nil
}

func (s *siege) wantServed(t *testing.T, body string) {
	t.Helper()
	must.Succeed(t, s.onFloodedCPU(func() error { return check(body)(s.client.Get(s.port(80), "/")) }))
}

func (s *siege) warning() string {
	for _, warning := range s.appliance.Status().Warnings {
		if warning.Code == "syn_cookies" {
			return warning.Message
		}
	}
	return ""
}

// start runs Cutwater, which must have nothing to say of cookies while there is no flood.
func (s *siege) start(t *testing.T) {
	s.appliance = s.server.Cutwater(filtering + "  - {address: \":81\", routes: [{respond: {status: 200, body: elsewhere}}]}\n")
	if warning := s.warning(); strings.Contains(warning, "Linux 6.9") {
		testhost.Skip(t, warning)
	} else if warning != "" {
		t.Errorf("with no flood, the warning is %q", warning)
	}
}

func (s *siege) awaitAnswers(t *testing.T) {
	t.Helper()
	before := s.appliance.Stats().Packets.Answered
	must.Eventually(t, "answers from XDP", func() bool { return s.appliance.Stats().Packets.Answered > before+floodBurst/2 })
	if warning := s.warning(); warning != "" {
		t.Errorf("XDP answers, but the warning is %q", warning)
	}
}

func (s *siege) awaitWarning(t *testing.T, cause string) {
	t.Helper()
	must.Eventually(t, "a warning of "+cause, func() bool { return strings.Contains(s.warning(), cause) })
}

func nft(hook, rule string) string {
	return fmt.Sprintf("nft 'table inet guard { chain first { type %s priority 0; %s; }; }'", hook, rule)
}

// addSideCable joins the hosts by a second, unfiltered interface.
func (s *siege) addSideCable(t *testing.T) {
	must.Succeed(t, netlab.Connect(netlab.End{Host: s.network.Server, NIC: "side"}, netlab.End{Host: s.network.Client, NIC: "side"}))
	s.addressSide()
}

// addSideTunnel is addSideCable with no Ethernet header.
func (s *siege) addSideTunnel(t *testing.T) {
	var relays sync.WaitGroup
	t.Cleanup(relays.Wait)
	var ends []*os.File
	for _, host := range []*netlab.Host{s.network.Server, s.network.Client} {
		tunnel := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: "side"}, Mode: netlink.TUNTAP_MODE_TUN, Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true}
		must.Succeed(t, host.Do(func() error { return netlink.LinkAdd(tunnel) }))
		t.Cleanup(func() { tunnel.Fds[0].Close() })
		ends = append(ends, tunnel.Fds[0])
	}
	s.addressSide()
	for i, from := range ends {
		relays.Go(func() { _, _ = io.Copy(struct{ io.Writer }{ends[1-i]}, struct{ io.Reader }{from}) }) // a packet at a time
	}
}

func (s *siege) addressSide() {
	const script = `ip link set side up; echo 0 >/proc/sys/net/ipv4/conf/side/rp_filter
		ip address add %s/24 dev side; ip address add %s/64 dev side nodad`
	s.server.Script(script, sideWay[ipv4].server, sideWay[ipv6].server)
	s.client.Script(script, sideWay[ipv4].client, sideWay[ipv6].client)
}

func eachSiege(t *testing.T, test func(*testing.T, *siege)) {
	for _, f := range []family{ipv4, ipv6} {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			test(t, newSiege(t, f))
		})
	}
}
