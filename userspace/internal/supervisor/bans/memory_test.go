package bans

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// crowd fills Go's maps about as far as the default firewall.max_bans does.
const crowd = 250000 / 8

func nth(i int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{240, byte(i >> 16), byte(i >> 8), byte(i)}), 32)
}

// wantCost fails if work allocates, or leaves in use, more than so many bytes for each of the crowd.
func wantCost(t *testing.T, what string, allocated, kept int64, work func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	work()
	runtime.GC()
	runtime.ReadMemStats(&after)
	gotAllocated, gotKept := int64(after.TotalAlloc-before.TotalAlloc)/crowd, (int64(after.HeapAlloc)-int64(before.HeapAlloc))/crowd
	t.Logf("%s allocates %d bytes for each ban, and keeps %d", what, gotAllocated, gotKept)
	if gotAllocated > allocated || gotKept > kept {
		t.Errorf("want at most %d and %d", allocated, kept)
	}
}

func banCrowd(t *testing.T, s *Store) {
	batch, ban := s.NewBatch(), newBan(numbered(0), "", time.Hour)
	for i := range crowd {
		ban.Prefix, ban.Reason = nth(i), fmt.Sprint("list ", i%3) // a string of its own, as from JSON
		must.Succeed(t, batch.Add(ban))
	}
	_, err := s.Ban(batch)
	must.Succeed(t, err)
}

func TestBansAreSmall(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, crowd)
	wantCost(t, "a transaction", 900, 180, func() { banCrowd(t, s) })
	wantCost(t, "a start", 700, 180, func() { open(t, dir, crowd) })
	wantCost(t, "a list", 160, 1, func() { s.List() })
	wantCost(t, "a sweep", 1, 1, func() {
		s.disk.Lock()
		defer s.disk.Unlock()
		s.mutex.Lock()
		s.nextExpiry = time.Time{}
		s.mutex.Unlock()
		s.sweep()
	})
	var mirror banset.Set
	wantCost(t, "the engine's mirror", 220, 70, func() {
		current, _ := s.Subscribe(func([]banset.Entry) {})
		mirror.Apply(current)
	})
	for i := range crowd + 100 {
		if mirror.Covers(nth(i).Addr()) != (i < crowd) {
			t.Fatalf("the mirror is wrong about %s", nth(i))
		}
	}
	wantCost(t, "lifting all", 700, -130, func() {
		_, err := s.Lift(ThisNode, nil, func(report.Ban) bool { return true })
		must.Succeed(t, err)
	})
}

func TestOnlyObservedBansMakeTheirLiftingCost(t *testing.T) {
	s := open(t, "", crowd+2)
	banCrowd(t, s)
	observed := newBan(numbered(0), "limit", time.Hour)
	observed.Reason = ObservedMark
	must.Succeed(t, errors.Join(s.BanAutomatically(observed), s.BanAutomatically(newBan(numbered(1), "limit", time.Hour))))
	if lifted, err := s.LiftObserved(); lifted != 1 || err != nil || s.Len() != crowd+1 {
		t.Fatalf("lifted %d and left %d: %v", lifted, s.Len(), err)
	}
	wantCost(t, "lifting none", 0, 1, func() { _, _ = s.LiftObserved() }) // a scan would copy each expiry
}

func TestBatchIsRefusedAtItsFirstBanTooMany(t *testing.T) {
	s := open(t, "", 2)
	batch := s.NewBatch()
	for _, i := range []int{0, 1, 0, 1} {
		must.Succeed(t, batch.Add(newBan(numbered(i), "", 0)))
	}
	if err := batch.Add(newBan(numbered(0), "tool", 0)); !errors.Is(err, ErrFull) {
		t.Errorf("got %v", err)
	}
	if _, err := s.Ban(batch); err != nil || s.Len() != 2 {
		t.Errorf("got %v and %d bans", err, s.Len())
	}
}
