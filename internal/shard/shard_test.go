package shard

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/cpu"
)

func TestNoTwoValuesShareALine(t *testing.T) {
	var held struct {
		before byte
		array  Array[byte]
		after  byte
		apart  Apart[byte]
		last   byte
	}
	values := []*byte{&held.before, &held.after, &held.apart.Value, &held.last}
	for worker := range Count {
		values = append(values, held.array.Of(worker), &Slice[byte](1)[0])
	}
	lines := map[uintptr]bool{}
	for _, value := range values {
		lines[uintptr(unsafe.Pointer(value))/unsafe.Sizeof(cpu.CacheLinePad{})] = true
	}
	if len(lines) != len(values) {
		t.Errorf("%d values lie on %d lines", len(values), len(lines))
	}
}

func TestAllHasEveryWorkersCopy(t *testing.T) {
	var counts Array[int]
	for worker := range 3 * Count {
		*counts.Of(worker)++
	}
	total := 0
	for count := range counts.All() {
		total += *count
	}
	if total != 3*Count {
		t.Errorf("counted %d", total)
	}
}
