package bans

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// The model is a plain map of bans. The store, its journal, the kernel and the
// engine's mirror must all agree with it.
func TestStoreFollowsItsModel(t *testing.T) {
	prefixes := []string{"198.18.0.1/32", "198.18.0.0/24", "0.0.0.0/0", "2001:db8::/64", "2001:db8::1/128"}
	probes := []string{"198.18.0.1", "::ffff:198.18.0.9", "240.0.0.1", "2001:db8::1", "2001:db8::2", "2001:db8:1::"}
	draw := func(t *rapid.T, origins ...string) report.Ban {
		ban := newBan(rapid.SampledFrom(prefixes).Draw(t, "prefix"), rapid.SampledFrom(origins).Draw(t, "origin"),
			time.Duration(rapid.IntRange(0, 4).Draw(t, "seconds"))*time.Second)
		ban.Node = rapid.SampledFrom([]string{ThisNode, ThisNode, "ams-1"}).Draw(t, "node")
		return ban
	}
	key := func(ban report.Ban) string { return ban.Prefix.String() + ban.Origin }
	root := t.TempDir()

	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			dir, err := os.MkdirTemp(root, "")
			must.Succeed(t, err)
			model := map[string]report.Ban{}
			kernel := &smallKernel{capacity: len(prefixes)}
			var s *Store
			var mirror *banset.Set
			start := func() {
				s, mirror = open(t, dir, 100), &banset.Set{}
				must.Succeed(t, s.EnforceIn(kernel))
				current, _ := s.Subscribe(mirror.Apply)
				mirror.Apply(current)
			}
			start()
			for range 12 {
				switch rapid.IntRange(0, 4).Draw(t, "action") {
				case 0:
					bans := []report.Ban{draw(t, "manual", "tool"), draw(t, "manual", "limit")}
					add(t, s, bans...)
					model[key(bans[0])] = bans[0]
					model[key(bans[1])] = bans[1]
				case 1:
					ban := draw(t, "limit", "trap")
					must.Succeed(t, s.BanAutomatically(ban))
					if old, known := model[key(ban)]; !known || !until(old).After(until(ban)) {
						model[key(ban)] = ban
					}
				case 2:
					target := draw(t, "manual", "tool", "limit", "trap")
					_, err := s.Lift(target.Node, []netip.Prefix{target.Prefix}, func(ban report.Ban) bool { return ban.Origin == target.Origin })
					must.Succeed(t, err)
					delete(model, key(target))
				case 3:
					time.Sleep(time.Second)
					maps.DeleteFunc(model, func(_ string, ban report.Ban) bool { return !InForce(ban, time.Now()) })
				case 4: // a crash: nothing more is saved
					s.stop()
					s.done.Wait()
					start()
				}
				synctest.Wait()

				want := slices.Collect(maps.Values(model))
				wantBans(t, s, want...)
				effects := map[netip.Prefix]Effect{}
				for _, ban := range want {
					effect := effects[ban.Prefix]
					if effect.Prefix = ban.Prefix; ban.Scope == report.ScopeHost {
						effect.Host = later(effect.Host, until(ban))
					} else {
						effect.Service = later(effect.Service, until(ban))
					}
					effects[ban.Prefix] = effect
				}
				s.mutex.Lock()
				enforced := maps.Clone(kernel.effects)
				s.mutex.Unlock()
				if !maps.Equal(enforced, effects) {
					t.Fatalf("the kernel holds %v for %v", enforced, spell(want))
				}
				for _, probe := range probes {
					address := netip.MustParseAddr(probe)
					covered := slices.ContainsFunc(want, func(ban report.Ban) bool { return ban.Prefix.Contains(address.Unmap()) })
					if mirror.Covers(address) != covered {
						t.Fatalf("the mirror is wrong about %s under %v", address, spell(want))
					}
				}
			}
		})
	})
}

