package resolver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/cutwater/cutwater/userspace/engine/internal/dnstest"
)

const name = "origin.test."

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*Cache
	t      *testing.T
	server *dnstest.Server
	clock  time.Time
}

func setUp(t *testing.T) *fixture {
	f := &fixture{t: t, server: dnstest.Start(t), clock: time.Now()}
	f.server.Answer(dnsmessage.RCodeSuccess, "127.0.0.1")
	f.Cache = New(f.server.Resolver)
	f.now = func() time.Time { return f.clock }
	t.Cleanup(f.Close)
	return f
}

// advance lets the lookups under way end, then moves the clock.
func (f *fixture) advance(by time.Duration) {
	f.lookups.Wait()
	f.clock = f.clock.Add(by)
}

func (f *fixture) want(addresses string) {
	f.t.Helper()
	if got, err := f.Lookup(f.t.Context(), name); fmt.Sprint(got) != addresses || (err != nil) != (got == nil) {
		f.t.Errorf("got %v, %v; want %s", got, err, addresses)
	}
}

func (f *fixture) wantQuestions(count int) {
	f.t.Helper()
	if got := f.server.Questions(); got != count {
		f.t.Errorf("the server was asked %d times, want %d", got, count)
	}
}

func TestOneLookupServesAllAndSurvivesItsStarter(t *testing.T) {
	f := setUp(t)
	f.server.Pause.Lock()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := f.Lookup(ctx, name); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled caller got %v", err)
	}
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { f.want("[127.0.0.1]") })
	}
	f.server.Pause.Unlock()
	callers.Wait()
	f.want("[127.0.0.1]")
	f.wantQuestions(1)
}

func TestChangedRecordIsFollowedInTheBackground(t *testing.T) {
	f := setUp(t)
	f.want("[127.0.0.1]")
	f.server.Answer(dnsmessage.RCodeSuccess, "127.0.0.2")
	f.advance(answerLifetime)
	f.want("[127.0.0.1]")
	f.advance(0)
	f.want("[127.0.0.2]")
}

func TestOutageKeepsTheLastAnswer(t *testing.T) {
	f := setUp(t)
	f.want("[127.0.0.1]")
	f.server.Answer(dnsmessage.RCodeServerFailure)
	for range 2 {
		f.advance(time.Hour)
		f.want("[127.0.0.1]")
	}
	f.advance(time.Hour)
	f.server.Pause.Lock()
	f.want("[127.0.0.1]")
	f.server.Pause.Unlock()
}

func TestMissingNameIsCachedBriefly(t *testing.T) {
	f := setUp(t)
	f.want("[127.0.0.1]")
	f.server.Answer(dnsmessage.RCodeNameError)
	f.advance(answerLifetime)
	f.want("[127.0.0.1]")
	f.advance(0)
	f.server.Answer(dnsmessage.RCodeSuccess, "127.0.0.3")
	f.want("[]")
	f.wantQuestions(2)
	f.advance(failureLifetime)
	f.want("[127.0.0.3]")
}

func TestCacheIsBounded(t *testing.T) {
	f := setUp(t)
	for i := range maxNames {
		f.entries[fmt.Sprint(i)] = &entry{pending: make(chan struct{})}
	}
	if _, err := f.Lookup(t.Context(), name); !errors.Is(err, errBusy) {
		t.Errorf("with every entry being resolved: %v", err)
	}
	f.entries["0"].pending = nil
	f.want("[127.0.0.1]")
	if len(f.entries) != maxNames {
		t.Errorf("the cache holds %d names", len(f.entries))
	}
}

func TestAnotherCachesAnswerServesUntilTheResolverGivesOne(t *testing.T) {
	old, f := setUp(t), setUp(t)
	old.want("[127.0.0.1]")
	f.server.Answer(dnsmessage.RCodeServerFailure)
	for _, answer := range old.Answers() {
		f.Remember(answer)
	}
	f.want("[127.0.0.1]")
	f.advance(time.Hour)
	f.want("[127.0.0.1]")

	f.advance(failureLifetime)
	f.server.Answer(dnsmessage.RCodeSuccess, "127.0.0.2")
	f.want("[127.0.0.1]")
	f.advance(0)
	f.Remember(old.Answers()[0])
	f.want("[127.0.0.2]")
}

func TestCallersDoNotEachWaitForASilentResolver(t *testing.T) {
	f := setUp(t)
	f.want("[127.0.0.1]")
	f.advance(time.Hour)
	f.server.Pause.Lock()
	defer f.server.Pause.Unlock()
	f.want("[127.0.0.1]")
	f.mutex.Lock()
	f.clock = f.clock.Add(patience)
	f.mutex.Unlock()
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := f.Lookup(gone, name); err != nil {
		t.Errorf("the next caller waited too: %v", err)
	}
}
