package web

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// explain takes what wire.ask does.
func (e *edge) explain(host, line string, fields ...string) report.Request {
	table := e.table.Load()
	head := strings.Join(slices.Concat([]string{line + " HTTP/1.1", "Host: " + host}, fields, []string{"", ""}), "\r\n")
	inquiry := ipc.Inquiry{Listener: table.listeners[0].name, Remote: netip.MustParseAddrPort("127.0.0.1:1"), Head: head}
	return must.Get(table.Explain(e.t.Context(), inquiry, LiveLimits)).Request
}

// outline spells steps as "stage[:line][=outcome]".
func outline(r report.Request) string {
	var words []string
	for _, step := range r.Steps {
		word := step.Stage
		if step.Line != 0 {
			word += fmt.Sprint(":", step.Line)
		}
		words = append(words, strings.TrimSuffix(word+"="+step.Outcome, "="))
	}
	return strings.Join(words, ", ")
}

func explainedSite(t *testing.T, names ...string) string {
	root := t.TempDir()
	for _, name := range names {
		must.Succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		must.Succeed(t, os.WriteFile(filepath.Join(root, name), []byte(name), 0o600))
	}
	return root
}

func TestAnExplanationNamesEachStep(t *testing.T) {
	root := explainedSite(t, "index.php", "site/index.html")
	e := startEdge(t, `
  - {path: /admin, allow: [198.18.1.0/24], limit: 5/s, proxy: app}
  - {path: /old, rewrite: /admin/new, proxy: app}
  - {path: /again, rewrite: /api/again, reroute: true}
  - {path: /loop, rewrite: /loop, reroute: true}
  - {name: api, path: /api, strip_prefix: true, max_body: 1KiB, proxy: app}
  - {path: /hidden, internal: true, respond: {status: 200}}
  - {path: /asked, forward_auth: {url: "http://127.0.0.1:1/auth"}, respond: {status: 204}}
  - {path: /secret, basic_auth: %q, respond: {status: 204}}
  - {path: /site, files: {root: %[2]q, fallback: /site/index.html}}
  - {path: /wiki, strip_prefix: true, php: {root: %[2]q, server: "fastcgi://127.0.0.1:1"}}
  - {path: /shut, respond: close}
  - {path: /ADMIN, respond: {status: 200}}
upstreams: {app: {servers: %q}}`,
		writeFile(t, "users", []byte("u:$2y$04$"+strings.Repeat("a", 53)+"\n")), root, deadOrigin(t))
	e.trustLoopback.Store(true)

	for _, test := range []struct {
		target, field string
		status        int
		final, steps  string
	}{
		{"/admin", "", 403, "/admin", "route:4, allow=refuse, limit=pass, error"},
		{"/admin", "X-Forwarded-For: 198.18.1.1", 0, "/admin", "client, route:4, allow=pass, limit=pass, action, upstream"},
		{"/api", "X-Forwarded-For: " + deniedClient.String(), 403, "/api", "client, route:8, ban or list=refuse, error"},
		{"/ADMIN", "", 403, "/ADMIN", "route:15, guards of:4, allow=refuse, limit=pass, error"},
		{"/old?a", "", 403, "/admin/new?a", "route:5, rewrite, guards of:4, allow=refuse, limit=pass, error"},
		{"/again?a", "", 0, "/again?a", "route:6, action, rewrite, route:8, action, upstream"},
		{"/loop", "", 500, "/loop", strings.Repeat("route:7, action, rewrite, ", maxReroutes) + "route:7, action"},
		{"/api/x", "Content-Length: 1025", 413, "/api/x", "route:8, max_body=refuse, error"},
		{"/hidden", "", 404, "/hidden", "route:9, internal=refuse, error"},
		{"/asked", "", 0, "/asked", "route:10, forward_auth=unknown, action"},
		{"/secret", "", 401, "/secret", "route:11, basic_auth=refuse, error"},
		{"/secret", "Authorization: Basic dTpw", 0, "/secret", "route:11, basic_auth=unknown, action"},
		{"/site/deep", "", 200, "/site/deep", "route:12, action, serves"},
		{"/wiki/page", "", 0, "/wiki/page", "route:13, action, serves, upstream"},
		{"/shut", "", 0, "/shut", "route:14, action"},
		{"/none", "", 404, "/none", "route, error"},
		{"/a/../admin", "", 400, "/a/../admin", "error"},
		{"/api", "Host: another", 400, "", "error"},
		{"/" + strings.Repeat("a", 9000), "", 414, "", "error"},
	} {
		got := e.explain("example.com", "GET "+test.target, slices.DeleteFunc([]string{test.field}, func(f string) bool { return f == "" })...)
		what := fmt.Sprintf("%.20s with %q", test.target, test.field)
		expect(t, what+": status", got.Status, test.status)
		expect(t, what+": target", got.Target, test.final)
		expect(t, what+": steps", outline(got), test.steps)
	}
	got := e.explain("example.com", "GET /again")
	expect(t, "summary", fmt.Sprint(got.Route, " ", filepath.Base(got.File), " ", got.Line, " ", got.Action, " ", got.Upstream), "api cutwater.yaml 8 proxy app")
	got = e.explain("example.com", "GET /wiki/page")
	expect(t, "script", got.Steps[len(got.Steps)-1].Detail, "runs "+root+"/index.php")
}

