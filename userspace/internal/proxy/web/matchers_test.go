package web

import (
	"net/http"
	"testing"
)

func TestMatchersOnFieldsAndTheQuery(t *testing.T) {
	c := startEdge(t, `
  - {headers: {X-A: b, Host: "Example.com:81"}, respond: {status: 201}}
  - {cookies: {a: b}, respond: {status: 202}}
  - {query: {a: "b c"}, rerouted: false, respond: {status: 203}}
  - {uri: "/%%61?b", respond: {status: 206}}
  - {path: /wiki, not: {query: {do: show}}, respond: {status: 403}}
  - {respond: {}}`).dial()
	for request, want := range map[string]int{
		"/ HTTP/1.1\r\nHost: Example.com:81\r\nx-a: c\r\nx-a: b": 201,
		"/ HTTP/1.1\r\nHost: example.com\r\nX-A: b":              200,
		"/ HTTP/1.1\r\nHost: a\r\nCookie: x=y; a=b":              202,
		"/?%61=b+c HTTP/1.1\r\nHost: a":                          203,
		"/%61?b HTTP/1.1\r\nHost: a":                             206,
		"/wiki?do=show HTTP/1.1\r\nHost: a":                      200,
		"/wiki?do=show&+do=edit HTTP/1.1\r\nHost: a":             403,
		"/wiki?do=show&do[edit]=1 HTTP/1.1\r\nHost: a":           403,
		"/wiki?do=show&do_it=edit HTTP/1.1\r\nHost: a":           200,
		"/wiki?do=show&do=edit HTTP/1.1\r\nHost: a":              403,
	} {
		c.send("GET " + request + "\r\n\r\n")
		expect(t, request, c.answer().StatusCode, want)
	}
}

func TestNotOpensNoGuardToAnotherSpelling(t *testing.T) {
	for _, routes := range []string{
		"[{not: {path: /admin}, respond: {}}, {respond: {status: 404}}]",
		"[{not: {path: /admin}, respond: {}}]",
		"[{not: {path_regex: ^/admin}, routes: [{respond: {}}]}]",
		"[{path: /admin, not: {path: /admin/open}, respond: {status: 404}}, {respond: {}}]",
	} {
		c := startEdge(t, "%s", routes).dial()
		expect(t, routes+" for /a", c.get("/a").StatusCode, http.StatusOK)
		for _, target := range []string{"/admin", "/ADMIN/x", "/%61dmin", "/admin/OPEN", "/Admin;x/y"} {
			if status := c.get(target).StatusCode; status < http.StatusBadRequest {
				t.Errorf("%s answers %s with %d", routes, target, status)
			}
		}
	}
}

func TestARefusalOfAllButSomePathsStopsTunnels(t *testing.T) {
	c := startEdge(t, `[{not: {path: /open}, respond: {status: 418}}, {connect: "127.0.0.1:1"}]`).dial()
	expect(t, "status", c.ask("127.0.0.1:2", "CONNECT 127.0.0.1:2").StatusCode, http.StatusTeapot)
}
