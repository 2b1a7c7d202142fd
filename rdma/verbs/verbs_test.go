package verbs

import (
	"context"
	"errors"
	"math"
	"math/big"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
)

func wantError(t testing.TB, err, want error, parts ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("want %q in %q", part, err)
		}
	}
}

func TestMissingLibraryIsNamedWithTheFix(t *testing.T) {
	err := bind("librdmacm-absent.so.1", nil)
	wantError(t, err, ErrNoLibrary)
	if text := err.Error(); !strings.Contains(text, "install librdmacm1") && !strings.Contains(text, "-tags nordma") {
		t.Errorf("%q names no fix", text)
	}
}

func TestOnlyARequiredFunctionMustBeInTheLibrary(t *testing.T) {
	wantError(t, bind("libc.so.6", []*function{{name: "absent"}}), ErrNoLibrary)
	if _, err := openLibrary("libc.so.6"); err == nil {
		must.Succeed(t, bind("libc.so.6", []*function{{name: "absent", optional: true}}))
	}
}

func TestAddressWithoutADeviceIsNamed(t *testing.T) {
	wantError(t, explainAddress(netip.MustParseAddr("198.18.0.1"), unix.ENODEV), ErrNoDevice, "198.18.0.1", "rdma link add")
}

func TestBadAddressesAndBacklogsAreRefused(t *testing.T) {
	_, err := Listen(netip.AddrPort{}, 1)
	wantError(t, err, ErrInvalid, "no IP")
	_, err = Listen(netip.MustParseAddrPort("198.18.0.1:1"), 0)
	wantError(t, err, ErrInvalid, "backlog")
	_, err = Resolve(t.Context(), netip.MustParseAddrPort("[2001:db8::1%absent]:1"))
	wantError(t, err, ErrInvalid, "absent")
}

func TestAddressesSurviveTheSocketForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		ip, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "ip"))
		ip = ip.Unmap().WithZone(rapid.SampledFrom([]string{"", "7"}).Draw(t, "zone"))
		address := netip.AddrPortFrom(ip, rapid.Uint16().Draw(t, "port"))
		if s, err := newSockaddr(address); err != nil || s.addrPort() != address {
			t.Fatalf("%v became %v, %v", address, s, err)
		}
	})
}

func TestBoundsAndAlignmentAreChecked(t *testing.T) {
	domain := new(Domain)
	region, huge := &Region{domain: domain, size: 64}, &Region{domain: domain, size: 1 << 40}
	part := func(offset, length int) []Segment { return []Segment{region.Segment(offset, length)} }
	remote, l := Remote{Address: 4096, Length: 32}, limits{domain, 2, 16}
	for name, test := range map[string]struct {
		send    Send
		refusal string
	}{
		"whole region":       {Send{Segments: part(0, 64)}, ""},
		"empty write":        {Send{Op: OpWriteImmediate}, ""},
		"last word":          {Send{Op: OpFetchAndAdd, Segments: part(56, 8), Remote: remote.Slice(24, 8)}, ""},
		"longest inline":     {Send{Inline: make([]byte, 16)}, ""},
		"past the end":       {Send{Segments: part(1, 64)}, "outside a region"},
		"negative offset":    {Send{Segments: part(-1, 1)}, "outside a region"},
		"negative length":    {Send{Segments: part(8, -1)}, "outside a region"},
		"overflowing length": {Send{Segments: part(1, math.MaxInt)}, "outside a region"},
		"no region":          {Send{Segments: []Segment{{}}}, "domain"},
		"foreign region":     {Send{Segments: []Segment{{&Region{size: 8}, 0, 8}}}, "domain"},
		"too many segments":  {Send{Segments: make([]Segment, 3)}, "3 segments"},
		"too long":           {Send{Segments: []Segment{{huge, 0, 1 << 31}, {huge, 0, 1}}}, "2 GiB"},
		"too much inline":    {Send{Inline: make([]byte, 17)}, "17 bytes inline"},
		"inline read":        {Send{Op: OpRead, Inline: []byte{1}, Remote: remote}, "can be inline"},
		"inline and segment": {Send{Inline: []byte{1}, Segments: part(0, 1)}, "can be inline"},
		"receive":            {Send{Op: OpReceive}, "cannot be posted"},
		"unknown op":         {Send{Op: 200}, "op 200"},
		"past the remote":    {Send{Op: OpWrite, Segments: part(0, 33), Remote: remote}, "remote buffer"},
		"bad remote slice":   {Send{Op: OpWrite, Remote: remote.Slice(30, 3)}, "remote buffer"},
		"wrapping remote":    {Send{Op: OpRead, Segments: part(0, 8), Remote: Remote{Address: math.MaxUint64 - 3, Length: 8}}, "remote buffer"},
		"short atomic":       {Send{Op: OpCompareAndSwap, Segments: part(0, 4), Remote: remote}, "8 bytes"},
		"unaligned atomic":   {Send{Op: OpFetchAndAdd, Segments: part(0, 8), Remote: remote.Slice(4, 8)}, "multiple of 8"},
	} {
		t.Run(name, func(t *testing.T) {
			if err := l.checkSend(&test.send); test.refusal == "" {
				must.Succeed(t, err)
			} else {
				wantError(t, err, ErrInvalid, test.refusal)
			}
		})
	}
}

