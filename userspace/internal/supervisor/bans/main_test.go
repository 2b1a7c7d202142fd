package bans

import (
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = slog.New(slog.DiscardHandler)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
}

// open closes its store when the test ends. Opening a directory again before
// that shows what a crash would have left.
func open(t tester, dir string, capacity int) *Store {
	t.Helper()
	s, err := Open(dir, capacity, quiet)
	must.Succeed(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

// newBan makes an automatic ban if the origin is "limit" or "trap", and one for ever if the duration is 0.
func newBan(prefix, origin string, duration time.Duration) report.Ban {
	ban := report.Ban{Prefix: netip.MustParsePrefix(prefix), Origin: origin}
	if origin == report.OriginLimit || origin == "trap" {
		ban.Scope, ban.Automatic = report.ScopeService, true
	}
	if duration != 0 {
		ban.Expires = new(time.Now().Add(duration))
	}
	ban, _ = Normalize(ban, time.Now())
	return ban
}

func numbered(i int) string { return fmt.Sprintf("240.%d.%d.%d/32", i>>16, i>>8&255, i&255) }

func add(t tester, s *Store, bans ...report.Ban) {
	t.Helper()
	_, err := banAll(s, bans)
	must.Succeed(t, err)
}

func banAll(s *Store, bans []report.Ban) (displaced int, err error) {
	batch := s.NewBatch()
	for _, ban := range bans {
		if err := batch.Add(ban); err != nil {
			return 0, err
		}
	}
	return s.Ban(batch)
}

func spell(bans []report.Ban) []string {
	var lines []string
	for _, ban := range bans {
		lines = append(lines, fmt.Sprintf("%s %q %s %q %s %s %t %q",
			ban.Prefix, ban.Origin, ban.Scope, ban.Reason, ban.Created, until(ban), ban.Automatic, ban.Node))
	}
	slices.Sort(lines)
	return lines
}

func wantBans(t tester, s *Store, want ...report.Ban) {
	t.Helper()
	if got, want := spell(s.List()), spell(want); !slices.Equal(got, want) {
		t.Fatalf("bans:\n got %v\nwant %v", got, want)
	}
}

func wantWarnings(t tester, s *Store, want ...string) {
	t.Helper()
	var got []string
	for _, warning := range s.Warnings() {
		got = append(got, warning.Code)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("warnings: got %v, want %v", s.Warnings(), want)
	}
}

// smallKernel holds a few prefixes, and fails half-way through more.
type smallKernel struct {
	capacity int
	effects  map[netip.Prefix]Effect
}

func (k *smallKernel) Replace(effects iter.Seq[[]Effect], wanted func(netip.Prefix) bool) error {
	if k.effects == nil {
		k.effects = map[netip.Prefix]Effect{}
	}
	maps.DeleteFunc(k.effects, func(prefix netip.Prefix, _ Effect) bool { return !wanted(prefix) })
	for some := range effects {
		if err := k.Update(some); err != nil {
			return err
		}
	}
	return nil
}

func (k *smallKernel) Update(effects []Effect) error {
	for _, effect := range effects {
		delete(k.effects, effect.Prefix)
		if effect.entry().Until.IsZero() {
			continue
		}
		if len(k.effects) == k.capacity {
			return errors.New("no room")
		}
		k.effects[effect.Prefix] = effect
	}
	return nil
}