func TestExplainingChargesCountsAndAsksNothing(t *testing.T) {
	var asked atomic.Int32
	server := origin(t, func(http.ResponseWriter, *http.Request) { asked.Add(1) })
	e := startEdge(t, `
  - {path: /fixed, respond: {status: 204}}
  - {limit: {name: few, requests: 2/1h, ban: 1h, ban_after: 1}, forward_auth: {url: %q}, proxy: %[1]q}
metrics: {address: "127.0.0.1:9"}`, server)
	check := func(want report.RequestLimit, status int) {
		t.Helper()
		counts := func() []any {
			routes := e.router.Routes()
			slices.SortFunc(routes, func(a, b report.RouteStats) int { return strings.Compare(a.Route, b.Route) })
			return []any{e.router.Stats(), routes, e.router.shared.OverLimit(), asked.Load(), len(e.offences)}
		}
		before := counts()
		for range 5 {
			expect(t, "fixed status", e.explain("a", "GET /fixed").Status, 204)
			got := e.explain("a", "GET /")
			got.Limits[0].RetryAfter = min(got.Limits[0].RetryAfter, 1)
			expect(t, "limit", got.Limits[0], want)
			expect(t, "status", got.Status, status)
		}
		if after := counts(); !reflect.DeepEqual(after, before) {
			t.Errorf("explaining changed %+v to %+v", before, after)
		}
	}
	c := e.dial()
	for remaining := int64(2); remaining > 0; remaining-- {
		check(report.RequestLimit{Name: "few", Known: true, Remaining: remaining}, 0)
		expect(t, "a real request", c.get("/").StatusCode, 200)
	}
	check(report.RequestLimit{Name: "few", Known: true, Exceeded: true, RetryAfter: 1}, 429)
	expect(t, "a real request", c.get("/").StatusCode, 429)
}

func TestAnExplanationKnowsThatEveryServerIsDrained(t *testing.T) {
	server := origin(t, mirror)
	e := startEdge(t, "[{proxy: app}]\nupstreams: {app: {servers: %q}}", server)
	expect(t, "status before", e.explain("a", "GET /").Status, 0)
	e.router.shared.Pools.Drain([]upstream.Name{{Upstream: "app", Server: server}})
	expect(t, "explained status", e.explain("a", "GET /").Status, 503)
	expect(t, "real status", e.dial().get("/").StatusCode, 503)
}

// A routeDice writes random routes, one on each line, and requests for them.
type routeDice struct {
	*rand.Rand
	root, users string
	text        strings.Builder
	line        int
}

func (d *routeDice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d *routeDice) sometimes(choices ...string) string {
	if d.IntN(3) > 0 {
		return ""
	}
	return d.pick(choices...)
}

func (d *routeDice) path() string {
	return d.pick("/a", "/b", "/A", "/c") + d.pick("", "", "/", "/a", "/b", "/B")
}

