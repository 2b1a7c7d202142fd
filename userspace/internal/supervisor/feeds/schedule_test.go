package feeds

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func hourly(source string) config.Feed {
	feed := blockFeed(source)
	feed.Refresh = time.Hour
	return feed
}

func busy(code int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.Header().Set("Date", "Mon, 01 Jan 2001 00:00:00 GMT") // far from our own clock
		w.WriteHeader(code)
	}
}

// pausedFor waits for a follower to pause, and checks for how long.
func (r *rig) pausedFor(want time.Duration) pause {
	r.t.Helper()
	p := r.paused()
	if p.length != want {
		r.t.Fatalf("pauses for %s, want %s", p.length, want)
	}
	return p
}

func daemonAt(t *testing.T, sinceNoon time.Duration, state string, feeds ...config.Feed) *rig {
	r := newRigAt(t, noon.Add(sinceNoon), state, feeds...)
	r.Start()
	return r
}

func TestEveryAnswerSetsAWaitThatOutlastsRestartsAndReloads(t *testing.T) {
	for name, test := range map[string]struct {
		answer   http.HandlerFunc
		wait     time.Duration
		size     int
		warnings []string
	}{
		"a list":          {text(addresses(2)), time.Hour, 2, nil},
		"an error":        {status(http.StatusForbidden), time.Hour, 0, []string{"feed_missing"}},
		"an error page":   {text(errorPage), time.Hour, 0, []string{"feed_missing"}},
		"a closed socket": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, time.Hour, 0, []string{"feed_missing"}},
		"seconds":         {busy(429, "7200"), 2 * time.Hour, 0, []string{"feed_missing"}},
		"a short pause":   {busy(503, "120"), 2 * time.Minute, 0, []string{"feed_missing"}},
		"a date":          {busy(503, "Mon, 01 Jan 2001 03:00:00 GMT"), 3 * time.Hour, 0, []string{"feed_missing"}},
		"for ever":        {busy(429, "99999999999999999999999"), 24 * time.Hour, 0, []string{"feed_missing"}},
		"nonsense":        {busy(429, "-5"), time.Hour, 0, []string{"feed_missing"}},
	} {
		t.Run(name, func(t *testing.T) {
			server, state := newPublisher(t, test.answer), t.TempDir()
			feed := hourly(server.URL)
			r := daemonAt(t, 0, state, feed)
			r.pausedFor(test.wait)
			r.Close()

			r = daemonAt(t, time.Minute, state, feed)
			r.pausedFor(test.wait - time.Minute)
			r.expect(test.size, test.warnings...)
			must.Succeed(t, r.configure())
			must.Succeed(t, r.configure(feed))
			p := r.pausedFor(test.wait - time.Minute)
			server.expect(t, 1)

			server.serve(text(addresses(3)))
			r.sleep(p)
			r.pausedFor(time.Hour)
			r.expect(3)
			server.expect(t, 2)
		})
	}
}

func TestAServerThatKeepsInvitingUsBackIsAskedEverMoreSlowly(t *testing.T) {
	r := daemonAt(t, 0, "", blockFeed(newPublisher(t, busy(503, "0")).URL))
	for _, seconds := range []time.Duration{5, 10, 20, 40, 60, 60} {
		r.sleep(r.pausedFor(seconds * time.Second))
	}
}

func TestAnOutageIsRetriedSoonOnlyWhileThereIsNoList(t *testing.T) {
	server := newPublisher(t, status(http.StatusBadGateway))
	r := daemonAt(t, 0, "", hourly(server.URL))
	for _, seconds := range []time.Duration{5, 20, 80, 320, 1280} {
		r.sleep(r.pausedFor(seconds * time.Second))
	}
	longest := r.pausedFor(time.Hour)
	server.serve(text(addresses(2)))
	r.sleep(longest)
	refresh := r.pausedFor(time.Hour)
	server.serve(status(http.StatusBadGateway))
	r.sleep(refresh)
	r.pausedFor(time.Hour)
	r.expect(2, "feed_stale")
}

func TestAServerThatWasNeverReachedIsRetriedSoon(t *testing.T) {
	server, state := newPublisher(t, nil), t.TempDir()
	server.Close()
	feed := hourly(server.URL)
	feed.Action = config.FeedTrust
	for range 2 {
		r := daemonAt(t, 0, state, feed)
		for _, seconds := range []time.Duration{5, 10, 20, 40, 60, 60} {
			r.sleep(r.pausedFor(seconds * time.Second))
		}
		contain(t, r.Warnings(), "automatic bans wait")
		r.Close()
	}
}

func TestRefreshObeysRetryAfterUnlessForced(t *testing.T) {
	server := newPublisher(t, busy(429, "3600"))
	feed := hourly(server.URL)
	r := newRig(t, t.TempDir(), feed)
	contain(t, r.refresh(false).Error, "429")
	server.serve(text(addresses(2)))
	feed.Name = "renamed"
	must.Succeed(t, r.configure(feed))
	contain(t, r.refresh(false).Error, "ends in 1h0m0s")
	server.expect(t, 1)
	r.refresh(true)
	r.expect(2)
	r.refresh(false)
	server.expect(t, 3)
}

