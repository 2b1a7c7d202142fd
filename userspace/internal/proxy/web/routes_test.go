package web

import (
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestTheFirstMatchingRouteWins(t *testing.T) {
	c := startEdge(t, `
  - {host: a.example.com, path: /first, respond: {body: first}}
  - {path: /any, respond: {body: any}}
  - {host: "*.example.com", path: /wild, respond: {body: wild}}
  - host: [a.example.com, "2001:db8::1"]
    routes:
    - {exact_path: /ping, respond: {body: ping}}
    - {path: /admin/, routes: [{from: 198.18.0.0/24, respond: {body: admin}}]}
    - {path: /local, from: 127.0.0.0/8, respond: {body: local}}
    - {methods: [POST], respond: {body: post}}
    - {respond: {body: a}}
  - {path: /, host: "*.example.com", respond: {body: other}}`).dial()
	const missing = "404 Not Found\n"
	for _, test := range [][3]string{
		{"a.example.com", "GET /first/x", "first"},
		{"A.Example.COM.:8080", "GET /first?q", "first"},
		{"a.example.com", "GET /firstly", "a"},
		{"a.example.com", "GET /any", "any"},
		{"a.example.com", "GET /wild", "wild"},
		{"[2001:DB8::1]:80", "GET /ping", "ping"},
		{"a.example.com", "GET /ping/", "a"},
		{"a.example.com", "GET /local", "local"},
		{"a.example.com", "POST /", "post"},
		{"a.example.com", "GET /admin", missing},
		{"a.example.com", "GET //%61dmin/x", missing},
		{"a.example.com", "GET /admin%2Fx", missing},
		{"a.example.com", "GET /admin%5cx", missing},
		{"b.example.com", "GET /", "other"},
		{"c.b.example.com", "GET /", missing},
		{"example.com", "GET /", missing},
	} {
		expect(t, test[0]+" "+test[1], c.ask(test[0], test[1]).body, test[2])
	}
}

func TestParametersDoNotSlipPastARoute(t *testing.T) {
	c := startEdge(t, `[{path: /admin, respond: {status: 403}}, {respond: {status: 200}}]`).dial()
	for target, want := range map[string]int{
		"/;%2Fx/admin": 400, `/;\x/admin`: 400, "/page;a=%2Fb": 200,
		"/admin;x/y": 400, "/;x/admin": 400, "/admin%3Bx": 400, "/admin/y;x": 403, "/page;jsessionid=1": 200,
	} {
		expect(t, target, c.get(target).StatusCode, want)
	}
}

func TestAmbiguousPathsAndTunnelsReachNoUpstream(t *testing.T) {
	e := startEdge(t, "[{proxy: %q}]", rawOrigin(t, func(*wire, int) { t.Error("the upstream was reached") }))
	for _, target := range []string{"/a/../b", "/%2e", "/%2e%2E/", "/a%2f..%2fb", "/a%5c..", "/..;/a", "/%", "/%4g", "/%00", "/a#b"} {
		expect(t, target, e.dial().get(target).StatusCode, 400)
	}
	expect(t, "CONNECT", e.dial().ask("example.com:443", "CONNECT example.com:443").StatusCode, 405)
}

func TestTheTargetChangesOnlyByItsPrefix(t *testing.T) {
	c := startEdge(t, `
  - {path: [/s, /s/deep], strip_prefix: true, proxy: %[1]q}
  - {path: /api/, strip_prefix: true, add_prefix: /v2/, proxy: %[1]q}
  - {exact_path: /one, strip_prefix: true, proxy: %[1]q}
  - {path: /add, add_prefix: /v3, proxy: %[1]q}
  - {proxy: %[1]q}`, origin(t, mirror)).dial()
	for target, want := range map[string]string{
		"/a//%62%2F.c/...?x=/../%zz": "/a//%62%2F.c/...?x=/../%zz",
		"/%252e%252e/":               "/%252e%252e/",
		"/s":                         "/",
		"/s?q":                       "/?q",
		"//%73//a//%2Fb":             "/a//%2Fb",
		"/s%2Fdeep%2fa":              "/a",
		"/api/users?q":               "/v2/users?q",
		"/api/":                      "/v2/",
		"/api":                       "/v2",
		"/one":                       "/",
		"/add/x":                     "/v3/add/x",
	} {
		expect(t, target, c.get(target).body, want)
	}
}

func TestHeaderEditsAndPlaceholders(t *testing.T) {
	e := startEdge(t, `
  - request_headers: {set: {X-Id: "{request_id}", Host: inner, X-Real-IP: mine}, remove: [Secret]}
    response_headers: [{set: {X-Id: "{request_id}"}}, {set: {X-Failed: "yes"}, statuses: "400-599"}]
    routes:
    - path: /p
      strip_prefix: true
      request_headers: {set: {X-All: "{client} {scheme} {host} {port} {path} {query} {uri} {{"}}
      response_headers: {remove: [Saw-Peer]}
      proxy: %q`, origin(t, mirror))
	c := e.dial()
	got := c.ask("example.com:99", "GET /p/%0d%0a?{host}", "Secret: 1", "secret: 2", "x-id: forged").Header
	_, port, _ := net.SplitHostPort(e.address.String())
	expect(t, "placeholders", got.Get("Saw-X-All"), "127.0.0.1 http example.com "+port+" /p/%0d%0a {host} /p/%0d%0a?{host} {")
	expect(t, "Host", got.Get("Saw-Host"), "inner")
	expect(t, "an edit of a forwarding field", got.Get("Saw-X-Real-Ip"), "mine")
	expect(t, "removed or not applied", got.Get("Saw-Secret")+got.Get("Saw-Peer")+got.Get("X-Failed"), "")
	expect(t, "the id both ways", strings.Join(got["Saw-X-Id"], ","), got.Get("X-Id"))

	own := c.get("/nowhere").Header
	expect(t, "an edit of our own reply", own.Get("X-Failed"), "yes")
	expect(t, "a new id", len(own.Get("X-Id")) == 32 && own.Get("X-Id") != got.Get("X-Id"), true)
	expect(t, "control bytes", string(appendVisible(nil, []byte("a\r\nb\x00"))), "a%0D%0Ab%00")
}

func TestRedirects(t *testing.T) {
	c := startEdge(t, `
  - {host: old.example, redirect: {to: "https://new.example{uri}"}}
  - {redirect: {to: "{path}/", status: 301}}`).dial()
	moved := c.ask("old.example", "GET /a%0d%0a?b")
	expect(t, "status", moved.StatusCode, 308)
	expect(t, "location", moved.Header.Get("Location"), "https://new.example/a%0d%0a?b")
	expect(t, "a path that looks like a host", c.get("//evil.example").Header.Get("Location"), "/evil.example/")
}

func TestForwardingHeaders(t *testing.T) {
	e := startEdge(t, "[{proxy: %q}]", origin(t, mirror))
	seen := func() string {
		got := e.dial().ask("Example.com:81", "GET /", "X-Forwarded-For: 198.18.0.1, 198.18.0.2", "X-Forwarded-For: 198.19.0.1",
			"X-Real-IP: 198.18.0.3", "X_Forwarded_For: 198.18.0.4", "X-Forwarded-Proto: https", "X-Forwarded-Port: 1", "Forwarded: for=x").Header
		return fmt.Sprint(got["Saw-Host"], got["Saw-X-Forwarded-For"], got["Saw-X-Real-Ip"], got["Saw-X_forwarded_for"],
			got["Saw-X-Forwarded-Proto"], got["Saw-X-Forwarded-Host"], got["Saw-X-Forwarded-Port"], got["Saw-Forwarded"])
	}
	expect(t, "untrusted", seen(), "[Example.com:81] [127.0.0.1] [127.0.0.1] [] [http] [Example.com:81] [] []")
	e.trustLoopback.Store(true)
	expect(t, "trusted", seen(), "[Example.com:81] [198.18.0.2] [198.18.0.2] [] [https] [Example.com:81] [] []")
	e.listen("unix", filepath.Join(t.TempDir(), "s"))
	expect(t, "Unix", seen(), "[Example.com:81] [] [] [] [http] [Example.com:81] [] []")
}

func TestLimitsAndDenialsMeetTheDerivedClient(t *testing.T) {
	const routes = `
  - {path: /a, limit: &shared {name: app, requests: {rate: 1/h, burst: 2}, ban: 1m, ban_after: 3}, respond: {body: a}}
  - {path: /b, limit: *shared, respond: {body: b}}`
	e := startEdge(t, routes)
	e.trustLoopback.Store(true)
	c := e.dial() // one connection throughout: no refusal closes the proxy's
	from := func(client, target string) answer { return c.get(target, "X-Forwarded-For: "+client) }

	expect(t, "denied", from(deniedClient.String(), "/a").StatusCode, 403)
	expect(t, "first", from("198.18.0.1", "/a").StatusCode, 200)
	expect(t, "second", from("198.18.0.1", "/b").StatusCode, 200)
	e.load(routes)
	for refusals := 1; refusals <= 4; refusals++ {
		refusal := from("198.18.0.1", "/a")
		expect(t, "after a reload", refusal.StatusCode, 429)
		expect(t, "Retry-After is nearly an hour", len(refusal.Header.Get("Retry-After")), len("3600"))
		expect(t, "offences", len(e.offences), refusals/3)
	}
	expect(t, "offence", fmt.Sprint(await(t, "an offence", e.offences)), "{198.18.0.1 app}")
	expect(t, "another client", from("198.18.0.2", "/a").StatusCode, 200)
	for range 3 {
		expect(t, "the proxy itself", c.get("/a").StatusCode, 200)
	}
	expect(t, "stats", fmt.Sprint(e.router.Stats()), fmt.Sprint(report.HTTPStats{
		Requests: 11, Responses: map[string]uint64{"1xx": 0, "2xx": 6, "3xx": 0, "4xx": 5, "5xx": 0}, Limited: 4, Denied: 1,
	}))
}

func TestADeniedClientNamedByAProxyHeaderIsForbidden(t *testing.T) {
	e := startEdge(t, "[{respond: {status: 200}}]\n  proxy_protocol: true\ntrusted_proxies: [127.0.0.1]")
	for client, want := range map[netip.Addr]int{deniedClient: 403, deniedClient.Next(): 200} {
		w, r := new(recorder), streamTo("a", "/")
		r.Peer = &message.Peer{Remote: netip.AddrPortFrom(client, 1234)}
		r.Header.Add("X-Forwarded-For", "198.18.0.1")
		e.table.Load().Handler(0).Serve(w, r)
		expect(t, client.String(), w.status, want)
	}
}
