package web

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const metricsOn = "\nmetrics: 127.0.0.1:9477"

func (e *edge) routeStats() map[string]report.RouteStats {
	byLabel := map[string]report.RouteStats{}
	for _, route := range e.router.Routes() {
		byLabel[route.Route] = route
	}
	return byLabel
}

func (e *edge) labels() string { return strings.Join(slices.Sorted(maps.Keys(e.routeStats())), "|") }

func TestRoutesAreLabelledByTheConfigurationAlone(t *testing.T) {
	e := startEdge(t, `
  - host: ["*.example.com", example.org]
    routes:
      - {name: api, path: /api/, routes: [{methods: POST, respond: {status: 201}}]}
      - {exact_path: /ping, from: 198.18.0.0/15, respond: {body: pong}}
      - {path_regex: '\.php$', respond: {status: 403}}
      - respond: {}
  - {name: api, host: example.net, respond: {status: 302}}`+metricsOn)
	c := e.dial()
	for i := range 10 {
		c.ask(fmt.Sprint("a", i, ".example.com"), fmt.Sprint("GET /", i))
		c.ask(fmt.Sprint("a", i, ".invalid"), "GET /")
	}
	c.ask("example.org", "GET /api/")
	c.ask("example.net", "GET /")
	c.ask("example.org", "POST /api/")
	expect(t, "labels", e.labels(), `(none)|*.example.com|*.example.com *|*.example.com =/ping from 198.18.0.0/15|*.example.com ~\.php$|api|api POST`)
	stats := e.routeStats()
	expect(t, "the last route", stats["*.example.com *"].Responses, [6]uint64{2: 10})
	expect(t, "no route", stats[unrouted].Responses, [6]uint64{4: 10})
	expect(t, "two of one name", stats["api"].Responses, [6]uint64{3: 1, 4: 1})
	expect(t, "a named group's child", stats["api POST"].Responses, [6]uint64{2: 1})
}

func TestRouteCountsOutlastAReloadAndEndAtTheReplysHead(t *testing.T) {
	arrived, release := make(chan time.Time), make(chan struct{})
	slow := origin(t, func(w http.ResponseWriter, r *http.Request) {
		arrived <- time.Now()
		<-release
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	e := startEdge(t, `[{path: /gone, respond: {}}, {path: /slow, proxy: %q}]`+metricsOn, slow)
	c, sent := e.dial(), time.Now()
	defer c.Close()
	c.send("GET /slow HTTP/1.1\r\nHost: a\r\n\r\n")
	held := await(t, "the request", arrived)
	expect(t, "more workers", e.engine.Resize(3), nil)
	e.load(`[{path: /slow, proxy: %q}, {path: /new, respond: {}}]`+metricsOn, slow)
	least := time.Since(held) - time.Microsecond
	close(release)
	c.head()

	expect(t, "labels", e.labels(), "(none)|/new|/slow")
	stats := e.routeStats()["/slow"]
	expect(t, "replies", stats.Responses, [6]uint64{2: 1})
	if most := time.Since(sent); stats.Seconds < least.Seconds() || stats.Seconds > most.Seconds() {
		t.Errorf("the latency is %v s, want from %v to %v", stats.Seconds, least, most)
	}

	e.load(`[{respond: {}}]`)
	expect(t, "labels with metrics off", e.labels(), "")
}

func TestALatencyOnABoundIsInItsBucket(t *testing.T) {
	for i, bound := range report.LatencyBounds {
		var shard routeShard
		shard.add(2, bound)
		shard.add(2, bound+1)
		expect(t, bound.String(), [2]uint64{shard.latencies[i].Load(), shard.latencies[i+1].Load()}, [2]uint64{1, 1})
	}
}

func TestWorkersShareNoCacheLineOfARoutesStats(t *testing.T) {
	shards := routeStats(nil).grown(2).grown(100)
	expect(t, "shards", len(shards), 100)
	for _, shard := range shards {
		expect(t, "offset in a line", (uintptr(unsafe.Pointer(shard))|unsafe.Sizeof(*shard))%128, 0)
	}
}
