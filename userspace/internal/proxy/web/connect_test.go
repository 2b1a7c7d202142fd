package web

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

// echoTarget returns its input once that has ended.
func echoTarget(t *testing.T) string {
	return strings.TrimPrefix(rawOrigin(t, func(w *wire, _ int) {
		input, _ := w.rest()
		w.send(input)
	}), "http://")
}

func untouchedTarget(t *testing.T) string {
	return strings.TrimPrefix(rawOrigin(t, func(*wire, int) { t.Error("the target was reached") }), "http://")
}

func connectHead(target string, fields ...string) string {
	return "CONNECT " + target + " HTTP/1.1\r\nHost: " + strings.Join(append([]string{target}, fields...), "\r\n") + "\r\n\r\n"
}

// tunnelHead reads a reply's head, and no more.
func (w *wire) tunnelHead() *http.Response {
	return must.Get(http.ReadResponse(w.in, &http.Request{Method: http.MethodConnect}))
}

func (e *edge) connectStatus(target string, fields ...string) int {
	w := e.dial()
	defer w.Close()
	w.send(connectHead(target, fields...))
	return w.tunnelHead().StatusCode
}

func TestTunnelKeepsEarlyBytesAndHalfCloses(t *testing.T) {
	target := echoTarget(t)
	w := startEdge(t, "[{connect: {allow: [%q]}}]", target).dial()
	w.send(connectHead(target) + "early ")
	head := w.tunnelHead()
	expect(t, "status", head.StatusCode, 200)
	expect(t, "framing", head.Header.Get("Content-Length")+strings.Join(head.TransferEncoding, ""), "")
	bulk := strings.Repeat("0123456789", 300_000)
	w.send(bulk)
	expect(t, "half-close", w.Conn.(*net.TCPConn).CloseWrite(), nil)
	expect(t, "all came back", must.Get(w.rest()) == "early "+bulk, true)
}

func TestTunnelsAreJudgedByTargetAndNeverByHost(t *testing.T) {
	allowed, other := echoTarget(t), untouchedTarget(t)
	e := startEdge(t, `[{host: a.test, connect: {allow: [%q]}}, {connect: {allow: [%q, "*:*"]}}]`, other, allowed)
	for _, host := range []string{allowed, "a.test"} {
		w := e.dial()
		w.send("CONNECT " + other + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n" + "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
		expect(t, "status", w.answer().StatusCode, 403)
		expect(t, "what follows a refusal", must.Get(w.rest()), "")
	}
	_, port, _ := net.SplitHostPort(other)
	expect(t, "by name", e.connectStatus("localhost:"+port), 403)
}

func TestBadTunnelRequestsAreRefused(t *testing.T) {
	target := untouchedTarget(t)
	e := startEdge(t, "[{connect: {allow: [%q]}}]", target)
	for _, bad := range []string{"127.0.0.1", "127.0.0.1:", "127.0.0.1:0", "127.0.0.1:65536", "/", "u@" + target, target + "/"} {
		expect(t, bad, e.connectStatus(bad), 400)
	}
	for _, framing := range []string{"Content-Length: 1", "Transfer-Encoding: chunked"} {
		expect(t, framing, e.connectStatus(target, framing), 400)
	}
}

func TestTunnelsPassByContentButNotByRefusals(t *testing.T) {
	target := echoTarget(t)
	e := startEdge(t, `
  - routes: [{path: /admin, respond: {status: 403}}, {methods: PUT, respond: {status: 403}}, {respond: {status: 200}}]
  - {respond: {status: 204}}
  - routes: [{connect: {allow: [%q]}}]`, target)
	w := e.dial()
	w.send(connectHead(target) + "ping")
	w.tunnelHead()
	_ = w.Conn.(*net.TCPConn).CloseWrite()
	expect(t, "behind content", must.Get(w.rest()), "ping")

	e.load("[{from: 127.0.0.1, respond: {status: 451}}, {connect: {allow: [%q]}}]", target)
	expect(t, "behind a refusal", e.connectStatus(target), 451)
	e.load("[{connect: {allow: [%q]}}, {respond: {status: 204}}]", target)
	expect(t, "an ordinary request", e.dial().get("/").StatusCode, 204)
}

func TestTunnelIsConfirmedOnlyOnceConnected(t *testing.T) {
	target := untouchedTarget(t)
	for want, dial := range map[int]func(context.Context) error{
		502: func(context.Context) error { return errors.New("refused") },
		504: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		e := startEdge(t, "[{respond: {status: 204}}]")
		e.router.shared.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return nil, dial(ctx) }
		e.load("[{connect: {allow: [%q]}, timeouts: {connect: 50ms}}]", target)
		expect(t, "status", e.connectStatus(target), want)
	}
}

func TestTunnelTriesEachAddress(t *testing.T) {
	var tried []string
	a := connect{dial: func(_ context.Context, _, address string) (net.Conn, error) {
		if tried = append(tried, address); len(tried) == 1 {
			return nil, errors.New("refused")
		}
		return new(net.TCPConn), nil
	}}
	address := netip.MustParseAddrPort
	must.Get(a.dialFirst(t.Context(), []netip.AddrPort{address("198.18.0.7:1"), address("198.18.0.8:1"), address("198.18.0.9:1")}))
	expect(t, "tried", strings.Join(tried, " "), "198.18.0.7:1 198.18.0.8:1")
}

func TestForwardAuthIsAskedAboutTheTunnelsTarget(t *testing.T) {
	target, asked := untouchedTarget(t), make(chan string, 1)
	judge := origin(t, func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Header.Get("X-Original-Method") + " " + r.Header.Get("X-Original-URL")
		w.WriteHeader(http.StatusForbidden)
	})
	e := startEdge(t, "[{connect: {allow: [%q]}, forward_auth: {url: %q}}]", target, judge)
	expect(t, "status", e.connectStatus(target), 403)
	expect(t, "question", await(t, "the question", asked), "CONNECT http://"+target+"/")
}

func TestSilentTunnelIsReset(t *testing.T) {
	target := echoTarget(t)
	w := startEdge(t, "[{connect: {allow: [%q]}, timeouts: {stall: 200ms}}]", target).dial()
	w.send(connectHead(target))
	expect(t, "status", w.tunnelHead().StatusCode, 200)
	if _, err := io.ReadAll(w.in); err == nil || !strings.Contains(err.Error(), "reset") {
		t.Errorf("got %v, want a reset", err)
	}
}
