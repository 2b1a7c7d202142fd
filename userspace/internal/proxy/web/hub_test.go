package web

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/userspace/engine"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/hub"
)

// pipedHub serves a hub with room for one channel's subscribers. It has no engine, so that it can
// run on a bubble's clock.
func pipedHub(t *testing.T) (e *edge, dial func() *wire) {
	var served sync.WaitGroup
	t.Cleanup(served.Wait) // the bubble's clock stops with the test, and a closing connection may need it
	e = &edge{t: t}
	e.router = New(routing.New(routing.Host{Sources: e, Worker: engine.WorkerIndex}))
	e.router.hub = hub.New(1)
	t.Cleanup(e.router.Close)
	t.Cleanup(e.router.shared.Close)
	t.Cleanup(e.router.hub.Close)
	e.load("[{hub: %q}]", writeFile(t, "token", []byte("secret")))
	return e, func() *wire {
		near, far := net.Pipe()
		t.Cleanup(func() { near.Close() })
		served.Go(func() { _ = (&http1.Server{Handler: e}).ServeConn(far) })
		return &wire{near, bufio.NewReader(near)}
	}
}

func (w *wire) subscribe(fields string) *http.Response {
	w.send("GET /a HTTP/1.1\r\nHost: a\r\n" + fields + "\r\n")
	return w.head()
}

func TestASilentEventStreamGetsACommentEveryThirtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, dial := pipedHub(t)
		events := dial().subscribe("").Body
		for range 5 { // past the stall timeout
			start, comment := time.Now(), make([]byte, 4)
			must.Get(io.ReadFull(events, comment))
			expect(t, "the comment", string(comment), ": \n\n")
			expect(t, "the silence", time.Since(start), 30*time.Second)
		}
	})
}

func TestAFullOrDrainingHubSaysToTryAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, dial := pipedHub(t)
		wantRetry := func(a answer, cause error) {
			expect(t, "the status", a.StatusCode, http.StatusServiceUnavailable)
			expect(t, "Retry-After", a.all("Retry-After"), "1")
			expect(t, "naming the cause in "+a.body, strings.Contains(a.body, cause.Error()), true)
		}
		expect(t, "the first subscriber", dial().subscribe("").StatusCode, http.StatusOK)
		wantRetry(dial().get("/b"), hub.ErrFull)
		last := dial().subscribe("")
		expect(t, "another of the same channel", last.StatusCode, http.StatusOK)

		e.router.hub.Close()
		wantRetry(dial().ask("a", "POST /a", "Authorization: Bearer secret", "Content-Length: 0"), hub.ErrClosed)
		expect(t, "the events", string(must.Get(io.ReadAll(last.Body))), "")
	})
}

const upgradeFields = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"

// maskedFrame has a mask of zeros.
func maskedFrame(opcode ws.OpCode, final bool, payload string) string {
	frame := ws.NewFrame(opcode, final, []byte(payload))
	frame.Header.Masked = true
	return string(must.Get(ws.CompileFrame(frame)))
}

func (w *wire) frame() ws.Frame {
	header := must.Get(ws.ReadHeader(w.in))
	return ws.Frame{Header: header, Payload: must.Get(io.ReadAll(io.LimitReader(w.in, header.Length)))}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTheHubKeepsNothingOfWhatASubscriberSends(t *testing.T) {
	e := startEdge(t, "[{hub: %q}]", writeFile(t, "token", []byte("secret")))
	c := e.dial()
	expect(t, "the status", c.subscribe(upgradeFields).StatusCode, http.StatusSwitchingProtocols)
	before := liveHeap()
	c.send(maskedFrame(ws.OpText, false, strings.Repeat("水", 5<<20)) + maskedFrame(ws.OpPing, true, ""))
	expect(t, "the answer", c.frame().Header.OpCode, ws.OpPong)
	if grown := liveHeap() - before; grown > 8<<20 {
		t.Errorf("an unfinished message holds %d bytes", grown)
	}
}

func TestTheHubLimitsPingsUnlessTheSourceIsExempt(t *testing.T) {
	for exempt, want := range map[bool]ws.StatusCode{false: ws.StatusPolicyViolation, true: ws.StatusNormalClosure} {
		e := startEdge(t, "[{hub: %q}]", writeFile(t, "token", []byte("secret")))
		e.trustLoopback.Store(exempt)
		c := e.dial()
		c.subscribe(upgradeFields)
		c.send(strings.Repeat(maskedFrame(ws.OpPing, true, ""), 5000) + maskedFrame(ws.OpClose, true, "\x03\xe8"))
		frame := c.frame()
		for frame.Header.OpCode == ws.OpPong {
			frame = c.frame()
		}
		code, _ := ws.ParseCloseFrameData(frame.Payload)
		expect(t, "the close code", code, want)
		c.Close()
	}
}
