//go:build !race

package web

import (
	"bytes"
	"net/http"
	"os"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// readUntil reads up to the end of a message, and allocates nothing.
func readUntil(w *wire, room, end []byte) []byte {
	for size := 0; ; {
		n, err := w.Read(room[size:])
		if size += n; err != nil {
			return nil
		} else if bytes.HasSuffix(room[:size], end) {
			return room[:size]
		}
	}
}

func TestAProxiedRequestAllocatesNothing(t *testing.T) {
	e := startEdge(t, `
  - host: "*.example.com"
    limit: {requests: 1000000/s}
    request_headers: {set: {X-Id: "{request_id}", X-From: "{client} {host}{uri}"}, remove: [Proxy]}
    response_headers: {set: {X-Id: "{request_id}"}}
    routes: [{path: /api/, strip_prefix: true, add_prefix: /v2/, proxy: %q}]`+metricsOn,
		rawOrigin(t, func(w *wire, _ int) {
			room, end, reply := make([]byte, 4096), []byte("\r\n\r\n"), []byte(okReply)
			for readUntil(w, room, end) != nil {
				_, _ = w.Write(reply)
			}
		}))
	e.trustLoopback.Store(true)
	c, room, end := e.dial(), make([]byte, 4096), []byte("\r\n\r\nok")
	request := []byte("GET /api/a%20b?c HTTP/1.1\r\nHost: www.example.com\r\nX-Forwarded-For: 2001:db8::1, 198.19.0.1\r\n\r\n")
	allocations := testing.AllocsPerRun(500, func() {
		_, _ = c.Write(request)
		if readUntil(c, room, end) == nil {
			t.Fatal("no reply")
		}
	})
	expect(t, "allocations for each request", allocations, 0)
	expect(t, "requests measured", e.routeStats()["*.example.com /api"].Responses[2], 501)
}

func TestCompressingAndLoggingAllocateNothing(t *testing.T) {
	e := startEdge(t, `[{path_regex: '^/a.*z$', compress: true, respond: {body: %q}}]`, longText)
	sink := must.Get(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	defer sink.Close()
	expect(t, "configuring the log", e.log.Configure(config.AccessLog{Path: os.DevNull, Format: "json"}, sink), nil)
	for _, coding := range []string{"gzip", "zstd"} {
		handler, w, r := e.table.Load().Handler(0), new(recorder), streamTo("example.com", "/abcz")
		r.Header.Add("Accept-Encoding", "br, "+coding+";q=0.9")
		expect(t, "allocations with "+coding, testing.AllocsPerRun(500, func() { handler.Serve(w, r) }), 0)
		expect(t, "compressed", w.status == http.StatusOK && len(w.body) < len(longText), true)
	}
}

func TestASmallHeldBodyAllocatesNothing(t *testing.T) {
	for _, mode := range []string{"auto", "all"} {
		c := startEdge(t, "[{buffer: %s, proxy: %q}]", mode, rawOrigin(t, func(w *wire, _ int) {
			room, end, reply := make([]byte, 4096), []byte("end"), []byte(okReply)
			for readUntil(w, room, end) != nil {
				_, _ = w.Write(reply)
			}
		})).dial()
		room, end := make([]byte, 4096), []byte("\r\n\r\nok")
		for _, text := range []string{"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\nend", chunkedPost + "1\r\ne\r\n2\r\nnd\r\n0\r\n\r\n"} {
			request := []byte(text)
			expect(t, "allocations under "+mode+" for "+text, testing.AllocsPerRun(500, func() {
				_, _ = c.Write(request)
				if readUntil(c, room, end) == nil {
					t.Fatal("no reply")
				}
			}), 0)
		}
	}
}

func TestRewritingAllocatesNothing(t *testing.T) {
	e := startEdge(t, `
  - {path: /a, limit: 1000000/s, rewrite: "/b/{cookie.c}{current_path}?q={query.q}&h={header.X}", reroute: true}
  - {path: /b, response_headers: {set: {X: "{header.X}"}}, redirect: "/c?from={current_path}&{current_query}"}`)
	handler, w, r := e.table.Load().Handler(0), new(recorder), streamTo("example.com", "")
	target := []byte("/a/%20?q=%26")
	expect(t, "allocations", testing.AllocsPerRun(500, func() {
		r.Header.Reset()
		r.Header.Add("Cookie", "c=d")
		r.Header.Add("X", "y z")
		r.Target = target
		handler.Serve(w, r)
	}), 0)
	expect(t, "the last target", string(r.Target), "/b/d/a/%20?q=%26&h=y%20z")
}
