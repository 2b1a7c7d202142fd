package match

import (
	"errors"
	"net/netip"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"
)

// A senderFunc is asked at each turn, and after each freeSteps within one.
type senderFunc func() error

func (f senderFunc) Err() error { return f() }

var (
	present    = senderFunc(func() error { return nil })
	longPath   = []byte("/" + strings.Repeat("a/", 4000))
	costlyPath = setting{}.newPathRegexp(`(a|b|/){1,40}\.php$`)
)

func holdsInTurn(m Matcher, r Request) bool {
	defer r.Finish()
	return m.Holds(&r)
}

func checkTurnsChangeNothing(t interface{ Fatalf(string, ...any) }, written string, path []byte) {
	want := regexp.MustCompile("(?s)" + written).Match(path)
	compiled, r := setting{}.newPathRegexp(written), Request{Path: path, Sender: present}
	if got := holdsInTurn(compiled, r); got != want {
		t.Fatalf("%q on %q: %v", written, path, got)
	}
	compiled.exact.size = unbrokenSteps + 1 // as if it were huge
	if got := holdsInTurn(compiled, r); got != want {
		t.Fatalf("%q on %q, with pauses: %v", written, path, got)
	}
}

func TestTakingTurnsChangesNoMatch(t *testing.T) {
	terms := rapid.SliceOfN(rapid.SampledFrom([]string{"^", "$", "/", "a", "é", `\x{FFFD}`, ".", ".*", `\b`, "(?m:^)", "(?i:A)", "[^a]", "|", "(a/)+"}), 1, 5)
	letters := rapid.SliceOfN(rapid.SampledFrom([]string{"/", "a", "A", "é", "\xc3", "\uFFFD", "\n"}), 0, 6)
	rapid.Check(t, func(t *rapid.T) {
		checkTurnsChangeNothing(t, strings.Join(terms.Draw(t, "terms"), ""), []byte(strings.Join(letters.Draw(t, "letters"), "")))
	})
}

func FuzzTakingTurns(f *testing.F) {
	f.Add(`^/\x{FFFD}a`, []byte("/\xffa"))
	f.Add(`\.php$`, []byte("/a.php"))
	f.Fuzz(func(t *testing.T, written string, path []byte) {
		if CheckRegexp(written) == nil {
			checkTurnsChangeNothing(t, written, path)
		}
	})
}

func TestAnOrdinaryRequestTakesNoTurn(t *testing.T) {
	r := Request{Path: []byte("/assets/2024/application-4f9a1c7e.min.js"), Sender: present}
	for _, written := range []string{`\.php$`, `(?i)\.(jpe?g|png|gif|css)$`, `^/api/v[0-9]+/`, `/[a-z]+/[0-9]+/edit$`, `(wp-admin|xmlrpc).*`} {
		setting{}.newPathRegexp(written).Holds(&r)
	}
	if r.Owe(freeSteps); r.effort.lane != nil {
		r.Finish()
		t.Error("it is in a lane")
	}
}

func TestMatchingStopsWhenTheSenderHasGone(t *testing.T) {
	asked := 0
	r := Request{Path: longPath, Sender: senderFunc(func() error {
		if asked++; asked < 3 {
			return nil
		}
		return errors.New("gone")
	})}
	defer r.Finish()
	costlyPath.Holds(&r)
	costlyPath.Holds(&r)
	if !r.Abandoned() || asked != 3 {
		t.Errorf("abandoned: %v, after %d questions", r.Abandoned(), asked)
	}
}

func TestAClientWithManyCostlyRequestsGetsOneShare(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	greedy, modest := netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("198.18.0.1")
	for lanes[0].gateOf(modest) == lanes[0].gateOf(greedy) {
		modest = modest.Next()
	}
	const streams = 100
	var started, running sync.WaitGroup
	var finished atomic.Int32
	var over atomic.Bool
	sender := senderFunc(func() error {
		if over.Load() {
			return errors.New("gone")
		}
		return nil
	})
	started.Add(streams)
	for range streams {
		greedy = greedy.Next()
		r := Request{Path: longPath, Client: greedy, Sender: sender}
		running.Go(func() {
			started.Done()
			holdsInTurn(costlyPath, r)
			finished.Add(1)
		})
	}
	started.Wait()
	holdsInTurn(costlyPath, Request{Path: longPath, Client: modest, Sender: present})
	ahead := finished.Load()
	over.Store(true)
	running.Wait()
	if ahead > streams/4 {
		t.Errorf("%d requests of one client went ahead of another's only one", ahead)
	}
}
