package web

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/wsframe"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
)

// awaitHolders returns the router's holders, once they are as wanted.
func (e *edge) awaitHolders(what string, wanted func([]budget.Entry) bool) []budget.Entry {
	for start := time.Now(); time.Since(start) < must.Patience; time.Sleep(time.Millisecond) {
		for range e.engine.Survey() {
			continue // it brings each connection's Held up to date
		}
		if entries := e.router.shared.Budget.AppendHolders(nil); wanted(entries) {
			return entries
		}
	}
	e.t.Fatalf("gave up waiting for %s", what)
	return nil
}

func TestARelayToAFrozenServerIsItsClientsHoldingAndCanBeShed(t *testing.T) {
	frame := wsframe.Append(nil, ws.OpBinary, make([]byte, 60_000), true)
	for _, kind := range []string{"tunnel", "websocket"} {
		t.Run(kind, func(t *testing.T) {
			server := rawOrigin(t, func(w *wire, _ int) {
				if kind == "websocket" {
					w.request()
					w.send(asWebSocket.Replace(upgradeReply))
				}
				<-t.Context().Done()
			})
			target := strings.TrimPrefix(server, "http://")
			e := startEdge(t, "[{connect: {allow: [%q]}}, {proxy: %q}]", target, server)
			c := e.dial()
			if kind == "tunnel" {
				c.send(connectHead(target))
			} else {
				c.send(asWebSocket.Replace(upgradeRequest))
			}
			c.tunnelHead()
			idle := e.awaitHolders("the server's descriptor", func(all []budget.Entry) bool { return all[0].Descriptors == 1 })[0]
			expect(t, "the client", idle.Client, netip.MustParseAddr("127.0.0.1"))
			expect(t, "idle, it holds little and awaits nobody", idle.Memory < 2*requestMemory && idle.Awaits == "", true)

			// The relay is stuck once the client can send no more.
			for err := error(nil); err == nil; {
				_ = c.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
				_, err = c.Write(frame)
			}
			e.awaitHolders("the server's unsent bytes", func(all []budget.Entry) bool { return all[0].Memory > 128<<10 })[0].Shed()
			e.awaitHolders("the relay's end", func(all []budget.Entry) bool { return len(all) == 0 })
		})
	}
}
