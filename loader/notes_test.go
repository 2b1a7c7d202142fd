package loader

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
)

// talk shows both programs frames between the host and a peer, with no network.
type talk struct {
	rig
	family
}

func inBothTalks(t *testing.T, test func(*testing.T, talk)) {
	for _, f := range []family{ipv4, ipv6} {
		t.Run(f.name, func(t *testing.T) { test(t, talk{newRig(t), f}) })
	}
}

func (k talk) outbound(p payload) []byte {
	return packet{from: k.server, to: k.client, payload: p}.frame()
}
func (k talk) inbound(p payload) []byte { return packet{from: k.client, payload: p}.frame() }

func (k talk) ban(t *testing.T) { must.Succeed(t, k.SetBans(hostBans(k.client))) }

// leave runs the egress program, which must change nothing and let the next one run.
func (r rig) leave(t tester, frame []byte) {
	t.Helper()
	options := ebpf.RunOptions{Data: frame, DataOut: make([]byte, len(frame)+256)}
	verdict, err := r.current.program.egress.Run(&options)
	must.Succeed(t, err)
	if int32(verdict) != -1 || !slices.Equal(options.DataOut, frame) {
		t.Fatalf("egress gave %d, and turned %x into %x", verdict, frame, options.DataOut)
	}
}

// wait makes every note older. A cell's low bits are its time, which may wrap.
func (r rig) wait(t *testing.T, ticks uint64) {
	const timeMask = 1<<28 - 1
	memory, err := mapMemory(r.current.maps[xdpMapNotes])
	must.Succeed(t, err)
	for cell := range slices.Chunk(memory, 8) {
		if bits := binary.NativeEndian.Uint64(cell); bits != 0 {
			binary.NativeEndian.PutUint64(cell, bits&^timeMask|(bits-ticks)&timeMask)
		}
	}
	must.Succeed(t, unix.Munmap(memory))
}

func tcp(from, to uint16, flags layers.TCP) payload {
	flags.SrcPort, flags.DstPort = layers.TCPPort(from), layers.TCPPort(to)
	return payload{layers.IPProtocolTCP, serialize(&flags)}
}

// fragment is the first or the last of a datagram from port 53.
func (k talk) fragment(id, port uint16, first bool) []byte {
	p, offset := udp(53, port), uint16(2)
	if first {
		offset = 0
	}
	if k.client.Is6() {
		frame := k.inbound(p.fragment6(offset, first))
		binary.BigEndian.PutUint16(frame[14+40+4:], id)
		return frame
	}
	if first {
		offset |= 0x2000
	}
	frame := packet{from: k.client, fragment: offset, payload: p}.frame()
	binary.BigEndian.PutUint16(frame[14+4:], id)
	return frame
}

func TestOnlyTheExactAnswerIsAReplyAndOnlyForAWhile(t *testing.T) {
	inBothTalks(t, func(t *testing.T, k talk) {
		k.ban(t)
		k.expect(t, "before the question", k.inbound(udp(53, 40000)), "ban")
		k.leave(t, k.outbound(udp(40000, 53)))
		k.expect(t, "from another port", k.inbound(udp(54, 40000)), "ban")
		k.expect(t, "to another port", k.inbound(udp(53, 40001)), "ban")
		k.expect(t, "to another address", packet{from: k.client, to: k.bystander, payload: udp(53, 40000)}.frame(), "ban")
		k.expect(t, "by TCP", k.inbound(ack(53, 40000)), "ban")
		k.wait(t, 90)
		k.expect(t, "the answer", k.inbound(udp(53, 40000)), "reply")
		k.wait(t, 40)
		k.expect(t, "too late, though the peer kept talking", k.inbound(udp(53, 40000)), "ban")
	})
}

