package rpcwire

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/stream"
)

func TestQueuedFramesTravelAsAppendWritesThemUnlessRetracted(t *testing.T) {
	noise := make([]byte, 3*chunkSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	edges := rapid.Custom(func(t *rapid.T) int {
		return rapid.SampledFrom([]int{0, maxShared, chunkSize, 2 * chunkSize}).Draw(t, "edge") + rapid.IntRange(-maxFraming, 1).Draw(t, "off")
	})
	rapid.Check(t, func(t *rapid.T) {
		near, far := net.Pipe()
		w, accounts := NewWriter(stream.From(near), 0), []*Account{nil, NewAccount(), NewAccount()}
		first := Frame{Body: noise[:maxShared+1]} // it holds up the rest
		_ = w.Send(first)
		want, owed := first.Append(nil), map[*Account]int{}
		for id := range uint32(rapid.IntRange(1, 20).Draw(t, "frames")) {
			f := Frame{ID: id + 1, Body: noise[:max(edges.Draw(t, "size"), 0)]}
			f.Flags = rapid.SampledFrom([]Flags{0, HasTimeout, HasChecksum, HasTimeout | HasChecksum}).Draw(t, "flags")
			account := accounts[rapid.IntRange(0, 2).Draw(t, "account")]
			_ = w.SendFor(account, f)
			if retract := rapid.Bool().Draw(t, "retract"); retract && w.Retract(f.ID) {
				continue
			} else if retract && len(f.Body) > maxShared {
				t.Fatal("a large request was not retracted")
			}
			want = f.Append(want)
			owed[account] += len(f.Append(nil))
		}
		if w.Held() != len(want) || accounts[1].Bytes() != owed[accounts[1]] || accounts[2].Bytes() != owed[accounts[2]] {
			t.Fatalf("%d of %d bytes are held, and the accounts have %d and %d", w.Held(), len(want), accounts[1].Bytes(), accounts[2].Bytes())
		}
		if rapid.Bool().Draw(t, "abort") {
			w.Abort()
		} else {
			w.Close()
			if got, _ := io.ReadAll(far); !bytes.Equal(got, want) {
				t.Fatalf("%d bytes came, and differ from the %d that were sent", len(got), len(want))
			}
		}
		<-w.Done()
		if left := w.Held() + accounts[1].Bytes() + accounts[2].Bytes(); left != 0 {
			t.Fatalf("%d bytes are left", left)
		}
	})
}

func TestARequestThatHasBegunToLeaveCannotBeRetracted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		w := NewWriter(stream.From(near), 0)
		defer w.Abort()
		_ = w.Send(Frame{ID: 1, Body: make([]byte, 2*chunkSize)})
		if synctest.Wait(); w.Retract(1) {
			t.Error("it was retracted")
		}
	})
}

func TestASpaceFitsItsFrameAndIsNotTwiceItsSize(t *testing.T) {
	for shift := 15; shift <= maxShift; shift++ {
		for _, size := range []int{1 << shift, 1<<shift + 1, 1<<shift + maxFraming} {
			space := getSpace(size)
			if cap(space.B) < size || cap(space.B) > 2*size+slack || len(space.B) > 0 {
				t.Errorf("%d bytes get room for %d", size, cap(space.B))
			}
			releaseSpace(space)
		}
	}
}
