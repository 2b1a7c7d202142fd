package limit

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
)

func TestPlacesAreCountedForEachNameAndSource(t *testing.T) {
	places := NewPlaces()
	var held Held
	for _, try := range []struct {
		name, client string
		want         bool
	}{
		{"a", "2001:db8::1", true}, {"a", "2001:db8::2", false}, {"b", "2001:db8::2", true},
		{"a", "2001:db8:0:1::1", true}, {"a", "198.18.0.1", true}, {"a", "::ffff:198.18.0.1", false},
	} {
		if got := places.Take(try.name, netip.MustParseAddr(try.client), 1, &held); got != try.want {
			t.Errorf("%+v: got %v", try, got)
		}
	}
	held.Release()
	held.Release()
	for i := range places.shards {
		if left := places.shards[i].taken; len(left) > 0 {
			t.Errorf("%v is left behind", left)
		}
	}
}

func TestNoMoreThanTheMostHoldAPlace(t *testing.T) {
	const most = 3
	places, client := NewPlaces(), netip.MustParseAddr("198.18.0.1")
	var admitted atomic.Int32
	var all sync.WaitGroup
	for range 32 {
		all.Go(func() {
			if places.Take("a", client, most, new(Held)) {
				admitted.Add(1)
			}
		})
	}
	all.Wait()
	if admitted.Load() != most {
		t.Errorf("%d were admitted", admitted.Load())
	}
}
