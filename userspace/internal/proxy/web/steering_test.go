package web

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

// twoOrigins is a list of servers that answer with their names, "a" and "b".
func twoOrigins(t *testing.T) string {
	naming := func(name string) string {
		return origin(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) })
	}
	return fmt.Sprintf("[%q, %q]", naming("a"), naming("b"))
}

func TestAStickyCookieIsSetOnceAndKeptFromSharedCaches(t *testing.T) {
	const routes = `[{proxy: app, request_headers: {remove: Cookie}, response_headers: {set: {Cache-Control: "public, max-age=5"}}}]
upstreams: {app: {servers: %s, sticky: {cookie: server, secret_file: %q}}}`
	servers := twoOrigins(t)
	e := startEdge(t, routes, servers, writeFile(t, "secret", []byte("one\n")))
	e.trustLoopback.Store(true)
	c := e.dial()
	first := c.get("/")
	cookie, attributes, _ := strings.Cut(first.Header.Get("Set-Cookie"), "; ")
	expect(t, "the form of "+cookie, regexp.MustCompile(`^server=[0-9a-f]{16}$`).MatchString(cookie), true)
	expect(t, "attributes", attributes, "Path=/; HttpOnly; SameSite=Lax")
	expect(t, "Cache-Control", first.Header.Get("Cache-Control"), "private, max-age=5")

	e.load(routes, servers, writeFile(t, "secret", []byte("one")))
	for range 3 {
		next := c.get("/", "Cookie: a=1; "+cookie)
		expect(t, "with the cookie", next.body+next.Header.Get("Set-Cookie")+next.Header.Get("Cache-Control"), first.body+"public, max-age=5")
	}
	e.load(routes, servers, writeFile(t, "secret", []byte("two")))
	renewed := c.get("/", "Cookie: "+cookie, "X-Forwarded-Proto: https").Header.Get("Set-Cookie")
	expect(t, "under another secret, and TLS", strings.HasSuffix(renewed, "Lax; Secure"), true)
}

func privately(fields ...string) (text string) {
	var header message.Header
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		header.Add(name, value)
	}
	makePrivate(&header, nil)
	for _, field := range header.Fields {
		text += fmt.Sprintf("%s: %s\n", field.Name, field.Value)
	}
	return text
}

func TestAPrivateReplyKeepsOnlyWhatItSaysToBrowsers(t *testing.T) {
	expect(t, "fields", privately(`cache-control: Private="A, B",, no-cache="C, public"`, "Age: 1", "Cache-Control: S-MaxAge=9 ,no-store",
		"CDN-Cache-Control: max-age=9", "Surrogate-Control: max-age=9"), "Age: 1\nCache-Control: private, no-cache=\"C, public\", no-store\n")
	rapid.Check(t, func(t *rapid.T) {
		directives := rapid.SliceOf(rapid.SampledFrom([]string{"public", " private", `private="a,b"`, "s-maxage=1", "", "max-age=1"})).Draw(t, "directives")
		value := strings.Join(directives, ",")
		if got := privately("Cache-Control: " + value); got != "Cache-Control: private"+strings.Repeat(", max-age=1", strings.Count(value, "max-age"))+"\n" {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzMakePrivate(f *testing.F) {
	f.Add(`public, private="a, b`)
	f.Fuzz(func(t *testing.T, value string) {
		once := privately("Cache-Control: " + value)
		if !strings.HasPrefix(once, "Cache-Control: private") || privately(strings.TrimSuffix(once, "\n")) != once {
			t.Fatalf("got %q", once)
		}
	})
}

func TestTheHashKeyIsReadBeforeEdits(t *testing.T) {
	c := startEdge(t, `[{proxy: app, request_headers: {set: {X-User: same}}}]
upstreams: {app: {servers: %s, hash: "{header.X-User}"}}`, twoOrigins(t)).dial()
	seen := map[string]bool{}
	for i := range 40 {
		user := fmt.Sprint("X-User: ", i)
		server := c.get("/", user).body
		seen[server] = true
		expect(t, user, c.get("/other", user).body, server)
	}
	expect(t, "servers used", len(seen), 2)
}

func TestTheTLSNameIsTheHostAsReceived(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.TLS.ServerName) }))
	t.Cleanup(server.Close)
	c := startEdge(t, `[{proxy: app, request_headers: {set: {Host: other.test}}}]
upstreams: {app: {servers: %q, tls: {server_name: "{host}", verify: false}}}`, server.URL).dial()
	expect(t, "first", c.ask("A.Test.:8080", "GET /").body, "a.test")
	expect(t, "second", c.ask("b.test", "GET /").body, "b.test")
}

func TestFastCGIGetsALengthOrTheClient411(t *testing.T) {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		_ = fcgi.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, "%d %s", r.ContentLength, must.Get(io.ReadAll(r.Body)))
		}))
	}()
	send := func(buffer string) answer {
		c := startEdge(t, `[{buffer: %s, proxy: "fastcgi://%s"}]`, buffer, listener.Addr()).dial()
		c.send("POST / HTTP/1.1\r\nHost: a\r\nTrailer: X\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\nX: 1\r\n\r\n")
		return c.answer()
	}
	expect(t, "held", send("auto").body, "3 abc")
	expect(t, "not held", send("none").StatusCode, http.StatusLengthRequired)
}
