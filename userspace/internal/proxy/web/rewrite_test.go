package web

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
)

func TestRewritingChangesTheTargetThatTheActionGets(t *testing.T) {
	c := startEdge(t, `
  - {path_regex: "^/u/(?P<user>[^/]+)/(.*)", rewrite: "/profile/{2}?user={user}", proxy: %[1]q}
  - {path_regex: "^/keep/(.*)", rewrite: "{1}", proxy: %[1]q}
  - {path: /both, rewrite: "/index.php?q={current_path}&{current_query}", proxy: %[1]q}
  - {path: /drop, rewrite: "/bare?", proxy: %[1]q}
  - {path: /field, rewrite: "/f/{header.X-Name}/{cookie.c}/{query.q}", proxy: %[1]q}
  - {path: /front, rewrite: "/index.php{uri}", proxy: %[1]q}
  - path_regex: "^/site/([a-z]+)"
    routes: [{rewrite: "/outer/{1}", proxy: %[1]q}]`, origin(t, mirror)).dial()
	for received, sent := range map[string]string{
		"/u/a%26b=c/x%3Fy/z%20?old": "/profile/x%3Fy/z%20?user=a%26b=c",
		"/keep/a%25?b=c":            "/a%25?b=c",
		"/both/a%26?x=1":            "/index.php?q=/both/a%26&x=1",
		"/both":                     "/index.php?q=/both",
		"/drop?x":                   "/bare",
		"/field?q=%3F+":             "/f/a%2Fb/d/%3F%20?q=%3F+",
		"/front/a%2Fb?c":            "/index.php/front/a%2Fb?c",
		"/site/abc/d":               "/outer/abc",
	} {
		expect(t, received, c.get(received, "X-Name: a/b", "Cookie: b=1; c=d").body, sent)
	}
	expect(t, "a value that climbs", c.get("/field", "X-Name: ..").StatusCode, http.StatusBadRequest)
}

func TestARewrittenTargetMeetsTheGuardsOfItsOwnRoute(t *testing.T) {
	var asked atomic.Int32
	c := startEdge(t, `
  - forward_auth: %[2]q
    limit: 12/h
    routes:
    - {path_regex: "^/pub/(.*)", rewrite: "/{1}", proxy: %[1]q}
    - {path_regex: "^/again/(.*)", rewrite: "/{1}", reroute: true}
    - {path: /office, allow: 198.18.0.0/24, proxy: %[1]q}
    - {path: /closed, respond: {status: 410}}
    - {path: /private, internal: true, proxy: %[1]q}
    - {path: /slow, limit: 1/h, proxy: %[1]q}
    - {path: /, respond: {status: 404}}`,
		origin(t, mirror), origin(t, func(http.ResponseWriter, *http.Request) { asked.Add(1) })).dial()
	for _, step := range []struct {
		target string
		status int
	}{
		{"/pub/open", 200}, {"/pub/office", 403}, {"/pub/OFFICE/a", 403}, {"/pub/closed", 410}, {"/pub/private/a", 404}, {"/pub/office;a", 400},
		{"/pub/slow", 200}, {"/pub/slow", 429}, {"/again/office", 403}, {"/again/private", 404}, {"/again/again/pub/a", 200},
		{"/again/slow", 429}, {"/pub/open", 429},
	} {
		expect(t, step.target, c.get(step.target).StatusCode, step.status)
	}
	expect(t, "questions for 12 admitted requests", asked.Load(), 12)
}

