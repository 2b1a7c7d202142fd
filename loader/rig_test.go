package loader

import (
	"maps"
	"net"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/loader/lists"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const xdpDrop, xdpPass = 1, 2

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(string, ...any)
}

// rig is a Datapath that works inside a private host.
type rig struct {
	*Datapath
	host *netlab.Host
}

func newRig(t testing.TB) rig { return openRig(t, testhost.NewHost(t), "") }

func openRig(t testing.TB, host *netlab.Host, dir string) rig {
	t.Helper()
	r := rig{host: host}
	must.Succeed(t, host.Do(func() (err error) {
		r.Datapath, err = Open(dir)
		return err
	}))
	t.Cleanup(func() { must.Succeed(t, r.Close()) })
	return r
}

func (r rig) apply(policy Policy) error { return r.host.Do(func() error { return r.Apply(policy) }) }

func (r rig) attachTo(name string, mode Mode) (attachment Attachment, err error) {
	err = r.host.Do(func() error {
		attachment, err = r.Attach(name, mode)
		return err
	})
	return attachment, err
}

func (r rig) mustAttach(t tester, name string, mode Mode) Attachment {
	t.Helper()
	attachment, err := r.attachTo(name, mode)
	must.Succeed(t, err)
	return attachment
}

func (r rig) stats(t tester) (stats Stats) {
	t.Helper()
	must.Succeed(t, r.host.Do(func() (err error) {
		stats, err = r.Stats()
		return err
	}))
	return stats
}

func (r rig) mapStats(t tester, name string) MapStats {
	for _, m := range r.stats(t).Maps {
		if m.Name == name {
			return m
		}
	}
	t.Fatalf("no map is named %s", name)
	return MapStats{}
}

func (r rig) reasons(t tester) map[string]uint64 {
	passes, _, err := r.current.countReasons(xdpMapReasons, passNames)
	must.Succeed(t, err)
	drops, _, err := r.current.countReasons(xdpMapReasons, dropNames)
	must.Succeed(t, err)
	maps.Copy(passes, drops)
	return passes
}

// judge runs a frame through the program and returns its reason. It fails
// unless exactly one counter moved, by one, and the verdict fits it.
func (r rig) judge(t tester, frame []byte) string {
	t.Helper()
	before := r.reasons(t)
	var verdict uint32
	must.Succeed(t, r.host.Do(func() (err error) {
		verdict, err = r.current.program.Run(&ebpf.RunOptions{Data: frame})
		return err
	}))
	moved := r.reasons(t)
	maps.DeleteFunc(moved, func(reason string, count uint64) bool { return count == before[reason] })
	for reason, count := range moved {
		want := uint32(xdpPass)
		for _, drop := range dropNames {
			if drop == reason {
				want = xdpDrop
			}
		}
		if len(moved) == 1 && count == before[reason]+1 && verdict == want {
			return reason
		}
	}
	t.Fatalf("verdict %d moved the counters %v, from %v", verdict, moved, before)
	return ""
}

func (r rig) expect(t *testing.T, what string, frame []byte, want string) {
	t.Helper()
	if got := r.judge(t, frame); got != want {
		t.Errorf("%s: reason %q, want %q", what, got, want)
	}
}

func hostBans(addresses ...netip.Addr) (bans []Ban) {
	for _, address := range addresses {
		bans = append(bans, Ban{Prefix: netip.PrefixFrom(address, address.BitLen()), Host: Forever})
	}
	return bans
}

func trusting(t tester, addresses ...netip.Addr) Policy {
	var prefixes []netip.Prefix
	for _, ban := range hostBans(addresses...) {
		prefixes = append(prefixes, ban.Prefix)
	}
	table, err := lists.Compile(prefixes)
	must.Succeed(t, err)
	return Policy{Lists: table, ListRoles: []List{{Name: "proxies", Role: Exempt}}}
}

// packet describes a frame. Its zero fields give a plain one to the server.
type packet struct {
	from, to netip.Addr
	tags     int
	hopLimit uint8
	options  int    // IPv4 only: words of options
	fragment uint16 // IPv4 only: the flags and the offset
	payload
}

