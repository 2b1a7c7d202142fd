package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// awaitRoom waits, since a client may see the end of a reply before its place is free.
func (e *edge) awaitRoom(target string, want int64) {
	e.t.Helper()
	for deadline := time.Now().Add(10 * time.Second); e.explain("a", "GET "+target).Limits[0].Remaining != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			e.t.Fatalf("there is never room for %d", want)
		}
	}
}

func TestAPlaceIsHeldUntilTheReplyEnds(t *testing.T) {
	finish := make(chan struct{})
	server := origin(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		select {
		case <-finish:
		case <-r.Context().Done():
		}
	})
	const routes = `
  - limit: {concurrent: %d, ban: 1m, ban_after: 2}
    routes:
      - {path: /again, rewrite: /slow, reroute: true}
      - {path: /slow, proxy: %q}
      - {respond: {}}`
	e := startEdge(t, routes, 2, server)
	for _, target := range []string{"/again", "/slow"} {
		c := e.dial()
		c.send("GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n")
		expect(t, target, c.head().StatusCode, 200)
	}
	c := e.dial()
	expect(t, "a third", c.get("/").StatusCode, 429)
	explained := e.explain("a", "GET /")
	expect(t, "explained status", explained.Status, 429)
	expect(t, "explained limit", explained.Limits[0], report.RequestLimit{Name: explained.Limits[0].Name, Known: true, Exceeded: true, RetryAfter: 1})
	expect(t, "offences", len(e.offences), 0)

	e.load(routes, 1, server)
	expect(t, "after a reload", c.get("/").StatusCode, 429)
	await(t, "an offence", e.offences)
	e.trustLoopback.Store(true)
	expect(t, "an exempt client", c.get("/").StatusCode, 200)
	expect(t, "another client", c.get("/", "X-Forwarded-For: 198.18.0.9").StatusCode, 200)
	e.trustLoopback.Store(false)

	close(finish)
	e.awaitRoom("/", 1)
	expect(t, "afterwards", c.get("/").StatusCode, 200)
}

func TestARefusalForAPlaceCostsNothingOfTheRate(t *testing.T) {
	server := rawOrigin(t, func(w *wire, _ int) {
		w.request()
		w.send("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n")
		_, _ = w.rest()
	})
	e := startEdge(t, "[{limit: {concurrent: 1, requests: 2/h}, routes: [{path: /chat, proxy: %q}, {respond: {}}]}]", server)
	tunnel, c := e.dial(), e.dial()
	tunnel.send("GET /chat HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: chat\r\n\r\n")
	expect(t, "upgrade", tunnel.head().StatusCode, 101)
	for range 3 {
		expect(t, "beside the tunnel", c.get("/").StatusCode, 429)
	}
	tunnel.Close()
	e.awaitRoom("/", 1)
	expect(t, "after the tunnel", c.get("/").StatusCode, 200)
	expect(t, "beyond the rate", c.get("/").StatusCode, 429)
}

func TestAPanicGivesThePlaceBack(t *testing.T) {
	e := startEdge(t, "[{limit: {concurrent: 1}, respond: {}}]")
	l, r := e.firstRoute()
	r.action = actionFunc(func(*exchange) { panic("in the action") })
	for range 2 {
		func() {
			defer func() { expect(t, "panic", fmt.Sprint(recover()), "in the action") }()
			request := streamTo("a", "/")
			request.Peer = &message.Peer{Remote: netip.MustParseAddrPort("198.18.0.9:1")}
			l.Serve(new(recorder), request)
		}()
	}
}
