package web

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

type line = map[string]any

// watchLog turns the log on, and returns a function that checks members of its next line.
func (e *edge) watchLog() func(want line) line {
	from, to, err := os.Pipe()
	expect(e.t, "making a pipe", err, nil)
	defer to.Close()
	e.t.Cleanup(func() { from.Close() })
	expect(e.t, "configuring the log", e.log.Configure(config.AccessLog{Path: "-", Format: "json"}, to), nil)
	_ = from.SetReadDeadline(time.Now().Add(must.Patience))
	lines := json.NewDecoder(from)
	return func(want line) (got line) {
		e.t.Helper()
		expect(e.t, "reading the log", lines.Decode(&got), nil)
		for key, value := range want {
			if number, ok := value.(int); ok {
				value = float64(number)
			}
			expect(e.t, key, got[key], value)
		}
		return got
	}
}

func TestTheLogTellsWhatWasAskedAndWhatWasSent(t *testing.T) {
	server := origin(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		obliging(w, r)
	})
	e := startEdge(t, `
  - name: app
    path: /api
    strip_prefix: true
    compress: true
    basic_auth: {file: %q}
    request_headers: {set: {Host: inner, User-Agent: edited}}
    response_headers: {set: {Id: "{request_id}"}}
    proxy: backend
upstreams: {backend: {servers: [%q]}}`,
		writeFile(t, "users", append([]byte("u:"), must.Get(bcrypt.GenerateFromPassword([]byte("p"), bcrypt.MinCost))...)), server)
	e.trustLoopback.Store(true)
	next, c := e.watchLog(), e.dial()
	c.send("POST /api/a?Status=201 HTTP/1.1\r\nHost: Outer:80\r\nUser-Agent: agent\r\nReferer: there\r\n" + acceptGzip +
		"\r\nAuthorization: Basic dTpw\r\nX-Forwarded-For: 198.18.0.7\r\nContent-Length: 3\r\n\r\nabc")
	a := c.answer()
	got := next(line{
		"client": "198.18.0.7", "user": "u", "method": "POST", "host": "Outer:80", "target": "/api/a?Status=201",
		"user_agent": "agent", "referer": "there", "request_id": a.Header.Get("Id"),
		"status": 201, "bytes_sent": len(a.body), "bytes_received": 3,
		"listener": "127.0.0.1:80", "route": "app", "upstream": "backend", "server": server, "upstream_status": 201,
	})
	if head, _ := got["upstream_head"].(float64); head <= 0 || head > got["duration"].(float64) {
		t.Errorf("the upstream's time is not within the request's: %v", got)
	}
	c.get("/api", "Authorization: Basic dTp4")
	next(line{"status": 401, "user": nil, "upstream": nil, "referer": nil, "bytes_received": 0})
}

func TestRefusalsAreLoggedAndQuietRoutesAreNot(t *testing.T) {
	e := startEdge(t, `[{path: /quiet, access_log: none, respond: {body: a}}, {respond: {body: b}}]`)
	next, c := e.watchLog(), e.dial()
	c.get("/quiet")
	a := c.get("/a/../b")
	next(line{"target": "/a/../b", "status": 400, "bytes_sent": len(a.body), "client": "127.0.0.1"})
	c.send("HEAD / HTTP/1.1\r\nHost: a\r\n\r\n")
	next(line{"method": "HEAD", "status": 200, "bytes_sent": 0})
	e.table.Load().LogRefusal(0, somePeer, http.StatusRequestTimeout)
	next(line{"method": nil, "status": 408, "client": "198.18.0.1", "listener": "127.0.0.1:80"})
}

func TestAClientThatLeftIsLoggedAs499(t *testing.T) {
	reached := make(chan bool, 1)
	e := startEdge(t, `[{proxy: %q}]`, rawOrigin(t, func(w *wire, _ int) {
		w.request()
		reached <- true
		_, _ = w.rest()
	}))
	next, c := e.watchLog(), e.dial()
	c.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	await(t, "the request", reached)
	expect(t, "arming a reset", c.Conn.(*net.TCPConn).SetLinger(0), nil)
	c.Close()
	next(line{"status": statusClientLeft, "bytes_sent": 0, "upstream_status": nil})
}

func TestAnUpgradedConnectionIsLoggedWhenItEnds(t *testing.T) {
	const upgrade = "Connection: upgrade\r\nUpgrade: twice\r\n\r\n"
	e := startEdge(t, `[{proxy: %q}]`, rawOrigin(t, func(w *wire, _ int) {
		w.request()
		w.send("HTTP/1.1 101 Switching Protocols\r\n" + upgrade)
		w.send(strings.Repeat(must.Get(w.rest()), 2))
	}))
	next, c := e.watchLog(), e.dial()
	c.send("GET / HTTP/1.1\r\nHost: a\r\n" + upgrade)
	c.head()
	c.send("abc")
	expect(t, "ending the upload", c.Conn.(*net.TCPConn).CloseWrite(), nil)
	expect(t, "the answer", must.Get(c.rest()), "abcabc")
	next(line{"status": 101, "bytes_sent": 6, "bytes_received": 3})
}

func TestTheLoggedUserIsTheOneThatTheAuthenticationServerNames(t *testing.T) {
	judge := origin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(r.Header.Get("Answer-With"), "ann")
		if r.Header.Get("Cookie") == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	e := startEdge(t, "[{forward_auth: {url: %q}, respond: {status: 200}}]", judge)
	next, c := e.watchLog(), e.dial()
	for name, user := range map[string]any{"Remote-User": "ann", "X-Auth-Request-User": "ann", "Other": nil} {
		c.get("/", "Cookie: s=1", "Answer-With: "+name, "Remote-User: root", basic("root:x"))
		next(line{"status": 200, "user": user})
	}
	c.get("/", "Answer-With: Remote-User")
	next(line{"status": 401, "user": nil})
}
