package web

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

const chunkedPost = "POST / HTTP/1.1\r\nHost: a\r\nTE: trailers\r\nTransfer-Encoding: chunked\r\n\r\n"

func readText(r io.Reader, size int) string {
	text := make([]byte, size)
	n, _ := io.ReadFull(r, text)
	return string(text[:n])
}

func TestBodiesStreamBothWaysWithTrailers(t *testing.T) {
	c := startEdge(t, "[{buffer: none, proxy: %q}]", rawOrigin(t, func(w *wire, _ int) {
		r := w.request()
		w.send("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
		w.send("4\r\n" + readText(r.Body, 4) + "\r\n")
		_, _ = io.Copy(io.Discard, r.Body)
		w.send("0\r\nEcho: " + r.Trailer.Get("Sum") + "\r\n\r\n")
	})).dial()
	c.send(chunkedPost)
	expect(t, "the hint", c.head().Header.Get("Link"), "</a>")
	head := c.head() // before either body has a byte
	c.send("4\r\nping\r\n")
	expect(t, "a piece", readText(head.Body, 4), "ping")
	c.send("0\r\nSum: 7\r\n\r\n")
	expect(t, "the end", string(must.Get(io.ReadAll(head.Body))), "")
	expect(t, "the trailer", head.Trailer.Get("Echo"), "7")
}

func TestMaxBody(t *testing.T) {
	var completed atomic.Int32
	e := startEdge(t, "[{max_body: 8B, proxy: %q}]", origin(t, func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err == nil {
			completed.Add(1)
		}
	}))
	for request, want := range map[string]int{
		"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 8\r\n\r\n12345678": 200,
		"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n":         413,
		chunkedPost + "4\r\n1234\r\n4\r\n5678\r\n0\r\n\r\n":               200,
		chunkedPost + "4\r\n1234\r\n5\r\n56789\r\n0\r\n\r\n":              413,
	} {
		c := e.dial()
		c.send(request)
		expect(t, request, c.answer().StatusCode, want)
	}
	expect(t, "bodies completed upstream", completed.Load(), 2)
	expect(t, "upstream errors", e.router.Stats().UpstreamErrors, 0)
}

func TestFailuresBeforeAndAfterTheHead(t *testing.T) {
	const begun = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
	url := rawOrigin(t, func(w *wire, _ int) {
		switch w.request().URL.Path {
		case "/garbage":
			w.send("hello\r\n\r\n")
		case "/slow":
			_, _ = w.rest()
		case "/cut":
			w.send(begun)
		case "/stall":
			w.send(begun)
			_, _ = w.rest()
		}
	})
	e := startEdge(t, `
  - {path: /dead, proxy: %q}
  - {path: /slow, timeouts: {response: 50ms}, proxy: %[2]q}
  - {path: /stall, timeouts: {stall: 300ms}, proxy: %[2]q}
  - {path: /handshake, timeouts: {connect: 50ms}, proxy: %[3]q}
  - {proxy: %[2]q}`, deadOrigin(t), url, strings.Replace(rawOrigin(t, func(w *wire, _ int) { _, _ = w.rest() }), "http", "https", 1))
	for target, want := range map[string]int{"/dead": 502, "/garbage": 502, "/silent": 502, "/slow": 504, "/handshake": 504} {
		expect(t, target, e.dial().get(target).StatusCode, want)
	}
	for _, target := range []string{"/cut", "/stall"} {
		c := e.dial()
		c.send("GET " + target + " HTTP/1.0\r\n\r\n") // only a reset can tell this client
		_, err := c.rest()
		expect(t, fmt.Sprintf("%s ends in a reset (%v)", target, err), strings.Contains(fmt.Sprint(err), "reset"), true)
	}
	expect(t, "upstream errors", e.router.Stats().UpstreamErrors, 7)
}

func TestOnlyHarmlessRequestsAreRepeated(t *testing.T) {
	for request, want := range map[string]int{
		"GET / HTTP/1.1\r\nHost: a\r\n\r\n":                               200,
		"DELETE / HTTP/1.1\r\nHost: a\r\n\r\n":                            200,
		"POST / HTTP/1.1\r\nHost: a\r\n\r\n":                              502,
		"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx":         200,
		"PATCH / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx":       502,
		"PUT /streamed HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx": 502,
	} {
		t.Run(strings.Fields(request)[0], func(t *testing.T) {
			var repeated atomic.Bool
			c := startEdge(t, "[{path: /streamed, buffer: none, proxy: %q}, {proxy: %[1]q}]", rawOrigin(t, func(w *wire, number int) {
				w.request()
				repeated.Store(number > 0)
				w.send(okReply)
				if r := w.request(); r != nil { // the second request of a connection gets no answer
					_, _ = io.ReadAll(r.Body)
				}
			})).dial()
			c.get("/")
			c.send(request)
			expect(t, "status", c.answer().StatusCode, want)
			expect(t, "repeated", repeated.Load(), want == 200)
		})
	}
}

