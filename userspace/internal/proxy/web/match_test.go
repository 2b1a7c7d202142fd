package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"sync"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
)

func TestRegularExpressionsMatchTheDecodedPath(t *testing.T) {
	c := startEdge(t, `
  - {path_regex: ['^/admin/.*$', '(?i)\.php$'], respond: {status: 403}}
  - {path: /users, path_regex: '/[0-9]+$', respond: {status: 202}}
  - respond: {status: 200}`).dial()
	for target, status := range map[string]int{
		"/admin/x": 403, "//%61dmin%2Fx": 403, "/admin/x%0Ay": 403, "/a/b.PHP?c": 403, "/a?b.php": 200,
		"/x/admin/": 200, "/a.php;x": 400, "/users/12": 202, "/users/me": 200, "/other/12": 200,
	} {
		expect(t, target, c.get(target).StatusCode, status)
	}
}

// A recorder is a ResponseWriter for replies that need no flush and have no trailer.
type recorder struct {
	message.ResponseWriter
	status int
	body   []byte
}

func (r *recorder) WriteHead(head *message.Response) error {
	r.status, r.body = head.Status, r.body[:0]
	return nil
}

func (r *recorder) Write(p []byte) (int, error) {
	r.body = append(r.body, p...)
	return len(p), nil
}

var somePeer = &message.Peer{Remote: netip.MustParseAddrPort("198.18.0.1:4000")}

func numberedHost(i int) string { return fmt.Sprintf("site%05d.example.com", i) }

// numberedHosts serves that many hosts, each of which answers with its name.
func numberedHosts(t testing.TB, host routing.Host, count int) message.Handler {
	routes := make([]config.Route, count)
	for i := range routes {
		routes[i].Match.Hosts = []string{numberedHost(i)}
		routes[i].Respond = &config.Respond{Status: http.StatusOK, Body: numberedHost(i)}
	}
	host.Sources = new(testSources)
	router := New(routing.New(host))
	t.Cleanup(router.Close)
	t.Cleanup(router.shared.Close)
	return must.Get(router.Compile(&config.Config{Listeners: []config.Listener{{Routes: routes}}}, nil, routing.Upstreams{})).Handler(0)
}

func streamTo(host, target string) *message.Request {
	return &message.Request{
		Method: http.MethodGet, Version: message.HTTP2, Host: []byte(host), Target: []byte(target), Peer: somePeer,
	}
}

func TestConcurrentStreamsOfAConnectionRouteByTheirOwnHosts(t *testing.T) {
	const streams = 50
	handler := numberedHosts(t, routing.Host{}, streams)
	var group sync.WaitGroup
	for i := range streams {
		group.Go(func() {
			for range 100 {
				var w recorder
				handler.Serve(&w, streamTo(numberedHost(i), "/"))
				expect(t, "the route", string(w.body), numberedHost(i))
			}
		})
	}
	group.Wait()
}

func TestAChallengeIsOfferedAheadOfTheRoutes(t *testing.T) {
	handler := numberedHosts(t, routing.Host{Challenge: func(w message.ResponseWriter, r *message.Request) bool {
		return string(r.Target) != challengePrefix+"unknown" && w.WriteHead(&message.Response{Status: http.StatusAccepted}) == nil
	}}, 1)
	for target, status := range map[string]int{challengePrefix + "known": 202, challengePrefix + "unknown": 200, "/": 200} {
		var w recorder
		handler.Serve(&w, streamTo(numberedHost(0), target))
		expect(t, target, w.status, status)
	}
}

// BenchmarkHosts asks for the last host, which a search in order would find slowest.
func BenchmarkHosts(b *testing.B) {
	for _, count := range []int{10, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			handler, w, r := numberedHosts(b, routing.Host{}, count), new(recorder), streamTo(numberedHost(count-1), "/")
			b.ReportAllocs()
			for b.Loop() {
				handler.Serve(w, r)
			}
			if string(w.body) != numberedHost(count-1) {
				b.Fatalf("answered %q", w.body)
			}
		})
	}
}
