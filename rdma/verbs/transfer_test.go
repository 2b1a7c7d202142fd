//go:build vm

package verbs

import (
	"crypto/rand"
	"encoding/binary"
	"math"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestSendGathersAndReceiveScatters(t *testing.T) {
	client, server := connect(t)
	copy(client.memory, "one two three")
	must.Succeed(t, server.PostReceive(Receive{ID: math.MaxUint64, Segments: append(server.part(100, 4), server.part(0, 50)...)}))
	from := client.region
	client.do(Send{ID: 2, Segments: []Segment{from.Segment(8, 5), from.Segment(5, 0), from.Segment(0, 3)}}, 8)
	server.expect(Completion{ID: math.MaxUint64, Op: OpReceive, Length: 8})
	server.holds(100, "thre\x00")
	server.holds(0, "eone\x00")
}

func TestInlineBytesAreCopiedWhilePosting(t *testing.T) {
	client, server := connect(t)
	message := []byte("inline")
	// With no receive posted, the send cannot finish before its bytes are overwritten.
	must.Succeed(t, client.PostSend(Send{Op: OpSendImmediate, Inline: message, Immediate: 0x01020304}))
	clear(message)
	must.Succeed(t, client.PostSend(Send{Op: OpWrite, Inline: []byte("second"), Remote: server.region.Remote().Slice(64, 6)}))
	must.Succeed(t, server.PostReceive(Receive{Segments: server.part(0, 32)}))
	server.expect(Completion{Op: OpReceive, Length: 6, Immediate: 0x01020304, HasImmediate: true})
	client.expect(Completion{Op: OpSendImmediate, Length: 6})
	client.expect(Completion{Op: OpWrite, Length: 6})
	server.holds(0, "inline")
	server.holds(64, "second")
}

func TestWriteAndReadMoveBytesInBothDirections(t *testing.T) {
	client, server := connect(t)
	const size = 20000 // several packets
	for _, ends := range [][2]*side{{client, server}, {server, client}} {
		near, far := ends[0], ends[1]
		rand.Read(near.memory[:size])
		remote := far.region.Remote().Slice(3, size)
		near.do(Send{Op: OpWrite, Segments: near.part(0, size), Remote: remote}, size)
		far.holds(3, string(near.memory[:size]))
		near.do(Send{Op: OpRead, Segments: near.part(30000, size), Remote: remote, Fence: true}, size)
		near.holds(30000, string(near.memory[:size]))
	}
}

func TestWriteWithImmediateUsesUpAReceive(t *testing.T) {
	client, server := connect(t)
	copy(client.memory, "noticed")
	must.Succeed(t, server.PostReceive(Receive{ID: 1}, Receive{ID: 2}))
	client.do(Send{Op: OpWriteImmediate, Segments: client.part(0, 7), Remote: server.region.Remote(), Immediate: 0xe0000001}, 7)
	server.expect(Completion{ID: 1, Op: OpReceiveWrite, Length: 7, Immediate: 0xe0000001, HasImmediate: true})
	server.holds(0, "noticed")
	client.do(Send{Op: OpWriteImmediate}, 0)
	server.expect(Completion{ID: 2, Op: OpReceiveWrite, HasImmediate: true})
}

func TestAtomicsChangeTheWordAndReturnTheOldOne(t *testing.T) {
	client, server := connect(t)
	binary.NativeEndian.PutUint64(server.memory[16:], 40)
	for _, step := range []struct {
		request  Send
		old, now uint64
	}{
		{Send{Op: OpFetchAndAdd, Add: 2}, 40, 42},
		{Send{Op: OpCompareAndSwap, Compare: 41, Swap: 7}, 42, 42},
		{Send{Op: OpCompareAndSwap, Compare: 42, Swap: 1 << 40}, 42, 1 << 40},
	} {
		step.request.Segments, step.request.Remote = client.part(8, 8), server.region.Remote().Slice(16, 8)
		client.do(step.request, 8)
		old, now := binary.NativeEndian.Uint64(client.memory[8:]), binary.NativeEndian.Uint64(server.memory[16:])
		if old != step.old || now != step.now {
			t.Fatalf("%v returned %d and left %d, want %d and %d", step.request.Op, old, now, step.old, step.now)
		}
	}
}

func TestSharedReceiveQueueServesSeveralPairs(t *testing.T) {
	listener := listen(t)
	domain := closing(closing(Resolve(patient(t), listener.Addr()))(t).NewDomain())(t)
	shared, err := domain.NewSharedReceiveQueue(2, 1)
	must.Succeed(t, err)
	inbox, err := domain.Allocate(2, LocalOnly)
	must.Succeed(t, err)
	must.Succeed(t, shared.PostReceive(Receive{0, []Segment{inbox.Segment(0, 1)}}, Receive{1, []Segment{inbox.Segment(1, 1)}}))
	var servers [2]*side
	for i := range servers {
		client, request, result := dial(t, listener, "")
		servers[i] = newSideIn(t, domain, request, QueuePairConfig{Shared: shared})
		must.Succeed(t, request.Accept(client.ctx, nil))
		must.Succeed(t, <-result)
		client.do(Send{Inline: []byte{'a' + byte(i)}}, 1)
	}
	servers[1].expect(Completion{ID: 1, Op: OpReceive, Length: 1})
	wantError(t, inbox.Close(), ErrBusy)
	servers[0].expect(Completion{ID: 0, Op: OpReceive, Length: 1})
	if got := string(inbox.Bytes()); got != "ab" {
		t.Errorf("received %q", got)
	}
	must.Succeed(t, inbox.Close())
	wantError(t, shared.Close(), ErrBusy)
}

func TestRefusedBatchPostsNothing(t *testing.T) {
	client, server := connect(t)
	good := Send{Op: OpWrite, Segments: client.part(0, 1), Remote: server.region.Remote()}
	client.memory[0] = 'x'
	closed, err := client.domain.Allocate(1, LocalOnly)
	must.Succeed(t, err)
	must.Succeed(t, closed.Close())
	wantError(t, client.PostSend(good, Send{Segments: client.part(1, regionSize)}), ErrInvalid, "request 1")
	wantError(t, client.PostSend(good, Send{Segments: []Segment{closed.Segment(0, 1)}}), ErrInvalid, "closed region")
	wantError(t, client.PostSend(append(make([]Send, depth), good)...), ErrQueueFull)
	wantError(t, client.PostReceive(Receive{Segments: server.part(0, 1)}), ErrInvalid, "domain")
	client.do(Send{ID: 9, Op: OpWrite}, 0)
	server.holds(0, "\x00")
	must.Succeed(t, client.region.Close())
}

func TestUnsignaledRequestsKeepTheirPlaceUntilALaterCompletion(t *testing.T) {
	client, server := connect(t)
	for round := range 3 {
		batch := make([]Send, depth)
		for i := range batch {
			batch[i] = Send{ID: uint64(i), Op: OpWrite, Inline: []byte{byte('0' + round)},
				Remote: server.region.Remote().Slice(i, 1), Unsignaled: i < depth-1}
		}
		must.Succeed(t, client.PostSend(batch...))
		wantError(t, client.PostSend(batch[0]), ErrQueueFull)
		client.expect(Completion{ID: depth - 1, Op: OpWrite, Length: 1})
		if room := client.SendRoom(); room != depth {
			t.Fatalf("room for %d, want %d", room, depth)
		}
	}
	server.holds(0, "22222222")
}

func TestPeerCannotReachWhatItWasNotGiven(t *testing.T) {
	for name, target := range map[string]func(server *side) (*Region, Remote){
		"read-only region": func(server *side) (*Region, Remote) {
			region := closing(server.domain.Allocate(8, RemoteRead))(server.t)
			return region, region.Remote()
		},
		"another domain": func(server *side) (*Region, Remote) {
			region := closing(closing(server.endpoint.NewDomain())(server.t).Allocate(8, anyAccess))(server.t)
			return region, region.Remote()
		},
		"past the end": func(server *side) (*Region, Remote) {
			region := closing(server.domain.Allocate(4, anyAccess))(server.t)
			remote := region.Remote()
			remote.Length = 8
			return region, remote
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := connect(t)
			region, remote := target(server)
			must.Succeed(t, client.PostSend(Send{ID: 5, Op: OpWrite, Inline: []byte("12345678"), Remote: remote, Unsignaled: true}))
			client.expect(Completion{ID: 5, Op: OpWrite, Status: StatusRemoteAccess})
			if region.Bytes()[0] != 0 {
				t.Error("the write landed")
			}
		})
	}
}
