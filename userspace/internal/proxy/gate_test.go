package proxy

import (
	"context"
	"net/netip"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
)

// An arrival is a connection that can only be reset.
type arrival struct {
	clientConn
	from  netip.Addr
	port  uint16
	reset bool
}

func (a *arrival) RemoteAddrPort() netip.AddrPort { return netip.AddrPortFrom(a.from, 1) }
func (a *arrival) LocalAddrPort() netip.AddrPort  { return netip.AddrPortFrom(netip.Addr{}, a.port) }
func (*arrival) Context() context.Context         { return context.Background() }
func (a *arrival) Abort() error                   { a.reset = true; return nil }

func TestTheGateHoldsAClientThatGaveWayToItsShare(t *testing.T) {
	g := newGate(startQuotas(config.SourceLimit{Name: "web", Ports: webPort, Connections: 1}).quotas)
	arrive := func(what string, from netip.Addr, port uint16, want bool) *arrival {
		t.Helper()
		a := &arrival{from: from, port: port}
		if admitted := g.admit(a); admitted != want || a.reset == want {
			t.Errorf("%s: admitted %v, reset %v", what, admitted, a.reset)
		}
		return a
	}
	arrive("one that stays", visitor, 443, true)
	second, third := arrive("a second", visitor, 80, true), arrive("a third", visitor, 80, true)
	kept := budget.Entry{Client: visitor, Connection: true}
	census := []budget.Entry{kept, kept, {Client: visitor, Connection: true, Leaving: true, Shed: func() { g.leave(third) }}}
	g.budget.GiveWay(census, []*budget.Entry{&census[2]})

	arrive("beyond the share", visitor, 80, false)
	proxied := arrive("another client", visitor.Next(), 80, true)
	if g.admitRelayed(proxied, relayedClient{address: visitor}) || !proxied.reset {
		t.Error("a PROXY header got the client past its share")
	}

	g.leave(second)
	arrive("over a quota, which must not use up the share", visitor, 443, false)
	proxied = arrive("another client", visitor.Next(), 80, true)
	if !g.admitRelayed(proxied, relayedClient{address: visitor}) {
		t.Error("the client is not served within its share")
	}
	arrive("with the share in use", visitor, 80, false)
	g.leave(proxied)
	arrive("after the relayed one has ended", visitor, 80, true)
}
