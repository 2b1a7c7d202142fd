package web

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/wsframe"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
)

var asWebSocket = strings.NewReplacer("echo", "websocket")

func TestAnIdleWebSocketKeepsNoGoroutineAndStillCounts(t *testing.T) {
	const count = 8
	question, reply := wsframe.Append(nil, ws.OpText, []byte("ask"), true), wsframe.Append(nil, ws.OpText, []byte("reply"), false)
	e := startEdge(t, "[{proxy: %q}]", rawOrigin(t, func(w *wire, _ int) {
		w.request()
		w.send(asWebSocket.Replace(upgradeReply))
		if _, err := w.in.Discard(len(question)); err == nil {
			w.send(string(reply))
			_, _ = w.rest()
		}
	}))
	inFlight := func() int { return int(e.router.shared.Pools.Report().Upstreams[0].Servers[0].Active) }
	next, clients := e.watchLog(), make([]*wire, count)
	for i := range clients {
		clients[i] = e.dial()
		clients[i].send(fmt.Sprintf("GET /%d HTTP/1.1\r\nHost: a\r\nUser-Agent: agent %[1]d\r\n%s\r\n", i, upgradeFields))
		clients[i].head()
	}
	stacks := make([]byte, 1<<20)
	must.Eventually(t, "the goroutines to leave", func() bool {
		running := string(stacks[:runtime.Stack(stacks, true)])
		return !strings.Contains(running, "/relay.") && !strings.Contains(running, "/http1.")
	})
	expect(t, "holders", len(e.router.shared.Budget.AppendHolders(nil)), count)
	expect(t, "in flight", inFlight(), count)

	for i, c := range clients {
		c.send(string(question))
		must.Get(io.ReadFull(c.in, make([]byte, len(reply))))
		c.Close()
		next(line{
			"target": fmt.Sprint("/", i), "user_agent": fmt.Sprint("agent ", i),
			"status": 101, "bytes_sent": len(reply), "bytes_received": len(question),
		})
	}
	expect(t, "holders at the end", len(e.router.shared.Budget.AppendHolders(nil)), 0)
	expect(t, "in flight at the end", inFlight(), 0)
}

// A ban aborts the client's connection, as this does.
func TestAbortingTheClientEndsAnUpgradeThatWaitsForItsServer(t *testing.T) {
	e := startEdge(t, "[{proxy: %q}]", rawOrigin(t, func(w *wire, _ int) {
		w.request()
		w.send(asWebSocket.Replace(upgradeReply))
		_ = w.Conn.(interface{ CloseWrite() error }).CloseWrite()
		<-t.Context().Done()
	}))
	c, frame := e.dial(), wsframe.Append(nil, ws.OpBinary, make([]byte, 60_000), true)
	c.send(asWebSocket.Replace(upgradeRequest))
	c.head()
	for err := error(nil); err == nil; {
		_ = c.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
		_, err = c.Write(frame)
	}
	for reading := range e.engine.Survey() {
		if reading.Accepted {
			_ = reading.Conn.Abort()
		}
	}
	e.awaitHolders("the relay's end", func(all []budget.Entry) bool { return len(all) == 0 })
}