// payload is what follows the IP header.
type payload struct {
	protocol layers.IPProtocol
	bytes    []byte
}

func serialize(parts ...gopacket.SerializableLayer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, parts...); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

func syn(port uint16) payload {
	return payload{layers.IPProtocolTCP, serialize(&layers.TCP{SrcPort: 5000, DstPort: layers.TCPPort(port), SYN: true})}
}

func ack(from, to uint16) payload {
	return payload{layers.IPProtocolTCP, serialize(&layers.TCP{SrcPort: layers.TCPPort(from), DstPort: layers.TCPPort(to), ACK: true})}
}

func udp(from, to uint16) payload {
	header := &layers.UDP{SrcPort: layers.UDPPort(from), DstPort: layers.UDPPort(to)}
	return payload{layers.IPProtocolUDP, serialize(header, gopacket.Payload("datagram"))}
}

func icmp6(kind byte) payload { return payload{layers.IPProtocolICMPv6, []byte{0: kind, 23: 0}} }

// behind puts the shortest extension header of each kind, in order, before p.
func (p payload) behind(kinds ...layers.IPProtocol) payload {
	for i := len(kinds) - 1; i >= 0; i-- {
		header := []byte{0: byte(p.protocol), 7: 0}
		if kinds[i] == layers.IPProtocolAH {
			header = []byte{0: byte(p.protocol), 1: 4, 23: 0}
		}
		p = payload{kinds[i], append(header, p.bytes...)}
	}
	return p
}

func (p payload) fragment6(offset uint16, more bool) payload {
	header := &layers.IPv6Fragment{NextHeader: p.protocol, FragmentOffset: offset, MoreFragments: more}
	return payload{layers.IPProtocolIPv6Fragment, serialize(header, gopacket.Payload(p.bytes))}
}

func (p payload) cut(length int) payload { return payload{p.protocol, p.bytes[:length]} }

func (p packet) frame() []byte {
	var ip gopacket.SerializableLayer
	kind, to := layers.EthernetTypeIPv6, testhost.Server6
	if p.from.Is4() {
		kind, to = layers.EthernetTypeIPv4, testhost.Server4
	}
	if p.to.IsValid() {
		to = p.to
	}
	if p.from.Is4() {
		header := &layers.IPv4{Version: 4, TTL: p.hopLimit, Protocol: p.protocol, SrcIP: p.from.AsSlice(), DstIP: to.AsSlice(),
			Flags: layers.IPv4Flag(p.fragment >> 13), FragOffset: p.fragment & 0x1fff}
		for range 4 * p.options {
			header.Options = append(header.Options, layers.IPv4Option{OptionType: 1, OptionLength: 1})
		}
		header.Checksum = ^uint16(onesSum(serialize(header, gopacket.Payload(p.bytes))[:20+4*p.options]))
		ip = header
	} else {
		ip = &layers.IPv6{Version: 6, HopLimit: p.hopLimit, NextHeader: p.protocol, SrcIP: p.from.AsSlice(), DstIP: to.AsSlice()}
	}
	parts := []gopacket.SerializableLayer{ip, gopacket.Payload(p.bytes)}
	for tag := range p.tags {
		parts = append([]gopacket.SerializableLayer{&layers.Dot1Q{VLANIdentifier: 7, Type: kind}}, parts...)
		if kind = layers.EthernetTypeDot1Q; tag > 0 {
			kind = layers.EthernetTypeQinQ
		}
	}
	return ethernet(kind, parts...)
}

// ethernet pads the frame to 60 bytes, as a wire does.
func ethernet(kind layers.EthernetType, parts ...gopacket.SerializableLayer) []byte {
	mac := net.HardwareAddr{2, 0, 0, 0, 0, 1}
	return serialize(append([]gopacket.SerializableLayer{&layers.Ethernet{SrcMAC: mac, DstMAC: mac, EthernetType: kind}}, parts...)...)
}

func synFrom(address netip.Addr, port uint16) []byte {
	return packet{from: address, payload: syn(port)}.frame()
}
