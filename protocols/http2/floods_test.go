package http2

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

func TestFloodsEndTheConnection(t *testing.T) {
	for name, test := range map[string]struct {
		kind string
		send func(client *raw, id uint32)
	}{
		"resets":          {abuseResets, func(c *raw, id uint32) { c.head(id, true, get()...); _ = c.WriteRSTStream(id, http2.ErrCodeCancel) }},
		"provoked resets": {abuseResets, func(c *raw, id uint32) { c.head(id, true, get()...); _ = c.WriteWindowUpdate(id, 0) }},
		"surplus streams": {abuseResets, func(c *raw, id uint32) { c.head(id, true, get()...) }},
		"malformed heads": {abuseResets, func(c *raw, id uint32) { c.head(id, true, get("A", "b")...) }},
		"pings":           {abusePings, func(c *raw, _ uint32) { _ = c.WritePing(false, [8]byte{}) }},
		"settings":        {abuseSettings, func(c *raw, _ uint32) { _ = c.WriteSettings() }},
		"empty data":      {abuseEmptyFrames, func(c *raw, _ uint32) { _ = c.WriteData(1, false, nil) }},
		"window updates":  {abuseEmptyFrames, func(c *raw, _ uint32) { _ = c.WriteWindowUpdate(0, 1) }},
		"priorities":      {abuseEmptyFrames, func(c *raw, id uint32) { _ = c.WritePriority(id, http2.PriorityParam{}) }},
		"unknown frames":  {abuseEmptyFrames, func(c *raw, _ uint32) { _ = c.WriteRawFrame(0xf0, 0, 0, nil) }},
		"continuations": {abuseContinuations, func(c *raw, id uint32) {
			if id == 3 {
				_ = c.WriteHeaders(http2.HeadersFrameParam{StreamID: 3})
			}
			_ = c.WriteContinuation(3, false, nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			abuses := make(chan string, 1)
			client := dialRaw(t, serve(t, &Server{
				Handler: message.HandlerFunc(untilCancelled),
				Abused:  func(_ *message.Peer, kind string) { abuses <- kind },
			}))
			client.head(1, false, get()...)
			for id := uint32(3); id < 200_000 && len(abuses) == 0; id += 2 {
				test.send(client, id)
			}
			if code, kind := next[*http2.GoAwayFrame](client).ErrCode, await(t, abuses); code != http2.ErrCodeEnhanceYourCalm || kind != test.kind {
				t.Errorf("got %v for %s", code, kind)
			}
		})
	}
}

func TestAResetStreamKeepsItsSlot(t *testing.T) {
	started, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	client := dialRaw(t, handle(t, func(message.ResponseWriter, *message.Request) {
		started <- struct{}{}
		<-release
	}))
	for i := range uint32(maxHandlers) {
		client.head(2*i+1, true, get()...)
		await(t, started)
		_ = client.WriteRSTStream(2*i+1, http2.ErrCodeCancel)
	}
	client.head(2*maxHandlers+1, true, get()...)
	client.expect("REFUSED_STREAM")
}

func TestCancellingAnsweredRequestsIsNoAbuse(t *testing.T) {
	var abused atomic.Bool
	address := serve(t, &Server{
		Abused: func(*message.Peer, string) { abused.Store(true) },
		Handler: message.HandlerFunc(func(w message.ResponseWriter, r *message.Request) {
			_, _ = io.WriteString(w, "event")
			untilCancelled(w, r)
		}),
	})
	client := standardClient(t)
	for range 3 * int(resetQuota.burst) {
		ctx, cancel := context.WithCancel(t.Context())
		response := must.Get(client.Do(must.Get(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil))))
		cancel()
		response.Body.Close()
	}
	if abused.Load() {
		t.Error("the client was taken for an abuser")
	}
}

func TestOnlyAFloodOfCancelsExhaustsTheAllowances(t *testing.T) {
	for _, test := range []struct {
		perSecond, seconds int
		want               error
	}{{300, 3, nil}, {300, 600, nil}, {1000, 3, nil}, {1000, 5, resetQuota.exceeded}, {10_000, 1, resetQuota.exceeded}} {
		synctest.Test(t, func(t *testing.T) {
			var a allowances
			var err error
			for i := 0; i < test.perSecond*test.seconds && err == nil; i++ {
				// The stream gets a wider window and two priorities, and is never answered.
				err = errors.Join(a.spendUpdate(), a.spendEmpty(), a.spendEmpty(), a.spendReset())
				time.Sleep(time.Second / time.Duration(test.perSecond))
			}
			if !errors.Is(err, test.want) {
				t.Errorf("%d a second for %d s: got %v, want %v", test.perSecond, test.seconds, err, test.want)
			}
		})
	}
}

func TestAHugeHeadEndsTheConnectionButIsNoFlood(t *testing.T) {
	abuses := make(chan string, 1)
	client := dialRaw(t, serve(t, &Server{Abused: func(_ *message.Peer, kind string) { abuses <- kind }}))
	piece := make([]byte, 16<<10)
	_ = client.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: piece})
	for range maxBlockSize / len(piece) {
		_ = client.WriteContinuation(1, false, piece)
	}
	if kind := await(t, abuses); kind != abuseProtocol {
		t.Errorf("it counts as %s", kind)
	}
}

func TestAnAllowanceRefillsButCannotBeSavedUp(t *testing.T) {
	var a allowance
	now := time.Now()
	for _, step := range []struct {
		pause time.Duration
		want  float64
	}{{0, pingQuota.burst}, {time.Second, pingQuota.perSecond - 1}, {time.Hour, pingQuota.burst}} {
		now = now.Add(step.pause)
		var got float64
		for a.spend(&pingQuota, now) == nil {
			got++
		}
		if got != step.want {
			t.Errorf("after %v, %v were allowed, want %v", step.pause, got, step.want)
		}
	}
}
