package rpcwire

import (
	"encoding/binary"
	"hash/crc32"
	"sync"

	"github.com/cutwater/cutwater/internal/buffer"
)

const (
	// chunkSize is the most that is written at once, and so what the peer must take within each stall time.
	chunkSize = 64 << 10
	// maxShared is the largest body whose frame shares a chunk with others.
	maxShared = 16 << 10
	// maxFraming is the most that a frame adds to its body.
	maxFraming = HeaderSize + timeoutSize + checksumSize
)

// A parcel is a part of a writer's queue: one chunk of small frames, or one large frame in as many chunks
// as it takes. Chunks are pooled and never copied, so a long queue takes no more memory than its bytes.
type parcel struct {
	next    *parcel
	chunks  []*buffer.Buffer // nil once written
	size    int              // of what is not written
	charges []charge

	large     bool
	retractID uint32 // the id of a large request, or else zero
}

// A charge is the part of a parcel that an account waits for.
type charge struct {
	account *Account
	bytes   int
}

var parcels = sync.Pool{New: func() any { return new(parcel) }}

// takes reports whether the frame can join the parcel.
func (p *parcel) takes(f *Frame) bool {
	return !p.large && len(f.Body) <= maxShared && p.size+len(f.Body)+maxFraming <= chunkSize
}

// add returns the frame's size.
func (p *parcel) add(f *Frame, account *Account) int {
	before := p.size
	if len(f.Body) > maxShared {
		p.addLarge(f)
	} else {
		p.addSmall(f)
	}
	added := p.size - before
	account.Add(added)
	if last := len(p.charges) - 1; last >= 0 && p.charges[last].account == account {
		p.charges[last].bytes += added
	} else if account != nil {
		p.charges = append(p.charges, charge{account, added})
	}
	return added
}

func (p *parcel) addSmall(f *Frame) {
	if need := p.size + len(f.Body) + maxFraming; len(p.chunks) == 0 {
		p.chunks = append(p.chunks, buffer.Get(need))
	} else if old := p.chunks[0]; need > cap(old.B) {
		p.chunks[0] = buffer.Get(need)
		p.chunks[0].B = append(p.chunks[0].B, old.B...)
		old.Release()
	}
	p.chunks[0].B = f.Append(p.chunks[0].B)
	p.size = len(p.chunks[0].B)
}

func (p *parcel) addLarge(f *Frame) {
	if p.large = true; f.Type == Request {
		p.retractID = f.ID
	}
	first := buffer.Get(min(len(f.Body)+maxFraming, chunkSize))
	first.B = f.appendHead(first.B)
	head := first.B
	p.chunks, p.size = append(p.chunks, first), len(head)
	p.extend(f.Body)
	if f.Flags&HasChecksum != 0 {
		var sum [checksumSize]byte
		binary.LittleEndian.PutUint32(sum[:], crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, f.Body))
		p.extend(sum[:])
	}
}

func (p *parcel) extend(b []byte) {
	p.size += len(b)
	for tail := p.chunks[len(p.chunks)-1]; ; {
		n := min(len(b), cap(tail.B)-len(tail.B))
		if tail.B, b = append(tail.B, b[:n]...), b[n:]; len(b) == 0 {
			return
		}
		tail = buffer.Get(min(len(b), chunkSize))
		p.chunks = append(p.chunks, tail)
	}
}

// drop gives back a chunk, written or not, and returns its size.
func (p *parcel) drop(index int) int {
	size := len(p.chunks[index].B)
	p.chunks[index].Release()
	p.chunks[index], p.size = nil, p.size-size
	for _, c := range p.charges {
		if p.large {
			c.bytes = size
		}
		c.account.Add(-c.bytes)
	}
	return size
}

// release drops the chunks that are left.
func (p *parcel) release() {
	for i, chunk := range p.chunks {
		if chunk != nil {
			p.drop(i)
		}
	}
	clear(p.charges)
	*p = parcel{chunks: p.chunks[:0], charges: p.charges[:0]}
	parcels.Put(p)
}