func TestGuardsOfGroupsNestedRoutesAndMethodsHoldForARewrite(t *testing.T) {
	c := startEdge(t, `
  - {path_regex: "^/old/(.*)", rewrite: "/{1}", proxy: %[1]q}
  - {path: /get, methods: GET, allow: 198.18.0.0/24, proxy: %[1]q}
  - {path: /get, force_get: true, proxy: %[1]q}
  - {path: /group, routes: [{exact_path: /group/ok, proxy: %[1]q}]}
  - {path: /home, forward_auth: %[3]q, rewrite: "/homes/{auth.X-Who}", proxy: %[1]q}
  - files:
      root: %[2]q
      otherwise:
        routes:
          - {path: /admin, allow: 198.18.0.0/24, proxy: %[1]q}
          - {path_regex: "^/inner/(.*)", rewrite: "/{1}", proxy: %[1]q}`,
		origin(t, mirror), site(t), origin(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Who", "ann") })).dial()
	for line, status := range map[string]int{
		"POST /get": 403, "GET /old/group/ok": 200, "GET /old/group/secret": 404, "GET /inner/admin": 403, "GET /inner/open": 200,
	} {
		expect(t, line, c.ask("a", line).StatusCode, status)
	}
	expect(t, "a field of the answer", c.get("/home").body, "/homes/ann")
}

func TestARequestIsRoutedAgainTenTimesAtMost(t *testing.T) {
	c := startEdge(t, `
  - {path_regex: "^/a(/.*)", rewrite: "{1}", reroute: true, response_headers: {set: {X-First: "1"}}}
  - {path: /grow, rewrite: "{current_path}{current_path}{current_path}{current_path}", reroute: true}
  - {respond: {template: "{uri} {current_path}"}}`).dial()
	answer := c.get(strings.Repeat("/a", 10) + "/end")
	expect(t, "the tenth", answer.body, strings.Repeat("/a", 10)+"/end /end")
	expect(t, "the first route's edit", answer.Header.Get("X-First"), "")
	expect(t, "the eleventh", c.get(strings.Repeat("/a", 11)+"/end").StatusCode, http.StatusInternalServerError)
	expect(t, "a target that grows", c.get("/grow").StatusCode, http.StatusRequestURITooLong)
}

func TestAClientsTextStaysInItsPlace(t *testing.T) {
	c := startEdge(t, `[{path_regex: "^/x(.*)", redirect: "https://{query.v}.example.com/p/{query.v}/x{1}?a={query.v}&next={uri}&b={1}"}]`).dial()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[a/?#&=%+@: \r\n"é]{1,8}`).Draw(t, "text")
		path := strings.ReplaceAll(text, "/", "")
		target := "/x" + url.PathEscape(path) + "?v=" + url.QueryEscape(text)
		authority, rest, _ := strings.Cut(strings.TrimPrefix(c.get(target).Header.Get("Location"), "https://"), "/")
		location := must.Get(url.Parse("/" + rest))
		query, segments := location.Query(), strings.Split(location.EscapedPath(), "/")
		if strings.ContainsAny(authority, "@?#") || !strings.HasSuffix(authority, ".example.com") ||
			len(segments) != 4 || must.Get(url.PathUnescape(segments[2])) != text || must.Get(url.PathUnescape(segments[3])) != "x"+path ||
			len(query) != 3 || query.Get("a") != text || query.Get("next") != target || query.Get("b") != path {
			t.Errorf("%s led to %s/%s", target, authority, rest)
		}
	})
}

func TestAWholeLocationCannotComeFromAClient(t *testing.T) {
	c := startEdge(t, `[{path_regex: "^/go/(.*)", redirect: "{1}"}, {path_regex: "^/blog(.*)", redirect: "https://blog.example{1}"},
    {path_regex: "^/n/(.*)", redirect: "https://www.node{1}.example/"}, {redirect: "{query.to}"}]`).dial()
	expect(t, "after a host", c.get("/blog.evil.test").Header.Get("Location"), "https://blog.example/.evil.test")
	expect(t, "within a host", c.get("/n/7").Header.Get("Location"), "https://www.node7.example/")
	expect(t, "from a group", c.get("/go/https://a.example").Header.Get("Location"), "https%3A/a.example")
	expect(t, "from the query", c.get("/?to=//a.example").Header.Get("Location"), "%2F%2Fa.example")
}

func TestHeaderEditsReadTheRequestAsItCame(t *testing.T) {
	answer := startEdge(t, `
  - request_headers:
      - {set: {Host: inner, X-Was: "{header.Host} {method} {protocol}", X-Absent: "{cookie.none}", X-Line: "{query.q}"}}
      - {remove: Origin, replace: {X-Token: {from: "^Old (?P<rest>.+)", to: "New {rest}"}}}
    response_headers:
      set: {X-Origin: "{header.Origin}"}
      replace: {Saw-X-Token: [{from: "e", to: "E"}, {from: "$", to: "; {host}"}]}
    proxy: %q`, origin(t, mirror)).dial().ask("a.test:81", "PUT /?q=a%0D%0Ab:+c", "Origin: one", "Origin: two", "X-Absent: forged", "X-Token: Old eve")
	for name, want := range map[string]string{
		"Saw-Host": "inner", "Saw-X-Was": "a.test:81 PUT HTTP/1.1", "Saw-X-Line": "a%0D%0Ab: c", "X-Origin": "one, two", "Saw-X-Token": "NEw eve; a.test",
	} {
		expect(t, name, answer.Header.Get(name), want)
	}
	expect(t, "values of an empty field", len(answer.Header["Saw-X-Absent"]), 0)
}

func TestAnUpstreamCanBeSentNothingOfTheClients(t *testing.T) {
	c := startEdge(t, `[{force_get: true, request_headers: {set: {X-Kept: "{header.X-A}"}, remove: "*"}, proxy: %q}]`,
		origin(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Got", r.Method+string(must.Get(io.ReadAll(r.Body))))
			mirror(w, r)
		})).dial()
	for range 2 {
		c.send("POST / HTTP/1.1\r\nHost: a\r\nX-A: b\r\nContent-Length: 4\r\n\r\nbody")
		header := c.answer().Header
		expect(t, "what it got", header.Get("Got")+header.Get("Saw-X-A")+header.Get("Saw-X-Kept")+header.Get("Saw-X-Forwarded-Host"), "GETba")
	}
}

