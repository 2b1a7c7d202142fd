package loader

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

type family struct {
	name                      string
	server, client, bystander netip.Addr
}

var (
	ipv4 = family{"IPv4", testhost.Server4, testhost.Client4, testhost.Bystander4}
	ipv6 = family{"IPv6", testhost.Server6, testhost.Client6, testhost.Bystander6}
)

// site is a rig that filters the server's end of a real cable.
type site struct {
	rig
	network testhost.Network
	dir     string
}

func newSite(t *testing.T) *site {
	s := &site{network: testhost.NewNetwork(t), dir: testhost.PinDir(t)}
	s.open(t)
	s.mustAttach(t, testhost.NIC, Native)
	return s
}

func (s *site) open(t *testing.T) { s.rig = openRig(t, s.network.Server, s.dir) }

func inBothFamilies(t *testing.T, test func(*testing.T, *site, family)) {
	for _, f := range []family{ipv4, ipv6} {
		t.Run(f.name, func(t *testing.T) { test(t, newSite(t), f) })
	}
}

func keep[T io.Closer](t *testing.T, socket T, err error) T {
	t.Helper()
	must.Succeed(t, err)
	t.Cleanup(func() { socket.Close() })
	return socket
}

func listenUDP(t *testing.T, host *netlab.Host, address netip.Addr) *net.UDPConn {
	conn, err := host.ListenPacket("udp", netip.AddrPortFrom(address, 0).String())
	return keep(t, conn, err).(*net.UDPConn)
}

func dial(t *testing.T, host *netlab.Host, to net.Addr) net.Conn {
	conn, err := host.DialWith(t.Context(), net.Dialer{Timeout: must.Patience}, to.Network(), to.String())
	return keep(t, conn, err)
}

func connect(t *testing.T, from, to *netlab.Host, address netip.Addr) (dialled, accepted net.Conn) {
	listener, err := to.Listen("tcp", netip.AddrPortFrom(address, 0).String())
	dialled = dial(t, from, keep(t, listener, err).Addr())
	accepted, err = listener.Accept()
	return dialled, keep(t, accepted, err)
}

func send(t *testing.T, from *net.UDPConn, to net.Addr, message []byte) {
	t.Helper()
	_, err := from.WriteTo(message, to)
	must.Succeed(t, err)
}

func receive(t *testing.T, conn net.Conn, want []byte) {
	t.Helper()
	must.Succeed(t, conn.SetReadDeadline(time.Now().Add(must.Patience)))
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	if err != nil || !bytes.Equal(got, want) {
		t.Fatalf("received %.20q, %v; want %.20q", got, err, want)
	}
}

// flow sends datagrams to the server from the client and from the bystander.
type flow struct{ server, client, bystander *net.UDPConn }

func newFlow(t *testing.T, network testhost.Network, f family) flow {
	w := flow{listenUDP(t, network.Server, f.server), listenUDP(t, network.Client, f.client), listenUDP(t, network.Client, f.bystander)}
	w.expectArrival(t, w.bystander, 8) // resolves the neighbour
	return w
}

func (w flow) expectArrival(t *testing.T, from *net.UDPConn, size int) {
	t.Helper()
	message := bytes.Repeat([]byte("+"), size)
	send(t, from, w.server.LocalAddr(), message)
	receive(t, w.server, message)
}

// expectFiltered needs no counters: the bystander's later datagram comes first.
func (w flow) expectFiltered(t *testing.T) {
	t.Helper()
	send(t, w.client, w.server.LocalAddr(), []byte("banned"))
	w.expectArrival(t, w.bystander, 6)
}

func (r rig) awaitBanDrops(t *testing.T, count uint64) {
	t.Helper()
	must.Eventually(t, "the drops are counted", func() bool { return r.stats(t).Drops["ban"] >= count })
	if got := r.stats(t).Drops["ban"]; got != count {
		t.Errorf("%d drops, want %d", got, count)
	}
}

func TestABanDropsRealTrafficAndSparesOthers(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		must.Succeed(t, s.SetBans(hostBans(f.client, testhost.Client4)))
		w := newFlow(t, s.network, f)
		w.expectFiltered(t)
		s.awaitBanDrops(t, 1)
		must.Eventually(t, "the interface's count equals the verdicts'", func() bool {
			stats := s.stats(t)
			nic := stats.Interfaces[0]
			return nic.Name == testhost.NIC && nic.Packets == stats.Received() && nic.Bytes >= 42*nic.Packets
		})
		must.Succeed(t, s.ReplaceBans(nil))
		w.expectArrival(t, w.client, 8)
	})
}

func TestFragmentsArriveWholeOrNotAtAll(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		must.Succeed(t, s.SetBans(hostBans(f.client)))
		w := newFlow(t, s.network, f)
		send(t, w.client, w.server.LocalAddr(), make([]byte, 4000))
		w.expectArrival(t, w.bystander, 4000)
		s.awaitBanDrops(t, 3)
	})
}

func TestJumboFramesAreFilteredNatively(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		s.network.Unplug(t)
		s.network.Connect(t, 9000)
		s.mustAttach(t, testhost.NIC, Native)
		must.Succeed(t, s.SetBans(hostBans(f.client)))
		w := newFlow(t, s.network, f)
		send(t, w.client, w.server.LocalAddr(), make([]byte, 8900))
		w.expectArrival(t, w.bystander, 8900)
		s.awaitBanDrops(t, 1)
		if got := s.stats(t).Interfaces[0].Bytes; got < 2*8900 {
			t.Errorf("counted %d bytes, less than the two frames", got)
		}
	})
}

func TestRepliesToTheHostsOwnSocketsPassUnderABan(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		must.Succeed(t, s.SetBans(hostBans(f.client)))
		message := []byte("reply")

		ours, theirs := connect(t, s.network.Server, s.network.Client, f.client)
		_, err := theirs.Write(message)
		must.Succeed(t, err)
		receive(t, ours, message)

		peer := listenUDP(t, s.network.Client, f.client)
		ours = dial(t, s.network.Server, peer.LocalAddr())
		send(t, peer, ours.LocalAddr(), message)
		receive(t, ours, message)

		if stats := s.stats(t); stats.passes["reply"] < 3 || stats.Dropped != 0 {
			t.Errorf("passed %v and dropped %v", stats.passes, stats.Drops)
		}
		send(t, listenUDP(t, s.network.Client, f.client), ours.LocalAddr(), message)
		s.awaitBanDrops(t, 1)
	})
}

func TestAServerOnAHighPortIsNotTakenForAClient(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, s *site, f family) {
		theirs, _ := connect(t, s.network.Client, s.network.Server, f.server)
		must.Succeed(t, s.SetBans(hostBans(f.client)))
		_, err := theirs.Write([]byte("banned"))
		must.Succeed(t, err)
		must.Eventually(t, "the connection's data is dropped", func() bool { return s.stats(t).Drops["ban"] > 0 })
		newFlow(t, s.network, f).expectFiltered(t)
		if replies := s.stats(t).passes["reply"]; replies != 0 {
			t.Errorf("%d packets for servers passed as replies", replies)
		}
	})
}