// A peer chooses the address and length of a remote buffer.
func FuzzRemoteSliceStaysInside(f *testing.F) {
	f.Add(uint64(4096), 64, 8, 56)
	f.Add(uint64(math.MaxUint64), 64, 8, 8)
	f.Add(uint64(0), math.MaxInt, math.MaxInt, 1)
	f.Fuzz(func(t *testing.T, address uint64, size, offset, length int) {
		end := new(big.Int).Add(big.NewInt(int64(offset)), big.NewInt(int64(length)))
		top := new(big.Int).Add(new(big.Int).SetUint64(address), big.NewInt(int64(size)))
		want := Remote{Length: -1}
		if offset >= 0 && length >= 0 && end.Cmp(big.NewInt(int64(size))) <= 0 && top.IsUint64() {
			want = Remote{address + uint64(offset), 7, length}
		}
		if got := (Remote{address, 7, size}).Slice(offset, length); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

// Sends complete in order, and one stands for those before it. Shared receives complete in any order.
func TestRegionsAreHeldExactlyUntilCompletion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		depth, sends := rapid.IntRange(1, 6).Draw(t, "depth"), rapid.Bool().Draw(t, "sends")
		q, region := newWorkQueue(0, 0, depth, limits{segments: 1}, sends), &Region{size: 8}
		var posted []uint32
		for range 40 {
			if len(posted) == 0 || len(posted) < depth && rapid.Bool().Draw(t, "post") {
				index := q.take()
				q.slots[index].hold([]Segment{region.Segment(0, 8)}, &scratch{segments: make([]ibvSGE, 1)})
				if posted = append(posted, index); rapid.Bool().Draw(t, "refused") {
					q.giveBack(1)
					posted = posted[:len(posted)-1]
				}
			} else {
				i := rapid.IntRange(0, len(posted)-1).Draw(t, "completed")
				_, first := q.complete(posted[i])
				if _, again := q.complete(posted[i]); !first || again {
					t.Fatalf("completing twice gave %t and %t", first, again)
				}
				if sends {
					posted = posted[i+1:]
				} else {
					posted = append(posted[:i], posted[i+1:]...)
				}
			}
			if held := int(region.posted.Load()); held != len(posted) || q.room() != depth-held {
				t.Fatalf("%d posted, but %d held and room for %d", len(posted), held, q.room())
			}
		}
	})
}

func TestWaiterWakesForItsDescriptorItsContextAndClose(t *testing.T) {
	descriptor, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	must.Succeed(t, err)
	defer unix.Close(descriptor)
	w, err := newWaiter(int32(descriptor))
	must.Succeed(t, err)
	// wait causes the wake-up only after the first look has found nothing.
	wait := func(ctx context.Context, cause func()) error {
		must.Succeed(t, w.enter(ctx))
		defer w.leave()
		return w.until(ctx, func(uintptr) bool {
			_, err := unix.Read(descriptor, make([]byte, 8))
			if cause != nil {
				go cause()
				cause = nil
			}
			return err == nil
		})
	}
	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, wait(ctx, cancel), context.Canceled)
	must.Succeed(t, wait(t.Context(), func() { _, _ = unix.Write(descriptor, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }))
	wantError(t, wait(t.Context(), w.close), net.ErrClosed)
}