// routes has each route tell its line in a field of the reply. A matcher of its own keeps one from hiding the next.
func (d *routeDice) routes(depth int) {
	for range 2 + d.IntN(4) {
		d.line++
		fmt.Fprintf(&d.text, "\n      {response_headers: {set: {Line: '%d'}}, not: {headers: {X-%[1]d: a}}, ", d.line)
		d.text.WriteString(d.pick("", "path: "+d.path()+", ", "path: "+d.path()+", ", "exact_path: "+d.path()+", ", "path_regex: 'b$', ") +
			d.sometimes("methods: POST, ", "host: one.test, ", "query: {q: '1'}, ", "from: 198.18.1.0/24, ", "rerouted: true, ") +
			d.sometimes("allow: 198.18.1.0/24, ", "limit: {requests: 2/1d}, ", "limit: {name: shared, requests: 5/1d}, ",
				"internal: true, ", "basic_auth: "+d.users+", ") +
			d.sometimes("errors: [{statuses: [403, 404, 429], status: 418, route: {respond: {status: 200, body: page}}}], "))
		if depth < 2 && d.IntN(4) == 0 {
			d.text.WriteString("routes: [")
			d.routes(depth + 1)
			d.text.WriteString("]},")
			continue
		}
		d.text.WriteString(d.pick("proxy: one", "proxy: two, add_prefix: /p", "proxy: two, rewrite: '"+d.path()+"?r={method}'",
			"reroute: true, rewrite: "+d.path(), "respond: {status: 204}", "respond: {status: 410}", "redirect: '/to{uri}'", "files: "+d.root,
			"files: {root: "+d.root+", fallback: /b/a}", "files: {root: "+d.root+", otherwise: one}") + "},")
	}
}

func (d *routeDice) request() (host, line string, fields []string) {
	line = d.pick("GET ", "GET ", "POST ") + d.path() + d.sometimes(";x", ";x/b", "/..", "/.", "%2Fa", "%zz") + d.sometimes("?q=1", "?q=2")
	if client := d.pick("", "198.18.1.1", "198.18.1.1", "198.18.2.2", allowedClient.String(), deniedClient.String()); client != "" {
		fields = append(fields, "X-Forwarded-For: "+client)
	}
	return d.pick("one.test", "two.test"), line, fields
}

func TestExplanationsAgreeWithRealRequests(t *testing.T) {
	const forwarded = 299
	echo := func(name string) string {
		return origin(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(forwarded)
			_, _ = io.WriteString(w, name+" "+r.RequestURI)
		})
	}
	one, two := echo("one"), echo("two")
	root := explainedSite(t, "a/index.html", "a/a", "b/a", "A/b")
	users := writeFile(t, "users", []byte("u:$2y$04$"+strings.Repeat("a", 53)+"\n"))
	e := startEdge(t, "[{respond: {status: 200}}]")
	e.trustLoopback.Store(true)

	seen := map[int]int{}
	for seed := range uint64(60) {
		d := routeDice{Rand: rand.New(rand.NewPCG(seed, 18)), root: root, users: users, line: 3}
		d.routes(0)
		e.load("[%s]\nupstreams: {one: {servers: %q}, two: {servers: %q}}", d.text.String(), one, two)
		c := e.dial()
		for range 50 {
			host, line, fields := d.request()
			explained := e.explain(host, line, fields...)
			reply := c.ask(host, line, fields...)
			if seen[reply.StatusCode]++; reply.Close {
				c = e.dial()
			}
			got, want := fmt.Sprint(explained.Status, " ", explained.Location), fmt.Sprint(reply.StatusCode, " ", reply.Header.Get("Location"))
			if reply.StatusCode == forwarded {
				got, want = fmt.Sprint(explained.Status, " ", explained.Upstream, " ", explained.Target), "0 "+reply.body
			}
			// An error may carry the fields of its page, or of a route that refused the new path.
			if reply.StatusCode < http.StatusBadRequest {
				got, want = fmt.Sprint(got, " at ", explained.Line), want+" at "+reply.Header.Get("Line")
			}
			if reply.StatusCode == http.StatusTooManyRequests && !slices.ContainsFunc(explained.Limits, func(l report.RequestLimit) bool { return l.Exceeded }) {
				got += " with no limit exceeded"
			}
			if got != want {
				t.Fatalf("seed %d: %s %s %q: explained as %q, but got %q\n%+v\n%s", seed, host, line, fields, got, want, explained, &d.text)
			}
		}
	}
	for _, status := range []int{200, 204, forwarded, 301, 308, 400, 401, 403, 404, 405, 410, 418, 429, 500} {
		if seen[status] == 0 {
			t.Errorf("no request got %d; they got %v", status, seen)
		}
	}
}
