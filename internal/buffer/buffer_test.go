package buffer

import "testing"

func TestGetHasRoomWhateverWasReleased(t *testing.T) {
	for _, size := range []int{0, 1, 1023, 1024, 1025, 3000, 65536, 1 << 18, 1<<18 + 1, 1 << 20} {
		for range 3 {
			b := Get(size)
			if len(b.B) != 0 || cap(b.B) < size {
				t.Fatalf("Get(%d) has length %d and capacity %d", size, len(b.B), cap(b.B))
			}
			b.B = append(b.B, make([]byte, cap(b.B)+1)...)
			b.Release()
		}
	}
}
