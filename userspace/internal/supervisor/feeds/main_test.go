package feeds

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const errorPage = "<!DOCTYPE html>\n<html><body>Too many requests</body></html>\n"

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

// A rig is a manager, with a kernel that holds ten prefixes and a clock that only the test moves.
type rig struct {
	*Manager
	t      *testing.T
	pauses chan pause
	log    bytes.Buffer // read only after Close

	lock     sync.Mutex
	clock    time.Time
	enforced []Loaded
	commits  int
}

// A pause is a follower's wait, which the test ends.
type pause struct {
	length time.Duration
	end    chan time.Time
}

// sleep lets a pause run out.
func (r *rig) sleep(p pause) {
	r.advance(p.length)
	p.end <- noon
}

func (r *rig) advance(by time.Duration) time.Time {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.clock = r.clock.Add(by)
	return r.clock
}

func newRig(t *testing.T, stateDir string, configured ...config.Feed) *rig {
	t.Helper()
	return newRigAt(t, noon, stateDir, configured...)
}

func newRigAt(t *testing.T, now time.Time, stateDir string, configured ...config.Feed) *rig {
	t.Helper()
	r := &rig{t: t, clock: now, pauses: make(chan pause, 1000)}
	r.Manager = Open(Options{StateDir: stateDir, Logger: slog.New(slog.NewTextHandler(&r.log, nil)), Enforce: r.commit})
	r.now, r.upkeep = func() time.Time { return r.advance(0) }, time.Hour
	r.holes = func() ([]hole, error) { return fixedHoles, nil }
	r.after = func(length time.Duration) <-chan time.Time {
		end := make(chan time.Time, 1)
		r.pauses <- pause{length, end}
		return end
	}
	t.Cleanup(r.Close)
	must.Succeed(t, r.configure(configured...))
	return r
}

func (r *rig) configure(configured ...config.Feed) error { return r.Configure(configured, r.commit) }

func (r *rig) commit(lists []Loaded) error {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, list := range lists {
		if len(list.Prefixes) > 10 {
			return errors.New("the table is full")
		}
	}
	r.enforced, r.commits = lists, r.commits+1
	return nil
}

func (r *rig) inForce() []Loaded {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.enforced
}

// expect checks the size of the first list in force, and the warnings' codes.
func (r *rig) expect(size int, codes ...string) {
	r.t.Helper()
	var got []string
	for _, warning := range r.Warnings() {
		got = append(got, warning.Code)
	}
	if prefixes := r.inForce()[0].Prefixes; len(prefixes) != size || fmt.Sprint(got) != fmt.Sprint(codes) {
		r.t.Fatalf("enforcing %v with warnings %v, want %d prefixes and %v", prefixes, r.Warnings(), size, codes)
	}
}

func (r *rig) refresh(force bool) report.Feed {
	r.t.Helper()
	result, err := r.Refresh("", force)
	must.Succeed(r.t, err)
	return result.Feeds[0]
}

// paused waits for a follower to finish an update.
func (r *rig) paused() pause {
	r.t.Helper()
	select {
	case p := <-r.pauses:
		return p
	case <-time.After(must.Patience):
		r.t.Fatal("no update ended")
		return pause{}
	}
}

func contain(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %q, want it to contain %q", fmt.Sprint(got), want)
	}
}

// addresses returns a list of that many addresses, no two adjacent.
func addresses(count int) string {
	var list strings.Builder
	for i := range count {
		fmt.Fprintln(&list, netip.AddrFrom4([4]byte{198, 18, byte(i), 1}))
	}
	return list.String()
}

func blockFeed(source string) config.Feed {
	return config.Feed{
		Position: config.Position{File: "cutwater.yaml", Line: 7},
		Name:     "drop", Source: source, Refresh: time.Minute, Action: config.FeedBlock,
	}
}

func fileFeed(t *testing.T, content string) config.Feed {
	feed := blockFeed(filepath.Join(t.TempDir(), "list.txt"))
	write(t, feed.Source, content)
	return feed
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must.Succeed(t, os.WriteFile(path+".tmp", []byte(content), 0o600))
	must.Succeed(t, os.Rename(path+".tmp", path))
}

// A publisher is a web server whose answer a test changes.
type publisher struct {
	*httptest.Server
	lock   sync.Mutex
	answer http.HandlerFunc
	asked  int
}

func newPublisher(t *testing.T, answer http.HandlerFunc) *publisher {
	p := &publisher{answer: answer}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.lock.Lock()
		answer := p.answer
		p.asked++
		p.lock.Unlock()
		answer(w, r)
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *publisher) serve(answer http.HandlerFunc) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.answer = answer
}

func (p *publisher) expect(t *testing.T, requests int) {
	t.Helper()
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.asked != requests {
		t.Fatalf("the server got %d requests, want %d", p.asked, requests)
	}
}

func text(content string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content) }
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}
