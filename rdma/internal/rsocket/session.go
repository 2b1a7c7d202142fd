package rsocket

import "slices"

const (
	ringSize = 128 << 10 // in each direction; rsocket's default
	halfSize = ringSize / 2
	credits  = 128

	// MemorySize is the size of each area of Memory: a ring, then two regions.
	MemorySize = ringSize + targetCount*regionSize

	// ReceiveDepth is how many receives to keep posted. The spare ones are for control messages,
	// which use no credit.
	ReceiveDepth = credits + 32

	// MaxBatch bounds a batch: three pieces of data (two buffers, and the ring's wrap), two free
	// halves, the end, and a probe.
	MaxBatch   = 7
	maxBatches = 8

	// SendDepth bounds the writes that await acknowledgement.
	SendDepth = MaxBatch * maxBatches

	// While data is in flight, less than this waits for its acknowledgement, and so shares a post.
	coalesceBelow = 16 << 10
)

// Memory is a session's two registered areas, of MemorySize bytes each.
type Memory struct {
	Outbound []byte // the source of every write; the peer has no access
	Inbound  []byte // the peer may rewrite it at any moment, so all is copied out before it is used
	Address  uint64 // of Inbound
	Key      uint32 // of Inbound
}

// Hello returns the greeting that offers this memory.
func (m Memory) Hello() Hello {
	return Hello{
		Credits: credits,
		Targets: Region{Address: m.Address + ringSize, Key: m.Key, Length: targetCount},
		Buffer:  m.half(0),
	}
}

func (m Memory) half(index int) Region {
	return Region{Address: m.Address + uint64(index)*halfSize, Key: m.Key, Length: halfSize}
}

// An Ending says how much of a stream one end has given up.
type Ending uint8

// The endings, in the order in which they can happen.
const (
	Open         Ending = iota
	WriteClosed         // it still reads
	Disconnected        // it neither writes nor reads
)

// A Session is one end of a stream. It is not safe for concurrent use.
type Session struct {
	memory Memory
	peer   Hello

	// Input, as positions in the stream: consumed <= received <= offered.
	consumed, received, offered uint64
	messagesIn, granted         uint16
	peerEnding                  Ending

	// Output, likewise: acknowledged <= sent <= written.
	acknowledged, sent, written uint64
	messagesOut, limit          uint16
	buffers                     []Region // the peer's free space, in order; targetCount at most
	nextTarget                  int
	ending                      Ending // asked for
	endingSent, endingAcked     Ending
	probe                       bool

	batch    []Write
	inFlight []mark // one for each unacknowledged batch, oldest first
}

// A mark is how far output had got at the end of a batch.
type mark struct {
	sent   uint64
	ending Ending
}

// NewSession starts a stream with a peer whose greeting ParseHello has accepted.
func NewSession(memory Memory, peer Hello) *Session {
	// The two offers never change, so they are laid out once.
	for index := range targetCount {
		memory.half(index).put(peer.order(), memory.Outbound[ringSize+index*regionSize:])
	}
	return &Session{
		memory:     memory,
		peer:       peer,
		offered:    halfSize,
		granted:    credits,
		limit:      peer.Credits,
		buffers:    append(make([]Region, 0, targetCount), peer.Buffer),
		nextTarget: 1,
		batch:      make([]Write, 0, MaxBatch),
		inFlight:   make([]mark, 0, maxBatches),
	}
}

// Detach lets go of the memory, and keeps a copy of unread input. From then on only Read and the
// methods that report state may be called.
func (s *Session) Detach() {
	var unread []byte
	if s.Buffered() > 0 {
		unread = slices.Clone(s.memory.Inbound)
	}
	s.memory = Memory{Inbound: unread}
}
