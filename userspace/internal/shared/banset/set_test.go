package banset

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

func nth(i int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{240, 0, byte(i >> 8), byte(i)}), 32)
}

func TestMirrorLosesNoBanWhileItGrowsAndShrinks(t *testing.T) {
	var mirror Set
	mirror.Apply([]Entry{{nth(0), Forever}})
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, until := range []time.Time{Forever, {}} {
			for i := range 2000 {
				mirror.Apply([]Entry{{nth(i + 1), until}, {nth(0), Forever}})
			}
		}
	}()
	for {
		if !mirror.Covers(nth(0).Addr()) {
			t.Fatal("a ban lapsed")
		}
		select {
		case <-done:
			if mirror.size != 1 || mirror.Covers(nth(7).Addr()) {
				t.Errorf("%d bans are left", mirror.size)
			}
			return
		default:
		}
	}
}

func TestMirrorExpiresByItselfAndDoesNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var set Set
		address := netip.MustParseAddr("2001:db8::1")
		set.Apply([]Entry{
			{netip.MustParsePrefix("2001:db8::/32"), time.Now().Add(time.Minute)},
			{netip.MustParsePrefix("2001:db8::/64"), time.Now().Add(time.Hour)},
			{netip.MustParsePrefix("2001:db8::1/128"), time.Now().Add(time.Second)},
		})
		time.Sleep(2 * time.Minute)
		if !set.Covers(address) {
			t.Error("an expired ban hides a live one")
		}
		time.Sleep(time.Hour)
		if set.Covers(address) {
			t.Error("expired bans still cover")
		}
		if allocations := testing.AllocsPerRun(10, func() { set.Covers(address) }); allocations != 0 {
			t.Errorf("%v allocations", allocations)
		}
	})
}
