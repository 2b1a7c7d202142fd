package verbs

import (
	"encoding/binary"
	"strconv"
)

// Op is the kind of a request.
type Op uint8

const (
	OpSend           Op = iota // into the peer's next receive
	OpSendImmediate            // the same, with Immediate
	OpWrite                    // into Remote, unnoticed by the peer
	OpWriteImmediate           // the same, but it uses up a receive to deliver Immediate
	OpRead                     // from Remote into Segments
	OpCompareAndSwap           // Remote becomes Swap if it equals Compare; Segments get the old value
	OpFetchAndAdd              // Remote grows by Add; Segments get the old value

	OpReceive      // in a completion only: the peer's send filled this receive
	OpReceiveWrite // in a completion only: the peer's OpWriteImmediate used up this receive
)

var ops = [...]struct {
	name   string
	opcode int32
}{
	OpSend:           {"send", 2},
	OpSendImmediate:  {"send with immediate", 3},
	OpWrite:          {"write", 0},
	OpWriteImmediate: {"write with immediate", 1},
	OpRead:           {"read", 4},
	OpCompareAndSwap: {"compare-and-swap", 5},
	OpFetchAndAdd:    {"fetch-and-add", 6},
	OpReceive:        {name: "receive"},
	OpReceiveWrite:   {name: "receive of a write"},
}

func (op Op) String() string {
	if int(op) < len(ops) {
		return ops[op].name
	}
	return "op " + strconv.Itoa(int(op))
}

func (op Op) atomic() bool { return op == OpCompareAndSwap || op == OpFetchAndAdd }

// Send is a request for the send queue.
type Send struct {
	ID uint64 // comes back in the completion
	Op Op

	// The local bytes, at most 2 GiB: Segments, or for a send or a write Inline, or neither.
	// Inline is copied while posting and needs no region. An atomic takes one segment of 8 bytes.
	Segments []Segment
	Inline   []byte

	Remote    Remote // at least as long as the local bytes; aligned to 8 for an atomic
	Immediate uint32 // big-endian on the wire

	Compare, Swap, Add uint64

	// Unsignaled asks for no completion unless the request fails. It keeps its place
	// in the queue, and its regions, until a later request's completion is polled.
	Unsignaled bool
	Fence      bool // wait for earlier reads and atomics
}

// Receive is a request for a receive queue. It needs no segments to take an OpWriteImmediate.
type Receive struct {
	ID       uint64 // comes back in the completion
	Segments []Segment
}

const (
	maxMessage = 1 << 31
	atomicSize = 8
)

// limits is what one queue allows a request.
type limits struct {
	domain   *Domain
	segments int
	inline   int
}

// checkSegments returns the segments' total length.
func (l limits) checkSegments(segments []Segment) (total int, err error) {
	if len(segments) > l.segments {
		return 0, invalid("%d segments, where the queue takes %d", len(segments), l.segments)
	}
	for _, s := range segments {
		switch {
		case s.Region == nil || s.Region.domain != l.domain:
			return 0, invalid("a segment's region is not in the queue's domain")
		case !inside(s.Offset, s.Length, s.Region.size):
			return 0, invalid("%d bytes at offset %d are outside a region of %d", s.Length, s.Offset, s.Region.size)
		case s.Length > maxMessage-total:
			return 0, invalid("a message is longer than 2 GiB")
		}
		total += s.Length
	}
	return total, nil
}

func (l limits) checkSend(s *Send) error {
	length, err := l.checkSegments(s.Segments)
	length += len(s.Inline)
	switch {
	case err != nil:
		return err
	case s.Op >= OpReceive:
		return invalid("%v cannot be posted to a send queue", s.Op)
	case len(s.Inline) > 0 && (len(s.Segments) > 0 || s.Op >= OpRead):
		return invalid("only a send or a write without segments can be inline")
	case len(s.Inline) > l.inline:
		return invalid("%d bytes inline, where the queue takes %d", len(s.Inline), l.inline)
	case s.Op < OpWrite:
		return nil
	case length > s.Remote.Length || s.Remote.wraps():
		return invalid("a %v of %d bytes is outside the remote buffer", s.Op, length)
	case s.Op.atomic() && (length != atomicSize || len(s.Segments) != 1):
		return invalid("a %v takes one segment of 8 bytes", s.Op)
	case s.Op.atomic() && s.Remote.Address%atomicSize != 0:
		return invalid("a %v needs a remote address that is a multiple of 8", s.Op)
	}
	return nil
}

// encode fills in what a send has beyond a receive.
func (s *Send) encode(request *ibvSendWR) {
	*request = ibvSendWR{ibvRecvWR: request.ibvRecvWR, remoteAddr: s.Remote.Address}
	request.opcode = ops[s.Op].opcode
	binary.BigEndian.PutUint32(request.immData[:], s.Immediate)
	switch s.Op {
	case OpCompareAndSwap:
		request.compareAdd, request.swap, request.atomicRkey = s.Compare, s.Swap, s.Remote.Key
	case OpFetchAndAdd:
		request.compareAdd, request.atomicRkey = s.Add, s.Remote.Key
	default:
		request.compareAdd = uint64(s.Remote.Key)
	}
	if !s.Unsignaled {
		request.sendFlags |= ibvSendSignaled
	}
	if s.Fence {
		request.sendFlags |= ibvSendFence
	}
	if len(s.Inline) > 0 {
		request.sendFlags |= ibvSendInline
	}
}
