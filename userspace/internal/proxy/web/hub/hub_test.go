package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

var news = Key{"space", "/news"}

// inBubble fails a test that deadlocks or leaves a goroutine behind.
func inBubble(t *testing.T, test func(t *testing.T, h *Hub)) {
	synctest.Test(t, func(t *testing.T) { test(t, New(100)) })
}

func publish(t *testing.T, h *Hub, key Key, history int, text string) uint64 {
	id, err := h.Publish(key, history, "", []byte(text))
	if err != nil {
		t.Error(err)
	}
	return id
}

func subscribe(t *testing.T, h *Hub, key Key, after uint64) *Subscriber {
	s, err := h.Subscribe(context.Background(), key, after, new(message.Request))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// listen starts a subscriber. Its result waits for the hub to be idle, and returns the ids so far.
func listen(t *testing.T, s *Subscriber) func() []uint64 {
	var ids []uint64
	s.Start(func(m *Message) error { ids = append(ids, m.id); return nil })
	t.Cleanup(s.Leave)
	return func() []uint64 { synctest.Wait(); return ids }
}

// stall starts a subscriber whose first send lasts until the test ends.
func stall(t *testing.T, s *Subscriber) *Subscriber {
	s.Start(func(*Message) error { <-t.Context().Done(); return nil })
	t.Cleanup(s.Leave)
	return s
}

func wantIDs(t *testing.T, got []uint64, want ...uint64) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got ids %v, want %v", got, want)
	}
}

func wantCause(t *testing.T, s *Subscriber, want error) {
	t.Helper()
	synctest.Wait()
	if cause := context.Cause(s.Context()); !errors.Is(cause, want) {
		t.Errorf("the subscription's end is %v, want %v", cause, want)
	}
}

func TestAllSubscribersSeeConcurrentPublishesOnceAndInOneOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, h *Hub) {
		elsewhere := listen(t, subscribe(t, h, Key{"another space", news.Path}, NoReplay))
		var listeners []func() []uint64
		var publishers sync.WaitGroup
		published := make([]uint64, 800)
		for part := range slices.Chunk(published, 100) {
			publishers.Go(func() {
				for i := range part {
					part[i] = publish(t, h, news, len(published), "a")
					subscribe(t, h, news, NoReplay).Leave()
				}
			})
			listeners = append(listeners, listen(t, subscribe(t, h, news, 0))) // from replay to live
		}
		publishers.Wait()
		slices.Sort(published)
		for _, ids := range listeners {
			wantIDs(t, ids(), published...)
		}
		wantIDs(t, elsewhere())
	})
}

func TestSlowSubscribersDelayNobodyAndAreDroppedPastEitherBound(t *testing.T) {
	for _, queue := range []extent{{messages: 3, bytes: 1000}, {messages: 1000, bytes: 15}} {
		inBubble(t, func(t *testing.T, h *Hub) {
			h.limits.queue = queue
			var slow []*Subscriber
			for range 100 {
				slow = append(slow, stall(t, subscribe(t, h, news, NoReplay)))
			}
			quick := listen(t, subscribe(t, h, news, NoReplay))
			var ids []uint64
			for _, cause := range []error{nil, nil, nil, nil, ErrSlow, ErrSlow} { // one being sent, three queued
				ids = append(ids, publish(t, h, news, 0, "12345"))
				wantIDs(t, quick(), ids...)
				for _, s := range slow {
					wantCause(t, s, cause)
				}
			}
			if dropped := h.Stats().Dropped; dropped != 100 {
				t.Errorf("%d were counted as dropped", dropped)
			}
		})
	}
}

func TestReplayStartsAfterTheIDAndIsNotHeldAgainstTheSubscriber(t *testing.T) {
	inBubble(t, func(t *testing.T, h *Hub) {
		h.limits.queue.messages = 1
		var ids []uint64
		for range 6 {
			ids = append(ids, publish(t, h, news, 4, "a"))
		}
		wantIDs(t, listen(t, subscribe(t, h, news, 0))(), ids[2:]...)
		wantIDs(t, listen(t, subscribe(t, h, news, ids[3]))(), ids[4:]...)
		wantIDs(t, listen(t, subscribe(t, h, news, ids[5]+100))())
		wantIDs(t, listen(t, subscribe(t, h, news, NoReplay))())

		late := subscribe(t, h, news, 0)
		ids = append(ids, publish(t, h, news, 4, "before Start"))
		wantIDs(t, listen(t, late)(), ids[2:]...)
	})
}

func TestHistoryLeavesTheQuietestChannelFirst(t *testing.T) {
	inBubble(t, func(t *testing.T, h *Hub) {
		h.limits.historyBytes = 10 * bookkeeping
		for i := range 100 {
			publish(t, h, Key{Path: fmt.Sprint(i)}, 5, "a")
			publish(t, h, news, 1, "a")
		}
		if stats := h.Stats(); stats.Channels != 9 || stats.HistoryBytes > 10*bookkeeping {
			t.Errorf("got %+v", stats)
		}
		for key, kept := range map[Key]int{news: 1, {Path: "99"}: 1, {Path: "0"}: 0} {
			if ids := listen(t, subscribe(t, h, key, 0))(); len(ids) != kept {
				t.Errorf("%v keeps %d messages, want %d", key, len(ids), kept)
			}
		}
	})
}

func TestChannelsAreBoundedAndForgottenWhenUnused(t *testing.T) {
	inBubble(t, func(t *testing.T, h *Hub) {
		h.limits.audiences = 1
		first, second := subscribe(t, h, news, NoReplay), subscribe(t, h, news, NoReplay)
		if _, err := h.Subscribe(t.Context(), Key{}, NoReplay, nil); !errors.Is(err, ErrFull) {
			t.Errorf("got %v", err)
		}
		first.Leave()
		second.Leave()
		subscribe(t, h, Key{Path: "/other"}, NoReplay).Leave()
		publish(t, h, news, 0, "a")
		if stats := h.Stats(); stats != (report.HubStats{Published: 1}) {
			t.Errorf("got %+v", stats)
		}
	})
}

func TestClosingEndsPresentAndFutureSubscriptions(t *testing.T) {
	inBubble(t, func(t *testing.T, h *Hub) {
		present := stall(t, subscribe(t, h, news, NoReplay))
		h.Close()
		wantCause(t, present, ErrClosed)
		wantCause(t, stall(t, subscribe(t, h, news, NoReplay)), ErrClosed)
		if _, err := h.Publish(news, 1, "", nil); !errors.Is(err, ErrClosed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAFailedSendOrAPanicEndsOnlyItsSubscriber(t *testing.T) {
	inBubble(t, func(t *testing.T, h *Hub) {
		broken := errors.New("broken")
		failing, panicking := subscribe(t, h, news, NoReplay), subscribe(t, h, news, NoReplay)
		failing.Start(func(*Message) error { return broken })
		panicking.Start(func(*Message) error { panic("a bug") })
		good := listen(t, subscribe(t, h, news, NoReplay))
		id := publish(t, h, news, 0, "a")
		wantIDs(t, good(), id)
		wantCause(t, failing, broken)
		failing.Leave()
		defer func() {
			if value := fmt.Sprint(recover()); !strings.Contains(value, "a bug") {
				t.Errorf("Leave panicked with %s", value)
			}
		}()
		panicking.Leave()
	})
}
