package main

import (
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var banRows = []row{
	{name: "ban/delay", work: "from the offending request to the first XDP drop, ms", rounds: 20, root: true, atMost: 10, prepare: banDelay},
}

// cable joins a server's namespace to a client's, by a NIC named lab0 on both.
func cable(l *lab, serverAddress netip.Addr) (server, client *netlab.Host) {
	server, client = newHost(l), newHost(l)
	must.Succeed(l, netlab.Connect(
		netlab.End{Host: server, NIC: "lab0", Addresses: []netip.Prefix{netip.PrefixFrom(serverAddress, 16)}},
		netlab.End{Host: client, NIC: "lab0"},
	))
	return server, client
}

// banDelay gives each slice a new source, whose second request earns a ban.
func banDelay(l *lab) []contender {
	source := netip.MustParseAddr("198.18.0.1")
	address := netip.AddrPortFrom(source, 80).String()
	server, visitors := cable(l, source)
	appliance := l.pinned(rig.Inside(l, server)).Cutwater(`
interfaces: [{name: lab0, mode: native}]
engine: {driver: %s}
listeners:
  - address: ":80"
    routes:
      - limit: {name: once, requests: 1/m, ban: 10m, ban_after: 1}
        respond: {status: 200}
`, l.driver)
	record(l, appliance.Daemon)

	return []contender{{"Cutwater", func(slice *lab) float64 {
		source = source.Next()
		must.Succeed(slice, visitors.AddAddresses("lab0", netip.PrefixFrom(source, 16)))
		client := rig.Inside(slice, visitors).From(source)
		conn := client.Connect(address, nil)
		if reply, err := conn.Get("/"); err != nil || reply.Status != http.StatusOK {
			slice.Fatalf("the first request got %d, %v", reply.Status, err)
		}

		offence := time.Now()
		must.Succeed(slice, conn.Send(rig.Request("/")))
		delay := firstSilence(slice, client, address).Sub(offence)
		if why := appliance.Why(source.String()); why.Reason != "ban" || appliance.Stats().Drops["ban"] == 0 {
			slice.Fatalf("the silence was no ban: %+v", why)
		}
		return delay.Seconds() * 1000
	}}}
}

// firstSilence knocks every 100 µs or so, and returns when the first unanswered SYN was sent.
func firstSilence(l *lab, client rig.Host, address string) time.Time {
	for start := time.Now(); time.Since(start) < time.Second; {
		sent := time.Now()
		if rig.IsTimeout(client.Knock(address, 500*time.Millisecond)) {
			return sent
		}
		// time.Sleep would take a millisecond. An interruption only brings the next knock forward.
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 100_000}, nil)
	}
	l.Fatalf("still answered a second after the offence")
	return time.Time{}
}
