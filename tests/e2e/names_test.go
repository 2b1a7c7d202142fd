package e2e_test

import (
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// serveNames answers every question for an IPv4 address with the same one, or fails while down is set.
func serveNames(socket net.PacketConn, answer netip.Addr, down *atomic.Bool) {
	for packet := make([]byte, 1500); ; {
		n, from, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		var m dnsmessage.Message
		if m.Unpack(packet[:n]) != nil || len(m.Questions) != 1 {
			continue
		}
		m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
		if q := m.Questions[0]; down.Load() {
			m.RCode = dnsmessage.RCodeServerFailure
		} else if q.Type == dnsmessage.TypeA {
			header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
			m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: answer.As4()}}}
		}
		reply, _ := m.Pack()
		_, _ = socket.WriteTo(reply, from)
	}
}

func TestANewEngineKeepsServingANamedServerWhileDNSIsDown(t *testing.T) {
	t.Parallel()
	const named = `
engine: {busy_poll: %s}
listeners: [{address: %q, routes: [{path: /other, proxy: "http://other.test:%d"}, {proxy: "http://app.test:%[3]d"}]}]
`
	host, address := rig.NewSite(t).Router, rig.FreeAddress()
	var down atomic.Bool
	origin := netip.MustParseAddrPort(host.Serve(hello))
	go serveNames(host.ListenUDP("127.0.0.1:53"), origin.Addr(), &down)
	// The file is mounted only for the daemon, and ends with it.
	resolvConf := rig.WriteFile(t, rig.TempDir(t), "resolv.conf", "nameserver 127.0.0.1\n")
	resolving := host.Under("unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/resolv.conf && exec "$@"`, resolvConf)
	appliance := resolving.Cutwater(named, "10us", address, origin.Port())
	wantBody(t, host, address, "hello")

	down.Store(true)
	if reply, err := host.Get(address, "/other"); err != nil || reply.Status != http.StatusBadGateway {
		t.Fatalf("a name that was never resolved got %+v, %v", reply, err)
	}
	for _, change := range []string{"upgrade", "reload", "upgrade"} {
		if change == "reload" {
			appliance.Configure(named, "20us", address, origin.Port())
		}
		before := appliance.Status().Engine.PID
		appliance.Do(change)
		awaitOneEngine(t, appliance)
		if appliance.Status().Engine.PID == before {
			t.Fatalf("%s left the engine in place", change)
		}
		wantBody(t, host, address, "hello")
	}
}
