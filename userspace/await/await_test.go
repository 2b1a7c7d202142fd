package await

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBlocked = errors.New("still waiting")

// begin starts a wait, and returns a function that tells how it stands.
func begin(ctx context.Context, wait func(context.Context) error) func() error {
	outcome := make(chan error, 1)
	go func() { outcome <- wait(ctx) }()
	synctest.Wait()
	return func() error {
		if synctest.Wait(); len(outcome) == 0 {
			return errBlocked
		}
		return <-outcome
	}
}

func want(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// A subject blocks its waiters until release is called.
type subject struct {
	wait           func(context.Context) error
	release, close func()
}

var subjects = map[string]func() subject{
	"Mutex": func() subject { m := &Mutex{locked: true}; return subject{m.Lock, m.Unlock, m.Close} },
	"Event": func() subject { e := new(Event); return subject{e.Wait, e.Set, e.Close} },
	"Waker": func() subject { w := new(Waker); return subject{w.Wait, w.Wake, w.Close} },
	"Strand": func() subject {
		s, hold := new(Strand), make(chan struct{})
		_ = s.Post(func() { <-hold })
		return subject{s.Wait, func() { close(hold) }, s.Close}
	},
}

func eachSubject(t *testing.T, repeats int, test func(*testing.T, subject)) {
	for name, create := range subjects {
		t.Run(name, func(t *testing.T) {
			for range repeats {
				synctest.Test(t, func(t *testing.T) { test(t, create()) })
			}
		})
	}
}

func TestCancellationEndsOnlyAWaitThatBlocks(t *testing.T) {
	eachSubject(t, 1, func(t *testing.T, s subject) {
		want(t, "cancelled before", s.wait(cancelled()), context.Canceled)
		ctx, cancel := context.WithCancel(t.Context())
		outcome := begin(ctx, s.wait)
		want(t, "not yet cancelled", outcome(), errBlocked)
		cancel()
		want(t, "cancelled meanwhile", outcome(), context.Canceled)
		s.release()
		synctest.Wait()
		want(t, "cancelled but ready", s.wait(cancelled()), nil)
	})
}

func TestWakeThatRacesWithCancellationIsNotLost(t *testing.T) {
	eachSubject(t, 200, func(t *testing.T, s subject) {
		ctx, cancel := context.WithCancel(t.Context())
		outcome := begin(ctx, s.wait)
		go cancel()
		go s.release()
		if outcome() != nil {
			want(t, "the next wait", s.wait(cancelled()), nil)
		}
	})
}

func TestCloseEndsEveryWait(t *testing.T) {
	eachSubject(t, 1, func(t *testing.T, s subject) {
		first, second := begin(t.Context(), s.wait), begin(t.Context(), s.wait)
		s.close()
		want(t, "the first", first(), ErrClosed)
		want(t, "the second", second(), ErrClosed)
		s.release()
		want(t, "a later one", s.wait(t.Context()), ErrClosed)
	})
}

func TestMutexIsFirstInFirstOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Mutex
		want(t, "Lock", m.Lock(t.Context()), nil)
		ctx, cancel := context.WithCancel(t.Context())
		first, leaver, last := begin(t.Context(), m.Lock), begin(ctx, m.Lock), begin(t.Context(), m.Lock)
		cancel()
		want(t, "the one that left", leaver(), context.Canceled)
		m.Unlock()
		want(t, "a newcomer", m.Lock(cancelled()), context.Canceled)
		want(t, "the first", first(), nil)
		want(t, "the last", last(), errBlocked)
		m.Unlock()
		want(t, "the last", last(), nil)
	})
}

func TestEventWakesAllAndStaysSetUntilCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var e Event
		first, second := begin(t.Context(), e.Wait), begin(t.Context(), e.Wait)
		e.Set()
		e.Clear()
		want(t, "both waiters", errors.Join(first(), second()), nil)
		want(t, "when cleared", e.Wait(cancelled()), context.Canceled)
		e.Set()
		want(t, "twice when set", errors.Join(e.Wait(cancelled()), e.Wait(cancelled())), nil)
	})
}

func TestWakerCountsEarlyWakesAsOne(t *testing.T) {
	var w Waker
	w.Wake()
	w.Wake()
	want(t, "the first wait", w.Wait(cancelled()), nil)
	want(t, "the second wait", w.Wait(cancelled()), context.Canceled)
}

func TestStrandRunsInOrderOutsideThePoster(t *testing.T) {
	var s Strand
	var poster sync.Mutex
	var got, order []int
	for i := range 1000 {
		poster.Lock() // A task that ran inside Post would deadlock.
		order = append(order, i)
		want(t, "Post", s.Post(func() {
			poster.Lock()
			defer poster.Unlock()
			got = append(got, i)
		}), nil)
		poster.Unlock()
	}
	want(t, "Wait", s.Wait(t.Context()), nil)
	if !slices.Equal(got, order) {
		t.Errorf("ran in the order %v", got)
	}
}

func TestStrandRunsOneAtATimeAndDropsTheRestOnClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Strand
		hold := make(chan struct{})
		want(t, "Post", s.Post(func() { <-hold }), nil)
		want(t, "Post", s.Post(func() { t.Error("the second task ran") }), nil)
		synctest.Wait()
		s.Close()
		close(hold)
		want(t, "Post after Close", s.Post(func() {}), ErrClosed)
	})
}

func TestWaitingAllocatesNothingOnceWarm(t *testing.T) {
	var (
		mutex  Mutex
		event  Event
		waker  Waker
		strand Strand
	)
	ctx := t.Context()
	unlock, set, wake, yield := mutex.Unlock, event.Set, waker.Wake, runtime.Gosched
	_ = mutex.Lock(ctx)
	allocations := testing.AllocsPerRun(200, func() {
		_, _ = strand.Post(unlock), mutex.Lock(ctx)
		_, _ = strand.Post(set), event.Wait(ctx)
		_, _ = strand.Post(wake), waker.Wait(ctx)
		_, _ = strand.Post(yield), strand.Wait(ctx)
		event.Clear()
	})
	if allocations > 0 {
		t.Errorf("%v allocations in each round", allocations)
	}
}
