// Package shard gives each worker its own copy of what requests write to, on cache lines that nothing
// else uses. Several goroutines share a worker, so a copy still needs a lock or atomic operations.
package shard

import (
	"iter"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// Count is how many copies an Array has. Workers beyond that many share them.
const Count = 64

// An Array holds a T for each worker. The zero value is ready for use.
//
// A whole line lies between the copies and on both sides. Rounding a size up would not do, since Go
// aligns neither a field nor every allocation to a line.
type Array[T any] struct {
	_     cpu.CacheLinePad
	cells [Count]struct {
		value T
		_     cpu.CacheLinePad
	}
}

// Of returns a worker's copy.
func (a *Array[T]) Of(worker int) *T { return &a.cells[uint(worker)%Count].value }

// All yields every copy.
func (a *Array[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range a.cells {
			if !yield(&a.cells[i].value) {
				return
			}
		}
	}
}

// Apart keeps one value off the lines of its neighbours in memory.
type Apart[T any] struct {
	_     cpu.CacheLinePad
	Value T
	_     cpu.CacheLinePad
}

// Slice returns count zero values on lines of their own.
func Slice[T any](count int) []T {
	var zero T
	margin := int((unsafe.Sizeof(cpu.CacheLinePad{})-1)/unsafe.Sizeof(zero)) + 1
	return make([]T, count+2*margin)[margin : margin+count : margin+count]
}