func TestATemplateIsEscapedForItsType(t *testing.T) {
	c := startEdge(t, `
  - {path: /html, response_headers: {set: {Content-Type: text/html}}, respond: {template: "<p>{query.q}"}}
  - {path: /json, response_headers: {set: {Content-Type: application/json}}, respond: {template: '{{"q": "{query.q}"}'}}
  - {respond: {template: "{query.q}\n"}}`).dial()
	expect(t, "HTML", c.get(`/html?q=%3Cb%22`).body, "<p>&lt;b&#34;")
	expect(t, "JSON", c.get(`/json?q=%22%0A`).body, `{"q": "\"\n"}`)
	expect(t, "text", c.get(`/?q=%3Cb`).body, "<b\n")
}

func TestClosingSendsNothing(t *testing.T) {
	c := startEdge(t, `[{respond: close}]`).dial()
	c.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	rest, _ := c.rest()
	expect(t, "the reply", rest, "")
}

func TestALocationThatNamesTheUpstreamIsMended(t *testing.T) {
	var own string
	own = origin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", strings.ReplaceAll(r.Header.Get("To"), "OWN", own))
		w.WriteHeader(http.StatusFound)
	})
	c := startEdge(t, `
  - {path: "/my app", strip_prefix: true, add_prefix: /v2, proxy: %[1]q}
  - {path: /off, mend_location: false, proxy: %[1]q}
  - {proxy: %[1]q}`, own).dial()
	for _, test := range [][3]string{
		{"/", "OWN/login?a", "http://a.test:81/login?a"},
		{"/", "OWN", "http://a.test:81"},
		{"/", "OWN0/login", own + "0/login"},
		{"/", "http://other.test/", "http://other.test/"},
		{"/off", "OWN/login", own + "/login"},
		{"/my%20app/x", "OWN/v2/login", "http://a.test:81/my%20app/login"},
		{"/my%20app/x", "OWN/v22", "http://a.test:81/v22"},
		{"/my%20app/x", "/v2/login", "/v2/login"},
	} {
		expect(t, test[0]+" to "+test[1], c.ask("a.test:81", "GET "+test[0], "To: "+test[1]).Header.Get("Location"), test[2])
	}
}

func TestAClientThatIsNotSignedInIsSentToDoSo(t *testing.T) {
	c := startEdge(t, `
  - forward_auth: {url: %q, sign_in: "https://auth.test/start?rd={scheme}://{host}{uri}"}
    request_headers: {set: {X-Who: "{auth.X-Name}"}}
    proxy: %q`, origin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Name", "ann")
		w.Header().Set("Set-Cookie", "state=1")
		w.WriteHeader(map[string]int{"": 401, "ann": 200, "bob": 403}[r.Header.Get("Authorization")])
	}), origin(t, mirror)).dial()
	answer := c.get("/a?b=c&d")
	expect(t, "status", answer.StatusCode, http.StatusFound)
	expect(t, "location", answer.Header.Get("Location"), "https://auth.test/start?rd=http://example.com/a%3Fb=c%26d")
	expect(t, "cookie", answer.Header.Get("Set-Cookie"), "state=1")
	expect(t, "a refusal", c.get("/", "Authorization: bob").StatusCode, http.StatusForbidden)
	expect(t, "the answer's field", c.get("/", "Authorization: ann").Header.Get("Saw-X-Who"), "ann")
}

func FuzzEscaping(f *testing.F) {
	f.Add([]byte("a b%/é"), 2)
	f.Fuzz(func(t *testing.T, text []byte, start int) {
		start = min(max(start, 0), len(text))
		escaped := escapeFrom(bytes.Clone(text), start, &inValue)
		if back, err := url.QueryUnescape(string(escaped[start:])); err != nil || string(escaped[:start])+back != string(text) {
			t.Errorf("%q from %d became %q", text, start, escaped)
		}
	})
}
