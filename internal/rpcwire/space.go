package rpcwire

import (
	"math/bits"
	"sync"

	"github.com/cutwater/cutwater/internal/buffer"
)

const (
	// The buffer package pools up to 256 KiB. From there on, spaces are pooled here: as garbage, they would
	// let the heap grow to twice what the queues hold.
	largeShift = 19
	maxShift   = 24
	// slack lets a payload whose size is a power of two fit that class with its framing.
	slack = 8 << 10
)

var largeSpaces [maxShift - largeShift + 1]sync.Pool

// getSpace returns an empty buffer for up to a whole frame.
func getSpace(size int) *buffer.Buffer {
	if size <= 1<<(largeShift-1) {
		return buffer.Get(size)
	}
	shift := max(bits.Len(uint(size-slack-1)), largeShift)
	if b, ok := largeSpaces[shift-largeShift].Get().(*buffer.Buffer); ok {
		return b
	}
	return &buffer.Buffer{B: make([]byte, 0, 1<<shift+slack)}
}

func releaseSpace(b *buffer.Buffer) {
	if shift := bits.Len(uint(cap(b.B))) - 1; shift >= largeShift {
		largeSpaces[shift-largeShift].Put(b)
	} else {
		b.Release()
	}
}
