package feeds

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestAWatchedFileMayShrinkOrEmptyButNotGoBad(t *testing.T) {
	feed := fileFeed(t, addresses(8))
	r := newRig(t, t.TempDir(), feed)
	r.Start()
	r.paused()
	for _, step := range []struct {
		content  string
		size     int
		warnings []string
	}{
		{errorPage, 8, []string{"feed_stale"}},
		{addresses(11), 8, []string{"feed_stale"}},
		{addresses(2), 2, nil},
		{addresses(3) + "nonsense\n", 3, []string{"feed_bad_rows"}},
		{"", 0, nil},
		{addresses(1), 1, nil},
	} {
		write(t, feed.Source, step.content)
		r.paused()
		r.expect(step.size, step.warnings...)
	}
	must.Succeed(t, os.Remove(feed.Source))
	r.paused()
	r.expect(1, "feed_stale")
}

func TestBootFallsBackOnTheCopyOfAFile(t *testing.T) {
	for name, spoil := range map[string]func(path string){
		"missing":       func(path string) { must.Succeed(t, os.Remove(path)) },
		"error page":    func(path string) { write(t, path, errorPage) },
		"over capacity": func(path string) { write(t, path, addresses(11)) },
		"pipe":          func(path string) { must.Succeed(t, errors.Join(os.Remove(path), syscall.Mkfifo(path, 0o600))) },
	} {
		t.Log(name)
		state, feed := t.TempDir(), fileFeed(t, addresses(4))
		first := newRig(t, state, feed)
		first.Start()
		spoil(feed.Source)
		first.Close()
		newRig(t, state, feed).expect(4, "feed_stale")
	}
}

func TestABadFileWarnsAtStartAndFailsAReload(t *testing.T) {
	bad, good := fileFeed(t, errorPage), fileFeed(t, addresses(2))
	r := newRig(t, t.TempDir(), bad)
	r.expect(0, "feed_missing")
	r.Start()
	must.Succeed(t, r.configure(good))
	problems, _ := errors.AsType[config.Errors](r.configure(bad))
	contain(t, problems, "cutwater.yaml:7: feed drop: "+bad.Source)
	contain(t, r.configure(fileFeed(t, addresses(11))), "the table is full")
	r.expect(2)
}

func TestARefusedConfigurationChangesNothing(t *testing.T) {
	feed := fileFeed(t, addresses(2))
	r := newRig(t, t.TempDir(), feed)
	write(t, feed.Source, addresses(3))
	contain(t, r.Configure([]config.Feed{feed}, func([]Loaded) error { return errors.New("no such NIC") }), "no such NIC")
	if got := r.Report().Feeds[0]; got.Entries != 2 || got.Error != "" {
		t.Errorf("got %+v", got)
	}
}

func TestAnUnchangedFileIsNeitherParsedNorEnforcedAgain(t *testing.T) {
	feed := fileFeed(t, addresses(2))
	r := newRig(t, "", feed)
	before := r.inForce()[0]
	write(t, feed.Source, addresses(2))
	must.Succeed(t, r.configure(feed))
	r.refresh(false)
	if r.inForce()[0].edition != before.edition || r.commits != 2 {
		t.Errorf("parsed again, or committed %d times", r.commits)
	}
}

func TestOnlyBlockFeedsAreCarved(t *testing.T) {
	inside := []string{"10.1.1.1", "172.31.0.1", "192.168.0.1", "fd00::1", "100.127.0.1", "127.0.0.2", "::1", "169.254.0.1", "fe80::1", "239.0.0.1", "ff02::1"}
	feed := fileFeed(t, strings.Join(inside, "\n")+"\n198.18.0.1\n")
	r := newRig(t, "", feed)
	r.expect(1)
	if got := r.Report().Feeds[0]; len(got.CarveOuts) != len(inside) || got.Entries != 12 || got.Prefixes != 1 {
		t.Errorf("got %+v", got)
	}
	write(t, feed.Source, "10.0.0.0/8\n")
	kept, allow := feed, feed
	kept.KeepPrivate, allow.Action = true, config.FeedAllow
	for _, uncarved := range []config.Feed{kept, allow} {
		must.Succeed(t, r.configure(feed))
		r.expect(0)
		must.Succeed(t, r.configure(uncarved))
		r.expect(1)
	}
}

