package proxy

import (
	"runtime"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestIdleConnectionsKeepNoGoroutineAndStillLeaveTheGate(t *testing.T) {
	p := startProcess(t)
	address := p.bind()
	p.serve(saying, address, "hello")
	before := runtime.NumGoroutine()
	clients := make([]*client, 200)
	for i := range clients {
		clients[i] = p.connect(address)
		if i%2 == 0 {
			clients[i].expect("hello")
		}
	}
	must.Eventually(t, "all idle, with no goroutine", func() bool {
		return p.gate.openConnections() == uint64(len(clients)) && runtime.NumGoroutine() < before+10
	})
	for _, c := range clients {
		c.expect("hello")
		c.Close()
	}
	must.Eventually(t, "all have left", func() bool { return p.gate.openConnections() == 0 })
}

func TestAConnectionWithNoGoroutineStillTimesOut(t *testing.T) {
	p := startProcess(t)
	address := p.bind()
	p.serve("listeners: [{address: %q, timeouts: {header: 300ms, idle: 300ms}, routes: [{respond: {body: hello}}]}]", address)
	silent, used := p.connect(address), p.connect(address)
	used.expect("hello")
	silent.expectEnd()
	used.expectEnd()
}
