package proxy

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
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

var (
	allowedHost = netip.MustParseAddr("198.18.1.1")
	blockedHost = netip.MustParseAddr("198.18.1.2")
	listedHost  = netip.MustParseAddr("198.18.1.3")
	trustedHost = netip.MustParseAddr("198.18.1.4")
)

func alone(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func ban(address netip.Addr) []banset.Entry {
	return []banset.Entry{{Prefix: alone(address), Until: time.Now().Add(time.Hour)}}
}

// passLists gives each of the four hosts its role, and puts the further addresses on the feed.
func passLists(t *testing.T, further ...netip.Addr) *ipc.Lists {
	feed := []netip.Prefix{alone(listedHost), alone(allowedHost), alone(trustedHost)}
	for _, address := range further {
		feed = append(feed, alone(address))
	}
	table := must.Get(lists.Compile([]netip.Prefix{alone(allowedHost)}, []netip.Prefix{alone(blockedHost)}, feed, []netip.Prefix{alone(trustedHost)}))
	return passTable(t, table.Bytes())
}

func passTable(t *testing.T, table []byte) *ipc.Lists {
	path := filepath.Join(t.TempDir(), "lists")
	must.Succeed(t, os.WriteFile(path, table, 0o600))
	file := must.Get(os.Open(path))
	t.Cleanup(func() { file.Close() })
	return &ipc.Lists{Table: ipc.Pass(file), Roles: lists.Roles{Allowed: 1, Blocked: 2, Listed: 4, Trusted: 8, Exempt: 1 | 8}}
}

func listedGate(t *testing.T, limits ...config.SourceLimit) *gate {
	g := newGate(startQuotas(limits...).quotas)
	must.Succeed(t, g.applyLists(passLists(t)))
	return g
}

func admitted(t *testing.T, g *gate, from netip.Addr) *arrival {
	t.Helper()
	a := &arrival{from: from, port: 443}
	if !g.admit(a) || a.reset {
		t.Fatalf("%s was not admitted", from)
	}
	return a
}

func TestTheGateRefusesByListAndByBan(t *testing.T) {
	for name, test := range map[string]struct {
		from           netip.Addr
		banned, denied bool
	}{
		"a stranger":             {from: visitor},
		"a Unix socket's peer":   {},
		"banned":                 {from: visitor, banned: true, denied: true},
		"blocked":                {from: blockedHost, denied: true},
		"on a feed":              {from: listedHost, denied: true},
		"allowed, whatever else": {from: allowedHost, banned: true},
		"trusted, whatever else": {from: trustedHost, banned: true},
	} {
		t.Run(name, func(t *testing.T) {
			g, a := listedGate(t), &arrival{from: test.from}
			if test.banned {
				g.applyBans(ban(test.from))
			}
			refused := !g.admit(a)
			counted, open := g.counters.Denied.Load() == 1, g.openConnections() == 1
			if refused != test.denied || a.reset != test.denied || counted != test.denied || open == test.denied {
				t.Errorf("refused %v, reset %v, counted as denied %v, listed as open %v", refused, a.reset, counted, open)
			}
		})
	}
}

func TestASweepResetsOnlyTheConnectionsThatAChangeDenies(t *testing.T) {
	g := listedGate(t)
	fed, innocent := visitor.Next(), visitor.Next().Next()
	direct, onFeed, other := admitted(t, g, visitor), admitted(t, g, fed), admitted(t, g, innocent)
	stream, web := admitted(t, g, trustedHost), admitted(t, g, trustedHost)
	g.admitRelayed(stream, relayedClient{address: visitor, watched: true})
	g.admitRelayed(web, relayedClient{address: visitor})

	g.applyBans(ban(visitor))
	must.Succeed(t, g.applyLists(passLists(t, fed)))
	g.sweep()
	if !direct.reset || !onFeed.reset || !stream.reset {
		t.Errorf("reset: the banned %v, the newly listed %v, the banned behind a proxy %v", direct.reset, onFeed.reset, stream.reset)
	}
	if other.reset || web.reset {
		t.Errorf("reset: the innocent %v, the one whose requests the router refuses %v", other.reset, web.reset)
	}
	if g.leave(direct) || g.counters.Denied.Load() != 3 || g.openConnections() != 2 {
		t.Errorf("%d were counted as denied and %d as open", g.counters.Denied.Load(), g.openConnections())
	}
}

func TestALiftedBanAdmitsAgain(t *testing.T) {
	g := listedGate(t)
	g.applyBans(ban(visitor))
	g.applyBans([]banset.Entry{{Prefix: alone(visitor)}})
	admitted(t, g, visitor)
}

func TestADamagedTableLeavesTheLastListsInForce(t *testing.T) {
	g := listedGate(t)
	if g.applyLists(passTable(t, []byte("no table"))) == nil {
		t.Error("the table was taken")
	}
	if !g.Denied(blockedHost) || !g.Trusted(trustedHost) {
		t.Error("the lists were lost")
	}
}

func TestAQuotaCountsTheRelayedClientAndNotItsProxy(t *testing.T) {
	g := listedGate(t, config.SourceLimit{Name: "web", Connections: 1})
	first, second, third := admitted(t, g, trustedHost), admitted(t, g, trustedHost), admitted(t, g, trustedHost)
	if !g.admitRelayed(first, relayedClient{address: visitor}) || g.namedClient(first) != visitor {
		t.Error("the client's first connection was not taken as its own")
	}
	if g.admitRelayed(second, relayedClient{address: visitor}) || !second.reset {
		t.Error("the client got past its quota")
	}
	g.leave(first)
	if !g.admitRelayed(third, relayedClient{address: visitor}) {
		t.Error("a connection that has ended still counts")
	}
}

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
