package hub

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/protocols/message"
)

func TestHistoryAndQueuesFitTheBudgetAndTheSlowestGiveWay(t *testing.T) {
	inBubble(t, func(t *testing.T, h *Hub) {
		const memory, channels = 32 << 20, 20
		h.FitTo(memory)
		text, before := strings.Repeat("a", 16<<10), testhost.HeapInUse()
		slightly := stall(t, subscribe(t, h, news, NoReplay))
		quick := listen(t, subscribe(t, h, Key{Path: "0"}, NoReplay))
		for i := range channels {
			stall(t, subscribe(t, h, Key{Path: strconv.Itoa(i)}, NoReplay))
		}
		for range 3 {
			publish(t, h, news, 0, text)
		}
		for i := range 100 * channels { // 3 MiB of memory in each, far below one subscriber's bound
			publish(t, h, Key{Path: strconv.Itoa(i % channels)}, 100, text)
			synctest.Wait()
		}
		if grown := testhost.HeapInUse() - before; grown > memory/4+memory/8+2<<20 {
			t.Errorf("the heap grew by %d KiB", grown>>10)
		}
		wantCause(t, slightly, nil)
		if heard := len(quick()); heard != 100 {
			t.Errorf("a quick subscriber heard %d messages", heard)
		}
		h.FitTo(memory / 8)
		if history := h.Stats().HistoryBytes; history == 0 || history > memory/32 {
			t.Errorf("a smaller budget left %d bytes of history", history)
		}
	})
}

func TestQueuesThatShareTheirMessagesCountOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, h *Hub) {
		h.FitTo(8 << 20)
		for range 100 {
			stall(t, subscribe(t, h, news, NoReplay))
		}
		other := Key{Path: "/other"}
		listen(t, subscribe(t, h, other, NoReplay))
		for i := range 100 {
			if i < 10 {
				publish(t, h, news, 0, strings.Repeat("a", 16<<10))
			}
			publish(t, h, other, 0, strings.Repeat("a", 16<<10))
			synctest.Wait()
		}
		if dropped := h.Stats().Dropped; dropped != 0 {
			t.Errorf("%d subscribers were dropped", dropped)
		}
	})
}

func TestAQueueIsItsRequestsHoldingUntilItIsSent(t *testing.T) {
	inBubble(t, func(t *testing.T, h *Hub) {
		request, gate := new(message.Request), make(chan struct{})
		s, _ := h.Subscribe(t.Context(), news, NoReplay, request)
		s.Start(func(*Message) error { <-gate; return nil })
		defer s.Leave()
		for range 11 {
			publish(t, h, news, 0, strings.Repeat("a", 1000))
			synctest.Wait()
		}
		if held, _ := request.Held(); held != 10*(2000+bookkeeping) {
			t.Errorf("ten queued messages hold %d bytes", held)
		}
		close(gate)
		synctest.Wait()
		if held, _ := request.Held(); held != 0 {
			t.Errorf("an empty queue holds %d bytes", held)
		}
	})
}