func TestFullTableIsReportedAndKeepsManualBans(t *testing.T) {
	s := open(t, t.TempDir(), 3)
	manual := newBan(numbered(1), "", time.Minute)
	short, long := newBan(numbered(2), "limit", time.Hour), newBan(numbered(3), "limit", 2*time.Hour)
	add(t, s, manual)
	must.Succeed(t, errors.Join(s.BanAutomatically(long), s.BanAutomatically(short)))
	wantWarnings(t, s, "bans_full")
	if err := s.BanAutomatically(newBan(numbered(4), "limit", 3*time.Hour)); !errors.Is(err, ErrFull) {
		t.Fatalf("an automatic ban too many: %v", err)
	}

	more := []report.Ban{newBan(numbered(5), "", 0), newBan(numbered(6), "", 0), newBan(numbered(7), "", 0)}
	if _, err := banAll(s, more); !errors.Is(err, ErrFull) || !strings.Contains(err.Error(), "max_bans") {
		t.Fatalf("a manual ban too many: %v", err)
	}
	wantBans(t, s, manual, short, long)
	if displaced, err := banAll(s, []report.Ban{manual, more[0], more[0]}); displaced != 1 || err != nil {
		t.Fatalf("displaced %d: %v", displaced, err)
	}
	wantBans(t, s, manual, long, more[0])

	s.SetCapacity(1)
	add(t, s, manual)
	wantBans(t, s, manual, long, more[0])
}

func TestKernelFailureUndoesTheWholeTransaction(t *testing.T) {
	dir := t.TempDir()
	s, kernel := open(t, dir, 1000), &smallKernel{capacity: 2 * stride} // so that it fails in a later call
	first := newBan(numbered(1), "", time.Hour)
	add(t, s, first)
	must.Succeed(t, s.EnforceIn(kernel))
	before := maps.Clone(kernel.effects)
	s.Subscribe(func(entries []banset.Entry) { t.Errorf("the engine was told %v", entries) })

	bans := []report.Ban{newBan(numbered(1), "", time.Minute)}
	for i := range 3 * stride {
		bans = append(bans, newBan(numbered(i), "", 0))
	}
	if _, err := banAll(s, bans); err == nil {
		t.Fatal("no error")
	}
	wantBans(t, s, first)
	wantBans(t, open(t, dir, 10), first)
	if !maps.Equal(kernel.effects, before) {
		t.Errorf("the kernel holds %v", kernel.effects)
	}
}

func TestAutomaticBanDoesNotWaitForTheDisk(t *testing.T) {
	dir := t.TempDir()
	s, kernel := open(t, dir, 10), &smallKernel{capacity: 1}
	must.Succeed(t, s.EnforceIn(kernel))
	ban := newBan(numbered(1), "limit", time.Hour)

	s.disk.Lock() // as a write or a compaction that is stuck
	must.Succeed(t, s.BanAutomatically(ban))
	enforced := kernel.effects[ban.Prefix]
	s.disk.Unlock()
	if enforced != (Effect{Prefix: ban.Prefix, Service: *ban.Expires}) {
		t.Errorf("the kernel holds %v", enforced)
	}
	must.Succeed(t, s.Close())
	wantBans(t, open(t, dir, 10), ban)
}

func TestAutomaticBanLeavesAManualOneOfItsOrigin(t *testing.T) {
	s := open(t, "", 10)
	manual := newBan(numbered(1), "limit", time.Minute)
	manual.Scope, manual.Automatic = report.ScopeHost, false
	add(t, s, manual)
	must.Succeed(t, s.BanAutomatically(newBan(numbered(1), "limit", time.Hour)))
	wantBans(t, s, manual)
}

func TestBansMadeDuringRewritesAreSaved(t *testing.T) {
	const count = 3000
	dir := t.TempDir()
	s := open(t, dir, count)
	var banner sync.WaitGroup
	banner.Go(func() {
		for i := range count {
			if err := s.BanAutomatically(newBan(numbered(i), "limit", time.Hour)); err != nil {
				t.Error(err)
			}
		}
	})
	for range 10 {
		s.disk.Lock()
		s.mutex.Lock()
		s.behind = true
		s.mutex.Unlock()
		must.Succeed(t, s.save(false))
		s.disk.Unlock()
	}
	banner.Wait()
	must.Succeed(t, s.Close())
	if got := open(t, dir, count).Len(); got != count {
		t.Errorf("%d of %d bans were saved", got, count)
	}
}

func TestOriginsOfOnePrefixAreBounded(t *testing.T) {
	s := open(t, "", 1000)
	var bans []report.Ban
	for i := range maxOrigins + 1 {
		bans = append(bans, newBan(numbered(1), fmt.Sprint(i), 0))
	}
	if _, err := banAll(s, bans); err == nil || s.Len() != 0 {
		t.Fatalf("got %v and %d bans", err, s.Len())
	}
	add(t, s, bans[1:]...)
}
