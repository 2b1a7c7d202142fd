package proxy

import (
	"net/netip"

	"github.com/cutwater/cutwater/userspace/engine"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// connectionMemory is about what a connection takes before it holds a byte, with TLS.
const connectionMemory = 16 << 10

// A census is the process as its budget sees it.
type census struct{ *process }

func (c census) Pause() (resume func()) { return c.engine.Pause() }
func (c census) CloseIdle()             { c.routing.Pools.CloseIdle() }

func (c census) SocketMemory() (bytes int) {
	for reading := range c.engine.Survey() {
		bytes += reading.SocketMemory
	}
	return bytes
}

// AppendConnections asks the engine, and not the gate: a connection that its handler has closed keeps
// its descriptor and its last bytes for as long as the peer puts off reading them.
func (c census) AppendConnections(entries []budget.Entry) []budget.Entry {
	for reading := range c.engine.Survey() {
		switch conn := reading.Conn; {
		case reading.Leaving:
			entries = append(entries, budget.Entry{Holding: budget.Holding{Descriptors: 1}, Leaving: true})
		case reading.Accepted:
			holding := budget.Holding{Memory: connectionMemory + conn.Held(), Descriptors: 1}
			entries = append(entries, budget.Entry{
				Holding: holding, Client: c.clientOf(conn), Connection: true, Lingering: reading.Closed, Shed: conn.Cut,
			})
		}
	}
	return entries
}

// clientOf returns no address for a trusted proxy, unless it has named a client by a PROXY header.
func (c census) clientOf(conn *engine.Conn) netip.Addr {
	if peer := conn.RemoteAddrPort().Addr(); c.gate.isClient(peer) {
		return peer
	}
	if named := c.gate.namedClient(conn); c.gate.isClient(named) {
		return named
	}
	return netip.Addr{}
}

func (p *process) fitBudget(snapshot *ipc.Snapshot) {
	memory, listening := int(snapshot.Config.Engine.Memory), 0
	if memory == 0 {
		memory = budget.DefaultMemory()
	}
	for _, sockets := range snapshot.Sockets {
		listening += len(sockets)
	}
	p.router.FitTo(memory)
	p.keeper.Configure(memory, listening)
}
