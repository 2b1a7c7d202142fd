// Package buffer lends byte slices from pools, so that the request path makes no garbage.
package buffer

import (
	"math/bits"
	"sync"
)

// Pooled capacities are the powers of two from 1 KiB to 256 KiB.
const (
	smallestShift = 10
	largestShift  = 18
)

var pools [largestShift - smallestShift + 1]sync.Pool

// A Buffer belongs to whoever got it, until Release.
type Buffer struct {
	// B may be resliced from its start, and appended to.
	B []byte
}

// Get returns an empty buffer with room for at least size bytes. Its spare room holds old data.
func Get(size int) *Buffer {
	shift := max(bits.Len(uint(max(size, 1)-1)), smallestShift)
	if shift > largestShift {
		return &Buffer{B: make([]byte, 0, size)}
	}
	if b, ok := pools[shift-smallestShift].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{B: make([]byte, 0, 1<<shift)}
}

// Grow returns a buffer with b's bytes and room for n more. That is b, or else b has been released.
func (b *Buffer) Grow(n int) *Buffer {
	if cap(b.B)-len(b.B) >= n {
		return b
	}
	larger := Get(max(len(b.B)+n, 2*len(b.B)))
	larger.B = append(larger.B, b.B...)
	b.Release()
	return larger
}

// Append is Grow that also adds p.
func (b *Buffer) Append(p []byte) *Buffer {
	b = b.Grow(len(p))
	b.B = append(b.B, p...)
	return b
}

// Release gives the buffer back. Nothing may refer to it or to its bytes afterwards.
func (b *Buffer) Release() {
	shift := bits.Len(uint(cap(b.B))) - 1
	if shift < smallestShift || shift > largestShift {
		return
	}
	b.B = b.B[:0]
	pools[shift-smallestShift].Put(b)
}
