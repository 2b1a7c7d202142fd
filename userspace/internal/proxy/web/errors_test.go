package web

import (
	"net/http"
	"testing"
)

func TestErrorPagesReplaceOnlyOurOwnErrors(t *testing.T) {
	c := startEdge(t, `
  - errors: [{statuses: [404, 429, 502], file: %q}]
    routes:
    - {path: /dead, proxy: %[3]q}
    - {path: /child, proxy: %[3]q, errors: [{statuses: [502], file: %[2]q}]}
    - {path: /theirs, proxy: %[4]q}
    - {path: /fixed, respond: {status: 404, body: fixed}}
    - {path: /limited, limit: {requests: 1/h}, respond: {status: 200}}`,
		writeFile(t, "down.html", []byte("<p>down")), writeFile(t, "down.json", []byte("{}")),
		deadOrigin(t), origin(t, obliging)).dial()
	c.get("/limited")
	for target, want := range map[string]struct {
		status            int
		contentType, body string
	}{
		"/dead":              {502, "text/html; charset=utf-8", "<p>down"},
		"/none":              {404, "text/html; charset=utf-8", "<p>down"},
		"/limited":           {429, "text/html; charset=utf-8", "<p>down"},
		"/child":             {502, "application/json", "{}"},
		"/theirs?Status=502": {502, "text/html", longText},
		"/fixed":             {404, plainText, "fixed"},
	} {
		a := c.get(target)
		expect(t, target, a.StatusCode, want.status)
		expect(t, target, a.Header.Get("Content-Type"), want.contentType)
		expect(t, target, a.body, want.body)
		expect(t, "Retry-After on "+target, a.Header.Get("Retry-After") != "", want.status == http.StatusTooManyRequests)
	}
}
