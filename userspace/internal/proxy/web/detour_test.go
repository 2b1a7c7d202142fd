package web

import (
	"io"
	"net/http"
	"strconv"
	"testing"
)

func TestOnlyAnUpstreamReachesAnInternalRoute(t *testing.T) {
	c := startEdge(t, `
  - {path: /private, internal: true, strip_prefix: true, files: %[2]q}
  - {path: /inner, internal: true, proxy: %[3]q}
  - {path: /locked, internal: true, allow: 198.18.0.0/24, files: %[2]q}
  - {path: /loop, internal: true, proxy: %[1]q}
  - {request_headers: {set: {Host: inner, X-First: "1"}}, proxy: %[1]q}`,
		origin(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header()["X-Accel-Redirect"] = append(r.Header["X-Accel-Redirect"], r.Header["To"]...)
			w.Header().Set("Content-Disposition", "attachment")
			w.Header().Set("X-Secret", "1")
			_, _ = io.WriteString(w, "the application's")
		}), site(t, "a b"), origin(t, mirror)).dial()

	answer := c.get("/download", "To: /private/a b")
	expect(t, "the file", answer.body, "a b")
	expect(t, "fields", answer.Header.Get("Content-Disposition")+answer.Header.Get("X-Secret")+answer.Header.Get("X-Accel-Redirect"), "attachment")
	expect(t, "a range", c.get("/download", "To: /private/a%20b", "Range: bytes=2-").body, "b")
	expect(t, "a missing file's fields", c.get("/download", "To: /private/none").Header.Get("Content-Disposition"), "")
	c.send("POST /form HTTP/1.1\r\nHost: a.test\r\nTo: /inner?q\r\nContent-Length: 1\r\n\r\nx")
	answer = c.answer()
	expect(t, "the second upstream's view", answer.body+answer.Header.Get("Saw-Host")+answer.Header.Get("Saw-X-First"), "/inner?qa.test")
	expect(t, "an echo", c.get("/", "X-Accel-Redirect: /private/a%20b").body, "the application's")
	for to, status := range map[string]int{"/public": 502, "@named": 502, "/locked/a": 403, "/private/../a": 400, "/loop": 500} {
		expect(t, to, c.get("/", "To: "+to).StatusCode, status)
	}
	for _, target := range []string{"/private/a%20b", "/PRIVATE/a%20b", "//private/a%20b", "/inner"} {
		expect(t, target, c.get(target).StatusCode, http.StatusNotFound)
	}
}

func TestWithoutAnInternalRouteTheFieldIsPassedOn(t *testing.T) {
	c := startEdge(t, `[{proxy: %q}]`, origin(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Accel-Redirect", "/a") })).dial()
	expect(t, "the field", c.get("/").Header.Get("X-Accel-Redirect"), "/a")
}

func TestARouteCanAnswerAnError(t *testing.T) {
	c := startEdge(t, `
  - errors:
      - {statuses: [502, 401], route: {rewrite: /pages/sorry, reroute: true}}
      - {statuses: 410, intercept: true, route: {rewrite: /pages/sorry, reroute: true}, status: 200}
      - {statuses: 451, route: {rewrite: /pages/none, reroute: true}}
      - {statuses: 404, status: own, route: {proxy: %[2]q}}
    routes:
      - {path: /pages, strip_prefix: true, files: %[1]q}
      - {path: /dead, proxy: %[3]q}
      - {path: /status, proxy: %[4]q}
      - {path: /password, basic_auth: %[5]q, respond: {}}
      - {path: /blocked, respond: {status: 451, page: true}}
      - {path: /spare, errors: {statuses: 502, status: own, route: {proxy: %[2]q}}, proxy: %[3]q}`,
		site(t, "sorry"), origin(t, mirror), deadOrigin(t), origin(t, func(w http.ResponseWriter, r *http.Request) {
			status, _ := strconv.Atoi(r.URL.RawQuery)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "the upstream's")
		}), writeFile(t, "users", nil)).dial()
	for target, want := range map[string]string{
		"/dead": "502 sorry", "/status?502": "502 the upstream's", "/status?410": "200 sorry", "/password": "401 sorry",
		"/blocked": "451 451 Unavailable For Legal Reasons\n", "/other?q": "200 /other?q", "/spare/a": "200 /spare/a",
	} {
		answer := c.get(target, "Range: bytes=1-", "If-None-Match: *")
		expect(t, target, strconv.Itoa(answer.StatusCode)+" "+answer.body, want)
		expect(t, target+" asks for a password", answer.Header.Get("WWW-Authenticate") != "", target == "/password")
		expect(t, target+"'s ETag", answer.Header.Get("ETag"), "")
	}
	for target, want := range map[string]string{"/dead": "sorry", "/spare": "sorry", "/other": "/other"} { // a body is sent only once
		c.send("POST " + target + " HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx")
		expect(t, "a POST to "+target, c.answer().body, want)
	}
}

func TestAnErrorsRouteOpensNoGuard(t *testing.T) {
	e := startEdge(t, `
  - errors: {statuses: [401, 403, 429], status: own, route: {rewrite: "{path}", reroute: true}}
    routes:
      - {path: /office, allow: 198.18.0.0/24, respond: {body: secret}}
      - {path: /password, basic_auth: %q, respond: {body: secret}}
      - {path: /slow, limit: {requests: 1/h, ban: 1h, ban_after: 2}, respond: {}}`, writeFile(t, "users", nil))
	c := e.dial()
	c.get("/slow")
	for target, status := range map[string]int{"/office": 403, "/password": 401, "/slow": 429} {
		expect(t, target, c.get(target).StatusCode, status)
	}
	expect(t, "offences after one refusal", len(e.offences), 0)
}

func TestOnlyAClearedRequestGoesOnByAnErrorsRoute(t *testing.T) {
	c := startEdge(t, `
  - errors: {statuses: [400, 404, 502], status: own, route: {proxy: %[1]q}}
    routes:
      - {path: /judged, forward_auth: %[2]q, proxy: %[1]q}
      - {path: /private, internal: true, proxy: %[1]q}
      - {path: /climb, rewrite: "/pub/{query.f}", proxy: %[1]q}`, origin(t, mirror), deadOrigin(t)).dial()
	for target, status := range map[string]int{"/judged": 502, "/private": 404, "/climb?f=../admin": 400, "/other": 200} {
		expect(t, target, c.get(target).StatusCode, status)
	}
}
