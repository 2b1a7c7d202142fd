package bans

import (
	"bytes"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const version2 = "cutwater-bans 2\n" +
	".\tban\t198.18.0.1/32\t\"trap\"\tservice\t2026-01-02T03:04:05Z\t9999-12-31T00:00:00Z\t\"\"\t\"\"\tautomatic\td13aa1f1\n" +
	".\tban\t198.18.0.2/32\t\"manual\"\thost\t2026-01-02T03:04:05Z\t9999-12-31T00:00:00Z\t\"\"\t\"ams-1\"\tmanual\t0359350a\n" +
	".\tban\t198.18.0.3/32\t\"manual\"\thost\t2026-01-02T03:04:05Z\t9999-12-31T00:00:00Z\t\"\"\t7c78c3c7\n" +
	".\tlift\t198.18.0.3/32\t\"manual\"\t\"ams-1\"\t1dae918c\n"

// openVersion1 opens a copy of a journal that a release which knows only version 1 wrote.
// The caller is in a synctest bubble, whose clock is before the end of every ban.
func openVersion1(t *testing.T) (s *Store, path string) {
	path = filepath.Join(t.TempDir(), journalName)
	must.Succeed(t, os.WriteFile(path, read(t, "testdata/version1.journal"), 0o600))
	return open(t, filepath.Dir(path), 10), path
}

func wantVersion(t *testing.T, path string, want int) {
	t.Helper()
	if text := read(t, path); !bytes.HasPrefix(text, header(want)) {
		t.Errorf("want version %d, got:\n%s", want, text)
	}
}

func TestVersion1OpensWholeAndIsWrittenAsItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, path := openVersion1(t)
		var got []string
		for _, ban := range s.List() {
			got = append(got, ban.Prefix.String()+" "+ban.Origin+ban.Node+map[bool]string{true: " automatic"}[ban.Automatic])
		}
		want := []string{
			"198.18.0.9/32 limit automatic", "198.18.1.0/24 manual", "198.18.2.1/32 limit", "198.18.3.1/32 tool",
			"2001:db8::/64 abuse automatic",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		wantWarnings(t, s)

		written := read(t, path)
		var again []byte
		for line := range bytes.Lines(written[len(header(1)):]) {
			r, mark, _ := new(packer).parseLine(line[:len(line)-1])
			again = r.appendLine(again, mark)
		}
		if !bytes.Equal(append(header(1), again...), written) {
			t.Errorf("it was written again as:\n%s", again)
		}
	})
}

func TestVersion2StaysReadable(t *testing.T) {
	got, result := remaining([]byte(version2))
	want := []string{
		`198.18.0.1/32 "trap" service "" 2026-01-02 03:04:05 +0000 UTC 9999-12-31 00:00:00 +0000 UTC true ""`,
		`198.18.0.2/32 "manual" host "" 2026-01-02 03:04:05 +0000 UTC 9999-12-31 00:00:00 +0000 UTC false "ams-1"`,
	}
	if !slices.Equal(got, want) || result != (replayed{version: 2, size: len(version2), records: 4}) {
		t.Errorf("got %q, %+v", got, result)
	}
}

func TestAJournalHasTheLowestVersionThatHoldsIt(t *testing.T) {
	foreign := newBan(numbered(1), "", 0)
	foreign.Node = "ams-1"
	for _, newer := range []report.Ban{foreign, newBan(numbered(1), "trap", 0)} {
		synctest.Test(t, func(t *testing.T) {
			s, path := openVersion1(t)
			add(t, s, newBan(numbered(2), "tool", time.Hour), newBan(numbered(3), "limit", time.Hour))
			wantVersion(t, path, 1)
			older := s.List()

			add(t, s, newer)
			wantVersion(t, path, 2)
			wantBans(t, open(t, filepath.Dir(path), 10), append(older, newer)...)

			_, err := s.Lift(ThisNode, []netip.Prefix{newer.Prefix}, func(report.Ban) bool { return true })
			must.Succeed(t, err)
			must.Succeed(t, s.Close())
			wantVersion(t, path, 1)
			wantBans(t, open(t, filepath.Dir(path), 10), older...)
		})
	}
}

func TestALiftNamesItsOwnNodeAndNotTheBans(t *testing.T) {
	s := open(t, t.TempDir(), 10)
	foreign, local := newBan(numbered(1), "", 0), newBan(numbered(2), "", 0)
	foreign.Node = "ams-1"
	add(t, s, foreign, local)
	want := map[netip.Prefix]string{foreign.Prefix: ThisNode, local.Prefix: "fra-2"}
	for prefix, node := range want {
		_, err := s.Lift(node, []netip.Prefix{prefix}, func(report.Ban) bool { return true })
		must.Succeed(t, err)
	}
	_, err := replay(bytes.NewReader(read(t, s.journal.path())), func(r record) {
		if r.lift && r.node == want[r.prefix] {
			delete(want, r.prefix)
		}
	})
	if err != nil || len(want) > 0 {
		t.Errorf("the journal lacks the lifts %v: %v", want, err)
	}
}

func TestABanGivesWayByItsRecordWhateverItsOrigin(t *testing.T) {
	s := open(t, "", 2)
	automatic, manual := newBan(numbered(1), "trap", 2*time.Hour), newBan(numbered(2), "trap", time.Hour)
	manual.Automatic = false
	add(t, s, automatic, manual)
	last := newBan(numbered(3), "", 0)
	add(t, s, last)
	wantBans(t, s, manual, last)
}

func TestABanFromTheWholeHostIsNeverAutomatic(t *testing.T) {
	edited := newBan(numbered(1), "limit", 0)
	edited.Scope = report.ScopeHost
	if ban, err := Normalize(edited, time.Now()); err != nil || ban.Automatic {
		t.Errorf("got %+v, %v", ban, err)
	}
}
