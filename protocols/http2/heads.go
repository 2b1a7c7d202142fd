package http2

import (
	"bytes"
	"hash/maphash"
	"slices"
)

// A few bytes of HPACK can stand for 64 KiB, so the heads and trailers of a connection's requests have
// a bound together. A browser sends the same cookies with every request, and those are kept only once.

const (
	maxHeads = 1 << 20
	// headroom is how many times a head must fit into what is left. So large heads stop early, and
	// leave room for small ones and for their own copies on the way to a server.
	headroom = 10
	// fieldMemory is what a field takes besides its text.
	fieldMemory = 48
	// shareFrom is how much a connection's heads take before sharing is worth a search.
	shareFrom = 64 << 10
	// minShared is the shortest value that is shared, and maxSharing the largest head that shares any.
	minShared  = 512
	maxSharing = 32 << 10
)

var valueSeed = maphash.MakeSeed()

// heads is what the heads of one connection's requests hold, until their handlers return.
type heads struct {
	size int
	// extra is allowed beyond maxHeads, so that the largest head still fits if paths may be long.
	extra int
	// hopeless is the encoded size of a head that did not fit, or zero if room has been freed since.
	hopeless int
	shared   map[uint64]*sharedValue // by hash; nil when size is zero
}

type sharedValue struct {
	text  []byte
	hash  uint64
	users int
}

// A headClaim is one request's part of the heads.
type headClaim struct {
	heads  *heads
	own    int
	shared []*sharedValue
}

func (h *heads) fits(size int) bool { return h.size+headroom*size <= maxHeads+h.extra }

// memory returns about what the section takes once it is parsed.
func (s *section) memory() int {
	if s.fault != nil {
		return 0 // nothing is copied
	}
	return s.size + fieldMemory*min(len(s.fields), maxRequestFields)
}

// mayShare is false for a block that is too large, or that repeats itself: without repeats, Huffman's
// code and both tables cannot expand it this far.
func (s *section) mayShare() bool {
	return s.fault == nil && s.size <= maxSharing && s.size <= 2*s.encodedSize+2*tableSize
}

// take claims bytes for the request alone, if they fit.
func (c *headClaim) take(size int) bool {
	if !c.heads.fits(size) {
		return false
	}
	c.add(size)
	return true
}

func (c *headClaim) add(size int) { c.own, c.heads.size = c.own+size, c.heads.size+size }

// share returns the connection's copy of a value, which then no longer counts as the request's own. If
// the text is lasting, it can become that copy.
func (c *headClaim) share(text []byte, lasting bool) []byte {
	h, hash := c.heads, maphash.Bytes(valueSeed, text)
	value := h.shared[hash]
	if value == nil {
		if h.shared == nil {
			h.shared = map[uint64]*sharedValue{}
		}
		if !lasting {
			text = bytes.Clone(text)
		}
		value = &sharedValue{text: slices.Clip(text), hash: hash}
		h.shared[hash], h.size = value, h.size+len(text)
	} else if !bytes.Equal(value.text, text) {
		return bytes.Clone(text)
	}
	value.users++
	c.shared = append(c.shared, value)
	c.add(-len(text))
	return value.text
}

func (c *headClaim) release() {
	h := c.heads
	for _, value := range c.shared {
		if value.users--; value.users == 0 {
			delete(h.shared, value.hash)
			h.size -= len(value.text)
		}
	}
	if h.size -= c.own; h.size == 0 {
		h.shared = nil
	}
	c.own, c.shared, h.hopeless = 0, nil, 0
}

// parse fills the request, unless its head does not fit beside the others.
func (x *exchange) parse(block *section) (fits bool) {
	const ordinary = 2 << 10 // such a head fits the memory that a recycled request has
	claim, before, size := &x.claim, x.claim.heads.size, block.memory()
	copied := block.size
	if before+size > shareFrom && block.mayShare() {
		block.claim, copied = claim, copied-block.sharableSize
	} else if !claim.heads.fits(size) {
		return false
	}
	if size > ordinary {
		x.request.Header.Grow(copied)
	}
	claim.add(size)
	x.fault = block.parseRequest(&x.request)
	return before+headroom*(claim.heads.size-before) <= maxHeads+claim.heads.extra
}

// noteRefusal remembers a head that took about as much to send as to keep.
func (h *heads) noteRefusal(block *section) {
	if block.size <= 2*block.encodedSize {
		h.hopeless = block.encodedSize
	}
}

// wantsBlock spares the decoder the garbage of a head like the one just refused. It takes the lock.
func (c *serverConn) wantsBlock(id uint32, encodedSize int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return id <= c.lastStream || c.heads.hopeless == 0 || encodedSize < c.heads.hopeless-minShared
}

func (x *exchange) admitTrailer(size int) bool { return x.claim.take(size) }
