package web

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestNoCaseOfAPathOrAMethodAvoidsAGuard(t *testing.T) {
	c := startEdge(t, `
  - {path: /admin/open, respond: {status: 201}}
  - {path: [/admin, /Staff, /kühl], basic_auth: %q, respond: {status: 202}}
  - {exact_path: /office, allow: 198.18.0.0/24, respond: {status: 202}}
  - {path_regex: '\.sql$', respond: {status: 410}}
  - {path: /api, routes: [{path: /api/v1, respond: {status: 202}}]}
  - {path: /items, methods: [GET, DELETE], respond: {status: 403}}
  - {path: /small, max_body: 1, respond: {status: 202}}
  - {path: /docs, redirect: /Docs}
  - respond: {status: 200}`, writeFile(t, "nobody", nil)).dial()
	for line, status := range map[string]int{
		"GET /Admin": 401, "GET /%41DMIN/x": 401, "GET /staff": 401, "GET /adm%C4%B1n": 401, "GET /K%C3%9CHL": 401, "GET /./Admin": 401,
		"GET /admin/OPEN": 401, "GET /admin/open": 201, "GET /Admin/open": 200, "GET /Administer": 200, "GET /Admin;x/y": 400,
		"GET /OFFICE": 403, "GET /dump.SQL": 410, "GET /API/v2": 404, "GET /API/v1": 200, "GET /Docs": 200,
		"delete /items": 403, "POST /items": 200,
	} {
		expect(t, line, c.ask("example.com", line).StatusCode, status)
	}
	c.send("HEAD /items HTTP/1.1\r\nHost: a\r\n\r\n")
	expect(t, "HEAD", must.Get(http.ReadResponse(c.in, &http.Request{Method: http.MethodHead})).StatusCode, 403)
	c.send("POST /Small HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nab")
	expect(t, "a large body", c.answer().StatusCode, 413)
}

func TestThePathAsWrittenChoosesTheActionAndSharedGuardsRunOnce(t *testing.T) {
	var outer, inner atomic.Int32
	judge := func(asked *atomic.Int32) string {
		return origin(t, func(http.ResponseWriter, *http.Request) { asked.Add(1) })
	}
	c := startEdge(t, `
  - forward_auth: %q
    limit: 4/h
    routes:
      - {path: /login, limit: 2/h, forward_auth: %q, respond: {body: login}}
      - {respond: {body: rest}}`, judge(&outer), judge(&inner)).dial()
	expect(t, "/Login", c.get("/Login").body, "rest")
	expect(t, "the questions", [2]int32{outer.Load(), inner.Load()}, [2]int32{1, 1})
	expect(t, "/login", c.get("/login").body, "login")
	expect(t, "/LOGIN", c.get("/LOGIN").StatusCode, 429)
	expect(t, "the group's fourth", c.get("/").body, "rest")
	expect(t, "the group's fifth", c.get("/").StatusCode, 429)
}

func TestCaseIsIgnoredInsideAGroupButNotWhereAnExpressionSaysSo(t *testing.T) {
	c := startEdge(t, `
  - host: example.com
    routes:
      - {path: /admin, respond: {status: 403}}
      - {path_regex: '(?-i)[A-Z]', respond: {status: 404}}
      - respond: {}`).dial()
	for target, status := range map[string]int{"/Admin": 404, "/adm%C4%B1n": 403, "/page": 200, "/Page": 404} {
		expect(t, target, c.get(target).StatusCode, status)
	}
}

func TestNoCaseOfAPathAvoidsTheLimitsOfAWebSocket(t *testing.T) {
	const usual = 16 << 20
	slow, fast := config.Rate{Count: 5, Period: time.Minute, Burst: 5}, config.Rate{Count: 1, Period: time.Second, Burst: 1}
	limited := func(size int64, rate config.Rate) *route {
		limits := config.WebSocket{MaxMessage: size, Messages: rate}
		return &route{conduct: &conduct{Settings: config.Settings{WebSocket: limits}}, joined: new(sync.Map)}
	}
	for _, c := range []struct{ written, caseless, want *route }{
		{limited(usual, config.Rate{}), limited(1024, config.Rate{}), limited(1024, config.Rate{})},
		{limited(0, config.Rate{}), limited(usual, slow), limited(usual, slow)},
		{limited(8, fast), limited(1024, slow), limited(8, slow)},
		{limited(8, slow), limited(0, fast), limited(8, slow)},
	} {
		expect(t, "the limits", c.written.guardedAlsoBy(c.caseless).WebSocket, c.want.WebSocket)
	}
}

func TestALastDotAvoidsNoGuard(t *testing.T) {
	c := startEdge(t, `
  - {path_regex: '\.sql$', respond: {status: 403}}
  - {exact_path: /metrics, allow: 198.18.0.0/24, respond: {}}
  - respond: {}`).dial()
	for target, status := range map[string]int{
		"/a.sql/.": 400, "/a.SQL/./.?q": 400, "/a.sql;x/.": 400, "/metrics/.": 400, "/a/.": 200, "/.": 200, "/a.sql/?/.": 200,
	} {
		expect(t, target, c.get(target).StatusCode, status)
	}
}

func TestAllowAddsUpAndNeverFallsThrough(t *testing.T) {
	e := startEdge(t, `
  - path: /admin
    allow: [198.18.0.0/24, "2001:db8::/32"]
    routes:
      - {path: /admin/root, allow: [198.18.0.1, 198.18.1.1], limit: 1/h, respond: {}}
      - respond: {}
  - respond: {}`)
	e.trustLoopback.Store(true)
	c := e.dial()
	for request, status := range map[string]int{
		"198.18.0.2 /admin": 200, "2001:db8::1 /admin": 200, "198.18.1.1 /admin": 403, "198.18.1.1 /": 200,
		"198.18.0.1 /admin/root": 200, "198.18.0.2 /admin/root": 403, "198.18.1.1 /admin/root": 403, "198.18.1.1 /admin/root/x": 403,
	} {
		client, target, _ := strings.Cut(request, " ")
		expect(t, request, c.get(target, "X-Forwarded-For: "+client).StatusCode, status)
	}
}

func TestADotSegmentIsMatchedWithoutAndForwardedAsItCame(t *testing.T) {
	c := startEdge(t, `
  - {path: /admin/x, respond: {status: 403}}
  - {path: /api/v1, strip_prefix: true, proxy: %[1]q}
  - proxy: %[1]q`, origin(t, mirror)).dial()
	for target, want := range map[string]string{"/repo/./Packages": "/repo/./Packages", "/a/.": "/a/.", "/./api/././v1/./x?q": "/./x?q"} {
		expect(t, target, c.get(target).body, want)
	}
	for target, status := range map[string]int{"/./admin/./x": 403, "/admin/x/.": 403, "/a/%2e/b": 400, "/a/.%2fb": 400, "/a/.;x/b": 400, "/a/./../b": 400} {
		expect(t, target, c.get(target).StatusCode, status)
	}
}
