package uring

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/testhost"
)

func TestStructuresHaveTheKernelsSizes(t *testing.T) {
	got := [...]uintptr{unsafe.Sizeof(parameters{}), unsafe.Sizeof(submission{}), unsafe.Sizeof(completion{})}
	if want := [...]uintptr{120, 64, 16}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBatchLargerThanTheRingEndsEachOperationOnce(t *testing.T) {
	ring, err := New(4)
	if err != nil {
		testhost.Skip(t, "io_uring is not available: "+err.Error())
	}
	defer ring.Close()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])

	var operations []Operation
	var want []int32
	for size := int32(1); size < 20; size++ {
		operations = append(operations,
			Operation{Socket: int32(pair[1]), Bytes: make([]byte, 64)},
			Operation{Socket: int32(pair[0]), Bytes: make([]byte, size), Send: true},
			Operation{Socket: -1, Bytes: make([]byte, 64)},
			Operation{Socket: int32(pair[1]), Bytes: make([]byte, 64)})
		want = append(want, -int32(unix.EAGAIN), size, -int32(unix.EBADF), size)
	}
	if done, err := ring.Run(operations); done != len(operations) || err != nil {
		t.Fatalf("performed %d of %d: %v", done, len(operations), err)
	}
	for i, operation := range operations {
		if operation.Result != want[i] {
			t.Errorf("operation %d gave %d, want %d", i, operation.Result, want[i])
		}
	}
}
