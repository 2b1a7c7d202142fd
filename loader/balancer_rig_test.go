package loader

import (
	"bytes"
	"maps"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
)

const (
	xdpRedirect = 4
	loopback    = 1 // the interface on which the kernel's test frames arrive
)

// balanced is one family's client, balanced address and first server.
type balanced struct{ client, front, server netip.Addr }

var (
	balanced4 = balanced{netip.MustParseAddr("198.18.7.7"), netip.MustParseAddr("198.19.0.80"), netip.MustParseAddr("198.19.1.1")}
	balanced6 = balanced{netip.MustParseAddr("2001:db8:7::7"), netip.MustParseAddr("2001:db8:f::80"), netip.MustParseAddr("2001:db8:5::1")}
)

func inBothBalancedFamilies(t *testing.T, test func(*testing.T, rig, balanced)) {
	t.Run("IPv4", func(t *testing.T) { test(t, newRig(t), balanced4) })
	t.Run("IPv6", func(t *testing.T) { test(t, newRig(t), balanced6) })
}

// balancer has port 80. Each server's Ethernet address ends in its index.
func (f balanced) balancer(protocol uint8, weights ...int) Balancer {
	b := Balancer{Name: layers.IPProtocol(protocol).String(), Address: netip.AddrPortFrom(f.front, 80), Protocol: protocol}
	address := f.server
	for i, weight := range weights {
		hop := Hop{Interface: loopback, From: [6]byte{2, 0, 0, 0, 0, 1}, To: [6]byte{2, 0, 0, 0, 1, byte(i)}, MTU: 1500, Source: f.server.Prev()}
		b.Servers = append(b.Servers, Server{address, weight, ServerState{AllFlows, hop}})
		address = address.Next()
	}
	return b
}

func (f balanced) web(weights ...int) Balancer { return f.balancer(unix.IPPROTO_TCP, weights...) }

func (f balanced) sends(p payload) packet {
	return packet{from: f.client, to: f.front, hopLimit: 64, payload: p}
}

// errorAbout is a router's "too big" for the start of a packet.
func (f balanced) errorAbout(quoted packet, length int) packet {
	quote := quoted.frame()[14:]
	p := payload{layers.IPProtocolICMPv6, []byte{0: 2, 7: 0}}
	if f.front.Is4() {
		p = payload{layers.IPProtocolICMPv4, []byte{0: 3, 1: 4, 7: 0}}
	}
	p.bytes = append(p.bytes, quote[:min(length, len(quote))]...)
	return packet{from: f.client.Next(), to: f.front, hopLimit: 64, payload: p}
}

func (f balanced) headerSize() int {
	if f.front.Is4() {
		return 20
	}
	return 40
}

// ofSize is an ACK in an IP packet of that many bytes.
func (f balanced) ofSize(size int) packet {
	p := ack(5000, 80)
	p.bytes = append(p.bytes, bytes.Repeat([]byte{0xa5}, size-f.headerSize()-len(p.bytes))...)
	return f.sends(p)
}

func segment(from uint16, flags layers.TCP) payload {
	flags.SrcPort, flags.DstPort = layers.TCPPort(from), 80
	return payload{layers.IPProtocolTCP, serialize(&flags)}
}

func balancing(balancers ...Balancer) Policy { return Policy{Balancers: balancers} }

func (r rig) run(t *testing.T, frame []byte) (verdict uint32, out []byte) {
	t.Helper()
	run := ebpf.RunOptions{Data: frame, DataOut: make([]byte, len(frame)+256)}
	must.Succeed(t, r.host.Do(func() (err error) {
		verdict, err = r.current.program.Run(&run)
		return err
	}))
	return verdict, run.DataOut
}

// transmit returns the frame that leaves, having checked that it was counted once, as the reason.
func (r rig) transmit(t *testing.T, p packet, reason xdpReason) []byte {
	t.Helper()
	before, others := r.sent(t), r.reasons(t)
	verdict, out := r.run(t, p.frame())
	before[reason]++
	if after := r.sent(t); verdict != xdpTX || !maps.Equal(after, before) || !maps.Equal(others, r.reasons(t)) {
		t.Fatalf("verdict %d with the counters %v and %v, want %v", verdict, after, r.reasons(t), before)
	}
	return out
}

func (r rig) sent(t *testing.T) map[xdpReason]uint64 {
	counts := map[xdpReason]uint64{}
	for _, reason := range []xdpReason{xdpReasonFORWARD_BALANCER, xdpReasonANSWER_TOO_BIG, xdpReasonANSWER_COOKIE} {
		count, err := sumOverCPUs(r.current.maps[xdpMapReasons], uint32(reason))
		must.Succeed(t, err)
		counts[reason] = count
	}
	return counts
}

// serverOf returns the index of the server that gets the packet.
func (r rig) serverOf(t *testing.T, p packet) int {
	t.Helper()
	verdict, out := r.run(t, p.frame())
	if verdict != xdpTX || out[4] != 1 {
		t.Fatalf("verdict %d, frame %x", verdict, out)
	}
	return int(out[5])
}

// serversOf sends a packet from each of 100 ports.
func (r rig) serversOf(t *testing.T, f balanced, from func(port uint16) payload) (servers []int) {
	t.Helper()
	for port := range uint16(100) {
		servers = append(servers, r.serverOf(t, f.sends(from(1000+port))))
	}
	return servers
}

func opening(port uint16) payload    { return segment(port, layers.TCP{SYN: true}) }
func continuing(port uint16) payload { return ack(port, 80) }
func querying(port uint16) payload   { return udp(port, 80) }

func (r rig) admit(t *testing.T, b Balancer, index int, admits Admission) {
	t.Helper()
	server := b.Servers[index]
	must.Succeed(t, r.SetServers(b.Name, map[netip.Addr]ServerState{server.Address: {admits, server.Hop}}))
}

func (r rig) firstServers(t *testing.T) []ServerStats {
	t.Helper()
	balancers, err := r.Balancers()
	must.Succeed(t, err)
	return balancers[0].Servers
}

// ageFlows makes every flow in the table look that many ticks older.
func (r rig) ageFlows(t *testing.T, ticks uint64) {
	const mask = flowCell(1<<xdpBalancerShapeFLOW_TIME_BITS-1) << flowTimeShift
	memory, err := mapMemory(r.current.maps[xdpMapFlows])
	must.Succeed(t, err)
	cells := flowCells(memory)
	for i, cell := range cells {
		if cell != 0 {
			cells[i] = cell&^mask | (cell-flowCell(ticks<<flowTimeShift))&mask
		}
	}
	must.Succeed(t, unix.Munmap(memory))
}

// onesSum is 0xffff over bytes that hold their own Internet checksum.
func onesSum(parts ...[]byte) (sum int) {
	for i, b := range bytes.Join(parts, nil) {
		sum += int(b) << (8 - i%2*8)
	}
	return (sum-1)%0xffff + 1
}