func TestAConnectionIsNotedUntilItCloses(t *testing.T) {
	inBothTalks(t, func(t *testing.T, k talk) {
		const day = 80_000
		k.ban(t)
		theirs := k.inbound(ack(443, 700))
		open := func() {
			k.leave(t, k.outbound(tcp(700, 443, layers.TCP{SYN: true})))
			k.leave(t, k.outbound(ack(700, 443)))
		}
		k.leave(t, k.outbound(ack(700, 443)))
		k.expect(t, "an ACK opens nothing", theirs, "ban")

		open()
		k.wait(t, 5*day)
		k.expect(t, "idle for days", theirs, "reply")
		k.expect(t, "a bare SYN", k.inbound(tcp(443, 700, layers.TCP{SYN: true})), "ban")
		k.leave(t, k.outbound(tcp(700, 443, layers.TCP{FIN: true, ACK: true})))
		k.wait(t, 90)
		k.leave(t, k.outbound(ack(700, 443)))
		k.wait(t, 90)
		k.expect(t, "half closed", theirs, "reply")
		k.wait(t, 40)
		k.expect(t, "closed", theirs, "ban")

		open()
		k.leave(t, k.outbound(tcp(700, 443, layers.TCP{SYN: true, ACK: true})))
		k.leave(t, k.outbound(ack(700, 443)))
		k.expect(t, "opened again by the peer", theirs, "ban")
	})
}

func TestThePeerCannotKeepAClosedConnectionByDrawingResets(t *testing.T) {
	inBothTalks(t, func(t *testing.T, k talk) {
		k.ban(t)
		k.leave(t, k.outbound(tcp(700, 443, layers.TCP{SYN: true})))
		for _, want := range []string{"reply", "ban"} {
			k.leave(t, k.outbound(tcp(700, 443, layers.TCP{RST: true})))
			k.wait(t, 90)
			k.expect(t, "after a reset", k.inbound(ack(443, 700)), want)
		}
	})
}

func TestAServersAnswersOpenNothing(t *testing.T) {
	inBothTalks(t, func(t *testing.T, k talk) {
		// To another address of the host than the one that answers.
		k.expect(t, "the peer's question", packet{from: k.client, to: k.bystander, payload: udp(5000, 123)}.frame(), "default")
		k.ban(t)
		for range 3 {
			k.leave(t, k.outbound(udp(123, 5000)))
			k.expect(t, "while the server talks on", k.inbound(udp(5000, 123)), "ban")
			k.wait(t, 90)
		}
		k.leave(t, k.outbound(udp(123, 123)))
		k.expect(t, "the same port as a client", k.inbound(udp(123, 123)), "reply")
	})
}

func TestAReplyThatNothingWouldDropKeepsItsFlowOurs(t *testing.T) {
	inBothTalks(t, func(t *testing.T, k talk) {
		k.leave(t, k.outbound(udp(123, 123)))
		k.wait(t, 60)
		k.expect(t, "the first answer", k.inbound(udp(123, 123)), "default")
		k.wait(t, 90)
		k.ban(t)
		k.leave(t, k.outbound(udp(123, 123)))
		k.expect(t, "the second", k.inbound(udp(123, 123)), "reply")
	})
}

func TestAFloodNeitherErasesOurFlowsNorOpensAny(t *testing.T) {
	k := talk{newRig(t), ipv4}
	k.leave(t, k.outbound(udp(40000, 53)))
	k.expect(t, "a peer's question", k.inbound(udp(5000, 53)), "default")
	k.leave(t, k.outbound(udp(53, 5000)))
	k.wait(t, 10)

	// The flood lasts until the peer's note is gone from its book, which is the third MiB.
	const sourceOffset = 26
	forged := k.inbound(udp(5000, 53))
	cells := func() (cells []uint64) {
		memory, err := mapMemory(k.current.maps[xdpMapNotes])
		must.Succeed(t, err)
		defer unix.Munmap(memory) //nolint:errcheck // It was just mapped.
		for cell := range slices.Chunk(memory[2<<20:3<<20], 8) {
			cells = append(cells, binary.NativeEndian.Uint64(cell))
		}
		return cells
	}
	heard := slices.Max(cells())
	for source := uint32(240 << 24); slices.Contains(cells(), heard); {
		for range 50_000 {
			source++
			binary.BigEndian.PutUint32(forged[sourceOffset:], source)
			_, err := run(k.current.program.Program, forged)
			must.Succeed(t, err)
		}
	}
	k.ban(t)
	k.leave(t, k.outbound(udp(53, 5000)))
	k.expect(t, "the forgotten peer", k.inbound(udp(5000, 53)), "ban")
	k.expect(t, "the answer to an earlier question", k.inbound(udp(53, 40000)), "reply")
	k.leave(t, k.outbound(udp(40001, 53)))
	k.expect(t, "the answer to a later one", k.inbound(udp(53, 40001)), "reply")
}

