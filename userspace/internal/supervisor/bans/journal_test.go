package bans

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const version1 = "cutwater-bans 1\n" +
	".\tban\t198.18.0.0/24\t\"manual\"\thost\t2026-01-02T03:04:05Z\t9999-12-31T00:00:00Z\t\"a scan\\n\"\tea628891\n" +
	"+\tban\t2001:db8::/64\t\"limit\"\tservice\t2026-01-02T03:04:05Z\t2026-01-02T03:14:05.5Z\t\"\"\te77a8f28\n" +
	".\tlift\t2001:db8::/64\t\"limit\"\te77fa020\n"

func read(t tester, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	must.Succeed(t, err)
	return text
}

// remaining spells the bans that a journal's text leaves.
func remaining(text []byte) ([]string, replayed) {
	var table table
	result, _ := replay(bytes.NewReader(text), func(r record) { table.apply(r) }) // a later version leaves none
	var bans []report.Ban
	for r := range table.records {
		bans = append(bans, r.ban())
	}
	return spell(bans), result
}

func TestFormatStaysReadable(t *testing.T) {
	got, result := remaining([]byte(version1))
	want := `198.18.0.0/24 "manual" host "a scan\n" 2026-01-02 03:04:05 +0000 UTC 9999-12-31 00:00:00 +0000 UTC false ""`
	if !slices.Equal(got, []string{want}) || result != (replayed{version: 1, size: len(version1), records: 3}) {
		t.Errorf("got %v, %+v", got, result)
	}
}

func FuzzReplay(f *testing.F) {
	f.Add([]byte(version1))
	f.Add([]byte("cutwater-bans 3\n\t\n"))
	f.Add([]byte(version2))
	f.Fuzz(func(t *testing.T, text []byte) {
		again := header(latestVersion)
		result, _ := replay(bytes.NewReader(text), func(r record) { again = r.appendLine(again, markLast) })
		want, _ := remaining(text)
		got, rewritten := remaining(again)
		if !slices.Equal(got, want) || rewritten.damaged != 0 || result.size > len(text) {
			t.Errorf("%v (%+v) was rewritten as %v (%+v)", want, result, got, rewritten)
		}
	})
}

func TestCutAtAnyByteLeavesWholeTransactions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := header(latestVersion)
		ends := []int{0}
		states := [][]string{nil}
		var bans []report.Ban
		for range rapid.IntRange(1, 3).Draw(t, "transactions") {
			for left := rapid.IntRange(1, 3).Draw(t, "records"); left > 0; left-- {
				ban := newBan(numbered(len(bans)), "", time.Hour)
				ban.Reason = string(rapid.SliceOfN(rapid.Byte(), 0, 8).Draw(t, "reason"))
				bans = append(bans, ban)
				text = new(packer).pack(ban).appendLine(text, map[bool]string{true: markLast, false: markMore}[left == 1])
			}
			ends, states = append(ends, len(text)), append(states, spell(bans))
		}
		for cut := range len(text) + 1 {
			next, _ := slices.BinarySearch(ends, cut+1)
			if got, result := remaining(text[:cut]); !slices.Equal(got, states[next-1]) || result.damaged != 0 {
				t.Fatalf("cut at %d: got %v (%+v), want %v", cut, got, result, states[next-1])
			}
		}
	})
}

func TestTornTransactionIsLostWholeAndNeverReturns(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, journalName)
	first, last := newBan(numbered(1), "", 0), newBan(numbered(4), "", 0)
	s := open(t, dir, 10)
	add(t, s, first)
	add(t, s, newBan(numbered(2), "", 0), newBan(numbered(3), "", 0))
	must.Succeed(t, os.Truncate(path, int64(len(read(t, path))-1)))

	s = open(t, dir, 10)
	wantBans(t, s, first)
	wantWarnings(t, s)
	add(t, s, last)
	wantBans(t, open(t, dir, 10), first, last)
}

func TestDamageLosesOneLineAndKeepsACopy(t *testing.T) {
	var bans []report.Ban
	for i := range 4 {
		bans = append(bans, newBan(numbered(i), "", 0))
	}
	for target, want := range map[string][]report.Ban{
		"cutwater":  bans,
		numbered(0): bans[1:],
		numbered(2): {bans[0], bans[1], bans[3]},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, journalName)
		s := open(t, dir, 10)
		add(t, s, bans[0])
		add(t, s, bans[1:]...)
		text := read(t, path)
		text[bytes.Index(text, []byte(target))+2] ^= 1
		must.Succeed(t, os.WriteFile(path, text, 0o600))

		for range 2 {
			s = open(t, dir, 10)
			wantBans(t, s, want...)
			wantWarnings(t, s, "journal_damaged")
		}
		kept := damagedCopies(dir)[0]
		if !bytes.Equal(read(t, kept), text) {
			t.Error("the copy differs from the damaged journal")
		}
		must.Succeed(t, os.Remove(kept))
		wantWarnings(t, open(t, dir, 10))
	}
}

func TestNewerJournalIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	path, text := filepath.Join(dir, journalName), "cutwater-bans 3\nsomething new\n"
	must.Succeed(t, os.WriteFile(path, []byte(text), 0o600))
	_, err := Open(dir, 10, quiet)
	if err == nil || !strings.Contains(err.Error(), "version 3") || string(read(t, path)) != text {
		t.Errorf("got %v, and the file holds %q", err, read(t, path))
	}
}

func TestJournalIsCompacted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, dir, 5000)
		bans := []report.Ban{newBan(numbered(0), "", 0)}
		for i := range 2000 {
			bans = append(bans, newBan(numbered(i+1), "", time.Second))
		}
		add(t, s, bans...)
		time.Sleep(repairInterval + time.Second)
		if lines := bytes.Count(read(t, filepath.Join(dir, journalName)), []byte("\n")); lines != 2 {
			t.Errorf("%d lines hold one ban", lines)
		}
		wantBans(t, open(t, dir, 5000), bans[0])
	})
}

func TestRemovedJournalIsWrittenAgain(t *testing.T) {
	dir := t.TempDir()
	first, second := newBan(numbered(1), "", 0), newBan(numbered(2), "", 0)
	s := open(t, dir, 10)
	add(t, s, first)
	must.Succeed(t, os.Remove(filepath.Join(dir, journalName)))
	add(t, s, second)
	wantBans(t, open(t, dir, 10), first, second)
}

// smallDisk returns the root of a 64 KiB file system that is mounted nowhere.
func smallDisk(t *testing.T) string {
	testhost.RequireRoot(t)
	context, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	must.Succeed(t, err)
	defer unix.Close(context)
	must.Succeed(t, errors.Join(unix.FsconfigSetString(context, "size", "64k"), unix.FsconfigCreate(context)))
	mount, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, 0)
	must.Succeed(t, err)
	t.Cleanup(func() { unix.Close(mount) })
	return fmt.Sprintf("/proc/self/fd/%d", mount)
}

func TestFullDiskWarnsKeepsEnforcingAndRecovers(t *testing.T) {
	dir := smallDisk(t)
	synctest.Test(t, func(t *testing.T) {
		var bans []report.Ban
		for i := range 100 {
			bans = append(bans, newBan(numbered(i), "", 0))
		}
		s := open(t, dir, 1000)
		add(t, s, bans[0])
		filler := filepath.Join(dir, "filler")
		if err := os.WriteFile(filler, make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("filling the disk: %v", err)
		}

		if _, err := banAll(s, bans[1:]); !errors.Is(err, ErrUnsaved) || !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("got %v", err)
		}
		wantBans(t, s, bans...)
		wantWarnings(t, s, "journal_unwritable")
		wantBans(t, open(t, dir, 1000), bans[0])

		must.Succeed(t, os.Remove(filler))
		time.Sleep(repairInterval + time.Second)
		wantWarnings(t, s)
		wantBans(t, open(t, dir, 1000), bans...)
	})
}

func TestAnOverlongLineIsDamageThatDoesNotSpread(t *testing.T) {
	want, _ := remaining([]byte(version1))
	text := strings.Replace(version1, "\n", "\n"+strings.Repeat("\x00", 3*maxLine)+"\n", 1)
	if got, result := remaining([]byte(text)); !slices.Equal(got, want) || result != (replayed{version: 1, size: len(text), records: 3, damaged: 1}) {
		t.Errorf("got %v, %+v", got, result)
	}
}

func TestTheLongestRecordFitsALine(t *testing.T) {
	ban := newBan("2001:db8:1111:2222:3333:4444:5555:6666/128", strings.Repeat("\x00", MaxOrigin), time.Hour)
	ban.Reason, ban.Node = strings.Repeat("\xff", MaxReason), strings.Repeat("\xff", maxNode)
	if got, _ := remaining(new(packer).pack(ban).appendLine(header(latestVersion), markLast)); !slices.Equal(got, spell([]report.Ban{ban})) {
		t.Errorf("got %.80q", got)
	}
}