func TestACrashLoopAsksOnlyOnceMore(t *testing.T) {
	asked := make(chan struct{})
	server := newPublisher(t, func(_ http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		<-r.Context().Done()
	})
	state, feed := t.TempDir(), hourly(server.URL)
	first := daemonAt(t, 0, state, feed)
	<-asked
	// Each starts while the one before has yet to store anything more.
	second := daemonAt(t, time.Second, state, feed)
	second.sleep(second.pausedFor(59 * time.Second))
	<-asked
	third := daemonAt(t, 2*time.Minute, state, feed)
	third.pausedFor(59 * time.Minute)
	third.expect(0, "feed_missing")
	first.Close()
	second.Close()
}

func TestALostCopyIsFetchedAgainOnce(t *testing.T) {
	server, state := newPublisher(t, text(addresses(2))), t.TempDir()
	for _, requests := range []int{1, 2, 2} {
		r := daemonAt(t, 0, state, hourly(server.URL))
		r.pausedFor(time.Hour)
		r.Close()
		server.expect(t, requests)
		os.Remove(filepath.Join(state, "feeds", "drop.feed"))
	}
}

func TestACorrectedColumnIsTriedAtOnce(t *testing.T) {
	feed := hourly(newPublisher(t, text("src,dst\n198.18.0.9,198.18.0.1\n")).URL)
	r := daemonAt(t, 0, t.TempDir(), feed)
	r.pausedFor(time.Hour)
	feed.Column = "src"
	must.Succeed(t, r.configure(feed))
	r.pausedFor(time.Hour)
	r.expect(1)
}

func TestAClockThatWasSetBackCostsOneWait(t *testing.T) {
	const year = 365 * 24 * time.Hour
	server, state := newPublisher(t, text(addresses(2))), t.TempDir()
	for _, step := range []struct{ clock, wait time.Duration }{{year, time.Hour}, {0, time.Hour}, {40 * time.Minute, 20 * time.Minute}} {
		r := daemonAt(t, step.clock, state, hourly(server.URL))
		r.pausedFor(step.wait)
		r.Close()
	}
	server.expect(t, 1)
}

func TestACopyOfTheFirstReleaseOpensAndSetsTheWait(t *testing.T) {
	server, state := newPublisher(t, text(addresses(3))), t.TempDir()
	must.Succeed(t, os.Mkdir(filepath.Join(state, "feeds"), 0o700))
	write(t, filepath.Join(state, "feeds", "drop.feed"), fmt.Sprintf(
		`{"version":1,"source_sha256":%q,"sha256":%q,"updated":"2026-01-02T11:50:00Z","etag":"\"a\""}`+"\n%s",
		digest([]byte(server.URL)), digest([]byte(addresses(2))), addresses(2)))
	r := daemonAt(t, 0, state, hourly(server.URL))
	r.pausedFor(50 * time.Minute)
	r.expect(2)
	server.expect(t, 0)
	r.Close()
	newRig(t, state, hourly(server.URL)).expect(2)
	newRig(t, state, hourly(server.URL+"?token=new")).expect(2)
}

func FuzzLedger(f *testing.F) {
	dir, feed := f.TempDir(), hourly("http://lists.example/")
	f.Add(`"time":"2026-01-02T11:00:00Z","retry_after":7200`, "3600")
	f.Add(`"time":"9999-01-02T11:00:00Z","retry_after":9223372036854775807,"failures":-1`, "Fri, 31 Dec 9999 23:59:59 GMT")
	f.Fuzz(func(t *testing.T, fields, header string) {
		r := newRig(t, "")
		r.ledger.dir = dir
		write(t, r.ledger.path(), fmt.Sprintf(`{"version":1,"requests":[{"feed":"drop","source_sha256":%q,%s}]}`, sourceDigest(feed), fields))
		must.Succeed(t, r.configure(feed))
		current, _ := r.current(feed.Name)
		wait, _ := r.untilDue(current)
		if asked := retryAfter(http.Header{"Retry-After": {header}}, noon); wait < 0 || wait > maxRetryAfter || asked < 0 || asked > 86400 {
			t.Fatalf("waits %s, or %d s", wait, asked)
		}
	})
}

func TestACopyThatMayHoldRangesKeepsItsAddressesInForce(t *testing.T) {
	const doubtful = "198.18.0.0 256\n198.18.4.0 1024\n"
	server, state := newPublisher(t, text(doubtful)), t.TempDir()
	must.Succeed(t, os.Mkdir(filepath.Join(state, "feeds"), 0o700))
	write(t, filepath.Join(state, "feeds", "drop.feed"), fmt.Sprintf(
		`{"version":1,"source_sha256":%q,"sha256":%q,"updated":"2026-01-02T11:50:00Z"}`+"\n%s", digest([]byte(server.URL)), digest([]byte(doubtful)), doubtful))
	r := daemonAt(t, 0, state, hourly(server.URL))
	due := r.pausedFor(50 * time.Minute)
	r.expect(2, "feed_stale")
	r.sleep(due)
	r.pausedFor(time.Hour)
	r.expect(2, "feed_stale")
	r.Close()
	newRig(t, state, hourly(server.URL)).expect(2, "feed_stale")
}