func TestCarveOutsFollowTheHostAndKeepProvenance(t *testing.T) {
	feed := fileFeed(t, "# title\n198.18.0.0/30\n198.18.0.3\n")
	r := newRig(t, "", feed)
	gateway := hole{netip.MustParsePrefix("198.18.0.1/32"), "a gateway of this host"}
	r.holes = func() ([]hole, error) { return []hole{gateway}, nil }
	contain(t, r.refresh(false).CarveOuts, "198.18.0.1/32 a gateway")
	list := r.inForce()[0]
	for text, want := range map[string]string{"198.18.0.1": "", "198.18.0.2": "2 198.18.0.0/30", "198.18.0.3": "3 198.18.0.3/32", "198.18.0.4": ""} {
		address, got := netip.MustParseAddr(text), ""
		if source, line, prefix, ok := list.Find(address); ok && source == feed.Source {
			got = fmt.Sprint(line, prefix)
		}
		blocked := slices.ContainsFunc(list.Prefixes, func(p netip.Prefix) bool { return p.Contains(address) })
		if got != want || blocked != (want != "") {
			t.Errorf("%s: found %q, blocked %t; want %q", address, got, blocked, want)
		}
	}
}

func TestACopyIsUsedOnlyWholeAndForItsOwnSource(t *testing.T) {
	state, feed := t.TempDir(), fileFeed(t, addresses(4))
	newRig(t, state, feed).refresh(false)
	must.Succeed(t, os.Remove(feed.Source))
	newRig(t, state, blockFeed(feed.Source+".other")).expect(0, "feed_missing")

	path := filepath.Join(state, "feeds", "drop.feed")
	whole, err := os.ReadFile(path)
	must.Succeed(t, err)
	for _, damaged := range []string{"", string(whole[:20]), string(whole[:len(whole)-11]), strings.Replace(string(whole), `"version":1`, `"version":2`, 1)} {
		write(t, path, damaged)
		newRig(t, state, feed).expect(0, "feed_missing", "feed_copy")
	}
}

func TestAListIsEnforcedThoughItCannotBeStored(t *testing.T) {
	state, feed := t.TempDir(), fileFeed(t, addresses(4))
	write(t, filepath.Join(state, "feeds"), "in the way")
	r := newRig(t, state, feed)
	r.refresh(false)
	r.expect(4, "feed_copy")
	must.Succeed(t, os.Remove(filepath.Join(state, "feeds")))
	r.refresh(false)
	r.expect(4)
}

func TestOnlyTheDaemonStoresAndRemovesCopies(t *testing.T) {
	state, feed := t.TempDir(), fileFeed(t, addresses(4))
	for i, step := range []struct {
		feeds          []config.Feed
		daemon, copied bool
	}{{[]config.Feed{feed}, false, false}, {[]config.Feed{feed}, true, true}, {nil, false, true}, {nil, true, false}} {
		r := newRig(t, state, step.feeds...)
		if step.daemon {
			r.Start()
		}
		r.Close()
		if _, err := os.Stat(filepath.Join(state, "feeds", "drop.feed")); (err == nil) != step.copied {
			t.Errorf("step %d: the copy: %v", i, err)
		}
	}
}

func TestCheckReadsFilesAndDownloadsNothing(t *testing.T) {
	server := newPublisher(t, status(http.StatusTeapot))
	warnings, problems := Check([]config.Feed{blockFeed(server.URL), fileFeed(t, "198.18.0.1\nnonsense\n")})
	if len(problems) > 0 {
		t.Error(problems)
	}
	contain(t, warnings, "list.txt:2")
	huge := fileFeed(t, "")
	must.Succeed(t, os.Truncate(huge.Source, maxContent+1))
	_, problems = Check([]config.Feed{huge})
	contain(t, problems, "cutwater.yaml:7: feed drop: "+huge.Source+": it is over the limit")
}

func FuzzCopy(f *testing.F) {
	store, feed := copiesIn(f.TempDir()), blockFeed("/list")
	f.Add([]byte("198.18.0.1\n"))
	f.Add([]byte(`{"version":1}` + "\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		must.Succeed(t, store.save(feed.Name, newDocument(feed, content)))
		if stored, err := store.load(feed); err != nil || !slices.Equal(stored.content, content) {
			t.Fatalf("the copy came back as %v, %v", stored, err)
		}
		write(t, store.path(feed.Name), string(content))
		if stored, err := store.load(feed); err == nil && stored.Digest != digest(stored.content) {
			t.Fatal("a damaged copy was accepted")
		}
	})
}