func TestAClientsResetCancelsTheUpstream(t *testing.T) {
	events := make(chan error, 2)
	e := startEdge(t, "[{proxy: %q}]", rawOrigin(t, func(w *wire, _ int) {
		w.request()
		events <- nil
		_, err := w.rest()
		events <- err
	}))
	c := e.dial()
	c.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	_ = await(t, "the request", events)
	_ = c.Conn.(*net.TCPConn).SetLinger(0)
	c.Close()
	expect(t, "the upstream is reset", strings.Contains(fmt.Sprint(await(t, "its end", events)), "reset"), true)
	expect(t, "upstream errors", e.router.Stats().UpstreamErrors, 0)
}

func TestServersTakeTurnsAndADeadOneIsPassedOver(t *testing.T) {
	named := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(append(must.Get(io.ReadAll(r.Body)), name...))
		}
	}
	socket := filepath.Join(t.TempDir(), "s")
	unix := &httptest.Server{Listener: must.Get(net.Listen("unix", socket)), Config: &http.Server{Handler: named("b")}}
	unix.Start()
	t.Cleanup(unix.Close)
	c := startEdge(t, "[{proxy: app}]\nupstreams: {app: {servers: [%q, %q, %q]}}", origin(t, named("a")), "http+unix://"+socket, deadOrigin(t)).dial()
	got := ""
	for range 5 {
		c.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n-")
		got += c.answer().body
	}
	a, b := strings.Count(got, "-a"), strings.Count(got, "-b")
	expect(t, "whole answers, and turns for both, in "+got, a+b == 5 && min(a, b) == 2, true)
}

func TestConnectionsSurviveReloadUntilTheirServerIsDropped(t *testing.T) {
	closed := make(chan int, 9)
	url := rawOrigin(t, func(w *wire, number int) {
		for w.request() != nil {
			w.send(okReply)
		}
		closed <- number
	})
	e := startEdge(t, "[{proxy: %q}]", url)
	c := e.dial() // a request on another connection could come before the first has given its server back
	c.get("/")
	e.load("[{proxy: app}]\nupstreams: {app: {servers: %q}}", url)
	c.get("/")
	expect(t, "connections closed", len(closed), 0)
	e.load("[{respond: {body: a}}]")
	expect(t, "the connection that closed", await(t, "a close", closed), 0)
}

func TestUpstreamCertificatesAreVerifiedAndSessionsResume(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		fmt.Fprint(w, r.TLS.ServerName, " ", r.TLS.DidResume)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := writeFile(t, "ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	e := startEdge(t, "[{proxy: %q}]", server.URL)
	c := e.dial()
	expect(t, "an unknown issuer", c.get("/").StatusCode, 502)
	for _, step := range [][2]string{
		{"ca: " + ca + ", server_name: example.com", "example.com false"},
		{"ca: " + ca + ", server_name: example.com", "example.com true"},
		{"ca: " + ca + ", server_name: wrong.example", "502 Bad Gateway\n"},
		{"verify: false, server_name: wrong.example", "wrong.example false"},
	} {
		e.load("[{proxy: app}]\nupstreams: {app: {servers: %q, tls: {%s}}}", server.URL, step[0])
		expect(t, step[0], c.get("/").body, step[1])
	}
}

const (
	upgradeRequest = "GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n"
	upgradeReply   = "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n"
)

func TestAnUpgradeRelaysEarlyBytesAndHalfCloses(t *testing.T) {
	c := startEdge(t, "[{proxy: %q}]", rawOrigin(t, func(w *wire, _ int) {
		w.request()
		w.send(upgradeReply + "hello ")
		w.send(must.Get(w.rest()))
	})).dial()
	c.send(upgradeRequest + "early ")
	expect(t, "protocol", c.head().Header.Get("Upgrade"), "echo")
	bulk := strings.Repeat("x", 1<<20)
	c.send(bulk)
	_ = c.Conn.(*net.TCPConn).CloseWrite()
	expect(t, "all came back", must.Get(c.rest()) == "hello early "+bulk, true)
}

func TestASilentUpgradeIsReset(t *testing.T) {
	c := startEdge(t, "[{timeouts: {stall: 500ms}, proxy: %q}]", rawOrigin(t, func(w *wire, _ int) {
		w.request()
		w.send(upgradeReply)
		_, _ = w.rest()
	})).dial()
	c.send(upgradeRequest)
	_, err := c.rest()
	expect(t, "reset", strings.Contains(fmt.Sprint(err), "reset"), true)
}

func TestAnUpgradeCannotCarryRequestsPastTheRoutes(t *testing.T) {
	c := startEdge(t, "[{proxy: %q}]", origin(t, mirror)).dial()
	for offer, want := range map[string]string{"websocket": "websocket", "h2c": "", "websocket, H2C": "", "TLS/1.2": ""} {
		expect(t, offer, c.get("/", "Connection: upgrade", "Upgrade: "+offer).Header.Get("Saw-Upgrade"), want)
	}
}