func TestOnlyAReplysOwnFragmentsPass(t *testing.T) {
	inBothTalks(t, func(t *testing.T, k talk) {
		k.ban(t)
		k.leave(t, k.outbound(udp(40000, 53)))
		k.expect(t, "a stray fragment", k.fragment(1, 40000, false), "ban")
		k.expect(t, "another datagram's first", k.fragment(2, 40001, true), "ban")
		k.expect(t, "and its last", k.fragment(2, 40001, false), "ban")
		k.expect(t, "the reply's first", k.fragment(3, 40000, true), "reply")
		k.expect(t, "another stray", k.fragment(4, 40000, false), "ban")
		k.expect(t, "the reply's last", k.fragment(3, 40000, false), "reply")
		k.wait(t, 9)
		k.expect(t, "its identifier, later", k.fragment(3, 40000, false), "ban")
	})
}

func TestALimitThatRunsOutWithinAReplySparesItsFragments(t *testing.T) {
	inBothTalks(t, func(t *testing.T, k talk) {
		must.Succeed(t, k.apply(Policy{Limits: []Limit{{Name: "udp", Protocols: []uint8{unix.IPPROTO_UDP}, Packets: hourly(1)}}}))
		k.leave(t, k.outbound(udp(40000, 53)))
		k.expect(t, "the first fragment", k.fragment(1, 40000, true), "default")
		k.expect(t, "the last", k.fragment(1, 40000, false), "reply")
		k.expect(t, "a stray", k.fragment(2, 40000, false), "packet_rate")
	})
}

func TestAPathThatReordersFragmentsCostsOneTry(t *testing.T) {
	inBothTalks(t, func(t *testing.T, k talk) {
		k.ban(t)
		for try, want := range []string{"ban", "reply", "reply", "reply"} {
			k.leave(t, k.outbound(udp(40000, 53)))
			k.expect(t, "the last fragment", k.fragment(uint16(try), 40000, false), want)
			k.expect(t, "the first", k.fragment(uint16(try), 40000, true), "reply")
			k.wait(t, 90)
		}
		k.expect(t, "another datagram's first", k.fragment(9, 40001, true), "ban")
		k.wait(t, 40)
		k.expect(t, "a stray, later", k.fragment(9, 40000, false), "ban")
	})
}

func TestHeadersBeforeTheQuestionChangeNothing(t *testing.T) {
	k := talk{newRig(t), ipv6}
	must.Succeed(t, k.SetBans(hostBans(ipv4.client, ipv6.client)))
	port := uint16(0)
	rapid.Check(t, func(t *rapid.T) {
		port++
		k.family = rapid.SampledFrom([]family{ipv4, ipv6}).Draw(t, "family")
		question := packet{from: k.server, to: k.client, payload: udp(port, 53)}
		later := rapid.Bool().Draw(t, "later fragment")
		offset := map[bool]uint16{true: 2}[later]
		kinds := []layers.IPProtocol{layers.IPProtocolAH}
		if k.client.Is4() {
			question.options, question.fragment = rapid.IntRange(0, 10).Draw(t, "options"), 0x2000|offset
		} else {
			kinds = append(kinds, layers.IPProtocolIPv6Destination, layers.IPProtocolIPv6Routing)
			question.payload = question.fragment6(offset, true)
		}
		question.payload = question.behind(rapid.SliceOfN(rapid.SampledFrom(kinds), 0, 7).Draw(t, "headers")...)
		k.leave(t, question.frame())
		if got := k.judge(t, k.inbound(udp(53, port))); (got == "reply") == later {
			t.Fatalf("the answer is judged %s", got)
		}
	})
}

func FuzzEgress(f *testing.F) {
	r := newRig(f)
	for _, from := range []netip.Addr{ipv4.server, ipv6.server} {
		f.Add(packet{from: from, payload: udp(1, 2).behind(layers.IPProtocolAH)}.frame())
		f.Add(packet{from: from, payload: syn(80)}.frame())
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if len(frame) >= 14+40 && len(frame) <= 1500 { // the kernel runs no shorter IP packet
			r.leave(t, frame)
		}
	})
}
