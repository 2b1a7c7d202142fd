package rsocket

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func newMemory(address uint64) Memory {
	return Memory{Inbound: make([]byte, MemorySize), Outbound: make([]byte, MemorySize), Address: address, Key: 7}
}

func newSession() *Session { return NewSession(newMemory(0x1000), newMemory(0x900000).Hello()) }

func TestHelloHasRsocketsLayout(t *testing.T) {
	want := "01000080" + "00000000" + "0000000000021000" + "00000007" + "00000002" + "0000000000001000" + "00000007" + "00010000"
	if got := hex.EncodeToString(newMemory(0x1000).Hello().Bytes()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestImpossibleHellosAreRefused(t *testing.T) {
	good := newMemory(0x1000).Hello()
	edited := func(edit func(*Hello)) []byte { h := good; edit(&h); return h.Bytes() }
	for complaint, data := range map[string][]byte{
		"39 bytes":     good.Bytes()[:39],
		"version 2":    append([]byte{2}, good.Bytes()[1:]...),
		"no credit":    edited(func(h *Hello) { h.Credits = 0 }),
		"1 targets":    edited(func(h *Hello) { h.Targets.Length = 1 }),
		"32 bytes at":  edited(func(h *Hello) { h.Targets.Address = math.MaxUint64 - 8 }),
		"offered 0":    edited(func(h *Hello) { h.Buffer.Length = 0 }),
		"offered 6553": edited(func(h *Hello) { h.Buffer.Address = math.MaxUint64 - 8 }),
	} {
		if _, err := ParseHello(data); !errors.Is(err, ErrProtocol) || !strings.Contains(err.Error(), complaint) {
			t.Errorf("want a complaint of %q, got %v", complaint, err)
		}
	}
}

func TestHelloSurvivesPadding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		address := rapid.Uint64Range(0, 1<<63)
		want := Hello{
			BigEndian: rapid.Bool().Draw(t, "order"),
			Credits:   rapid.Uint16Min(1).Draw(t, "credits"),
			Targets:   Region{address.Draw(t, "targets"), rapid.Uint32().Draw(t, "key"), targetCount},
			Buffer:    Region{address.Draw(t, "buffer"), rapid.Uint32().Draw(t, "key"), rapid.Uint32Min(1).Draw(t, "length")},
		}
		if got, err := ParseHello(append(want.Bytes(), rapid.SliceOf(rapid.Byte()).Draw(t, "padding")...)); got != want {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestImpossibleMessagesAreRefused(t *testing.T) {
	type message struct{ immediate, length uint32 }
	offer := message{opCredit | credits, regionSize}
	for _, test := range []struct {
		complaint string
		target    Region
		messages  []message // only the last is wrong
	}{
		{complaint: "claimed 9 bytes and wrote 1", messages: []message{{9, 1}}},
		{complaint: "sent 0 bytes", messages: []message{{0, 0}}},
		{complaint: "room for 65536", messages: []message{{halfSize + 1, halfSize + 1}}},
		{complaint: "room for 0", messages: []message{{halfSize, halfSize}, {1, 1}}},
		{complaint: "without credit", messages: slices.Repeat([]message{{1, 1}}, credits+1)},
		{complaint: "after its end", messages: []message{{messageShutdown, 0}, {1, 1}}},
		{complaint: "from 128 to 129", messages: []message{{opCredit | (credits + 1), 0}}},
		{complaint: "from 128 to 127", messages: []message{{opCredit | (credits - 1), 0}}},
		{complaint: "has 8 bytes", messages: []message{{opCredit | credits, 8}}},
		{complaint: "offered 0 bytes", messages: []message{offer}},
		{complaint: "at address 0xffffffffffffffff", target: Region{math.MaxUint64, 1, 1}, messages: []message{offer}},
		{complaint: "more than 2 buffers", target: Region{1, 1, 1}, messages: []message{offer, offer}},
		{complaint: "came with 4 bytes", messages: []message{{messageKeepAlive, 0}, {messageShutdown, 4}}},
		{complaint: "unknown", messages: []message{{opControl | 3, 0}}},
		{complaint: "unknown", messages: []message{{6 << 29, 0}}},
	} {
		s := newSession()
		test.target.put(binary.LittleEndian, s.memory.Inbound[ringSize+regionSize:])
		for index, m := range test.messages {
			err := s.Receive(m.immediate, m.length)
			if index < len(test.messages)-1 {
				if err != nil {
					t.Errorf("%s: message %d: %v", test.complaint, index, err)
				}
			} else if !errors.Is(err, ErrProtocol) || !strings.Contains(err.Error(), test.complaint) {
				t.Errorf("want a complaint of %q, got %v", test.complaint, err)
			}
		}
	}
}

func TestOffersAreInThePeersByteOrder(t *testing.T) {
	memory, peer := newMemory(0x1000), newMemory(0x900000).Hello()
	peer.BigEndian = true
	offer := NewSession(memory, peer).Batch()[0]
	if got := parseRegion(binary.BigEndian, memory.Outbound[offer.Offset:]); got != memory.half(1) {
		t.Errorf("offered %+v", got)
	}
}

func TestWritesDuringFlightShareOneMessage(t *testing.T) {
	s := newSession()
	s.Write([]byte("first"))
	s.Batch()
	for range 100 {
		if s.Write([]byte("0123456789")); len(s.Batch()) != 0 {
			t.Fatal("a small write did not wait")
		}
	}
	s.Acknowledge()
	if batch := s.Batch(); len(batch) != 1 || batch[0].Length != 1000 {
		t.Errorf("sent %+v", batch)
	}
}

// An end is a session with the part of a device that would carry its writes.
type end struct {
	*Session
	peer        *end
	queued      [][]Write // posted and not yet carried
	carried     int       // and not yet acknowledged
	wrote, read []byte
}

func newEnds() (a, b *end) {
	first, second := newMemory(0x1000), newMemory(0x900000)
	a, b = &end{Session: NewSession(first, second.Hello())}, &end{Session: NewSession(second, first.Hello())}
	a.peer, b.peer = b, a
	return a, b
}

type failer interface{ Fatalf(string, ...any) }

func (e *end) post(t failer) {
	if batch := e.Batch(); len(batch) > MaxBatch {
		t.Fatalf("a batch has %d writes", len(batch))
	} else if len(batch) > 0 {
		e.queued = append(e.queued, slices.Clone(batch))
	}
}

func (e *end) carry(t failer) {
	if len(e.queued) == 0 {
		return
	}
	for _, w := range e.queued[0] {
		if w.Length > 0 {
			copy(e.peer.memory.Inbound[w.Address-e.peer.memory.Address:][:w.Length], e.memory.Outbound[w.Offset:])
		}
		if !w.Probe {
			if err := e.peer.Receive(w.Immediate, uint32(w.Length)); err != nil {
				t.Fatalf("%v", err)
			}
		}
	}
	e.queued, e.carried = e.queued[1:], e.carried+1
}

func (e *end) acknowledge() {
	if e.carried > 0 {
		e.carried--
		e.Acknowledge()
	}
}

func (e *end) take(size int) {
	p := make([]byte, min(size, e.Buffered()+1))
	e.read = append(e.read, p[:e.Read(p)]...)
}

func (e *end) step(t failer) {
	e.post(t)
	e.carry(t)
	e.acknowledge()
	e.take(ringSize)
}

func TestAnyScheduleDeliversBothStreamsWhole(t *testing.T) {
	noise := make([]byte, 2*ringSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	rapid.Check(t, func(t *rapid.T) {
		a, b := newEnds()
		for range rapid.IntRange(0, 200).Draw(t, "steps") {
			e := []*end{a, b}[rapid.IntRange(0, 1).Draw(t, "end")]
			size := rapid.SampledFrom([]int{1, 999, coalesceBelow, halfSize - 1, halfSize, ringSize + 1}).Draw(t, "size")
			switch rapid.IntRange(0, 4).Draw(t, "action") {
			case 0:
				p := noise[len(e.wrote)%997:][:size]
				e.wrote = append(e.wrote, p[:e.Write(p)]...)
			case 1:
				e.take(size)
			case 2:
				e.carry(t)
			case 3:
				e.acknowledge()
			case 4:
				e.Probe()
			}
			e.post(t)
		}
		a.End(WriteClosed)
		b.End(WriteClosed)
		for range 8 * maxBatches {
			a.step(t)
			b.step(t)
		}
		for _, e := range []*end{a, b} {
			if !e.Flushed() || e.peer.PeerEnding() != WriteClosed || !bytes.Equal(e.wrote, e.peer.read) {
				t.Fatalf("wrote %d bytes, the peer read %d; flushed: %t", len(e.wrote), len(e.peer.read), e.Flushed())
			}
		}
	})
}

func TestCreditOutlastsItsSixteenBits(t *testing.T) {
	a, b := newEnds()
	const count = 1<<16 + 1000
	for range count {
		a.Write([]byte{1})
		a.step(t)
		b.step(t)
	}
	if len(b.read) != count {
		t.Errorf("read %d bytes", len(b.read))
	}
}

func TestDataWaitsForCredit(t *testing.T) {
	a, b := newEnds()
	for range credits + 10 {
		a.Write([]byte{1})
		a.step(t)
	}
	if b.Buffered() != credits {
		t.Errorf("%d messages were sent on %d credits", b.Buffered(), credits)
	}
}

// runHostile feeds a session steps of 25 bytes from a peer that may say anything. Whatever the
// session accepts, it must keep within its memory and its queues.
func runHostile(t failer, greeting, script []byte) {
	peer, err := ParseHello(greeting)
	if err != nil {
		return
	}
	s := NewSession(newMemory(0x1000), peer)
	space := make([]byte, halfSize+1)
	for step := range slices.Chunk(script[:len(script)/25*25], 25) {
		immediate, length := binary.BigEndian.Uint32(step[1:]), binary.BigEndian.Uint32(step[5:])
		switch size := int(immediate) % len(space); step[0] % 4 {
		case 0:
			copy(s.memory.Inbound[ringSize+s.nextTarget*regionSize:], step[9:])
			if err := s.Receive(immediate, length); errors.Is(err, ErrProtocol) {
				return
			}
		case 1:
			s.Write(space[:size])
		case 2:
			s.Read(space[:size])
		case 3:
			if !s.idle() {
				s.Acknowledge()
			}
		}
		batch := s.Batch()
		for _, w := range batch {
			if w.Offset+w.Length > MemorySize || w.Address+uint64(w.Length) < w.Address {
				t.Fatalf("out of bounds: %+v", w)
			}
		}
		if len(batch) > MaxBatch || len(s.inFlight) > maxBatches || len(s.buffers) > targetCount || s.Buffered() > ringSize {
			t.Fatalf("%d writes, %d batches, %d buffers, %d unread", len(batch), len(s.inFlight), len(s.buffers), s.Buffered())
		}
	}
}

func hostileStep(action byte, immediate, length uint32, target Region) []byte {
	step := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{action}, immediate), length)
	step = append(step, make([]byte, regionSize)...)
	target.put(binary.LittleEndian, step[9:])
	return step
}

func TestNoPeerTakesASessionOutOfBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hello := newMemory(0x900000).Hello()
		hello.Buffer.Length = rapid.Uint32Min(1).Draw(t, "first buffer")
		steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) []byte {
			size := rapid.Uint32Range(1, halfSize).Draw(t, "size")
			target := Region{Address: rapid.Uint64().Draw(t, "address"), Length: size}
			if rapid.IntRange(0, 9).Draw(t, "offer") == 9 {
				return hostileStep(0, opCredit|credits, regionSize, target)
			}
			return hostileStep(rapid.Byte().Draw(t, "action"), size, size, target)
		}), 20, 100).Draw(t, "steps")
		runHostile(t, hello.Bytes(), slices.Concat(steps...))
	})
}

func FuzzPeer(f *testing.F) {
	f.Add(newMemory(0x900000).Hello().Bytes(), slices.Concat(
		hostileStep(0, halfSize, halfSize, Region{}),
		hostileStep(1, halfSize, 0, Region{}),
		hostileStep(0, opCredit|(credits+1), regionSize, Region{1, 1, 1}),
		hostileStep(2, halfSize, 0, Region{}),
		hostileStep(3, 0, 0, Region{}),
	))
	f.Fuzz(func(t *testing.T, greeting, script []byte) { runHostile(t, greeting, script) })
}
