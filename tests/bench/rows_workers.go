package main

import (
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var workerRows = []row{
	{name: "workers/imbalance", work: "long connections of the busiest of 4 workers, % over the mean", rounds: 9, root: true, untargeted: true, prepare: workerImbalance},
}

// Each client makes its connections one after another, and keeps some of them.
const (
	mixClients     = 8
	mixConnections = 500 // for each client
	mixLongOneIn   = 10
	mixKept        = 25 // a further long connection replaces one of these
)

func workerImbalance(l *lab) []contender {
	address := netip.MustParseAddrPort("198.18.0.1:80")
	steeredBy := func(steering, interfaces string) func(*lab) float64 {
		return func(l *lab) float64 {
			server, visitors := cable(l, address.Addr())
			must.Succeed(l, visitors.AddAddresses("lab0", netip.PrefixFrom(address.Addr().Next(), 16)))
			appliance := l.pinned(rig.Inside(l, server)).Cutwater(`
interfaces: [%s]
engine: {driver: %s, workers: 4}
listeners: [{address: ":80", routes: [{respond: {status: 200}}]}]
`, interfaces, l.driver)
			if status := appliance.Status(); status.Engine.Steering != steering {
				l.Fatalf("steering is not by %s: %+v", steering, status)
			}
			return imbalance(l, appliance, mixConnectionsTo(l, rig.Inside(l, visitors), address.String()))
		}
	}
	return []contender{
		{"Cutwater", steeredBy("load", "{name: lab0, mode: native}")},
		{"Cutwater by hash", steeredBy("hash", "")},
	}
}

// mixConnectionsTo makes one request on each connection, and returns how many it leaves open.
func mixConnectionsTo(l *lab, from rig.Host, address string) (open int) {
	kept := make([][]*rig.Conn, mixClients)
	l.Cleanup(func() {
		for _, conn := range slices.Concat(kept...) {
			conn.Close()
		}
	})
	var clients sync.WaitGroup
	for client := range kept {
		clients.Go(func() {
			for range mixConnections {
				conn, err := from.Open(address, nil)
				if err != nil {
					l.Errorf("%v", err)
					return
				}
				if reply, err := conn.Get("/"); err != nil || reply.Status != http.StatusOK {
					l.Errorf("a request got %d, %v", reply.Status, err)
					conn.Close()
					return
				}
				kept[client] = keepOrClose(kept[client], conn)
			}
		})
	}
	clients.Wait()
	return len(slices.Concat(kept...))
}

func keepOrClose(kept []*rig.Conn, conn *rig.Conn) []*rig.Conn {
	if rand.N(mixLongOneIn) == 0 {
		if len(kept) < mixKept {
			return append(kept, conn)
		}
		replaced := rand.N(mixKept)
		kept[replaced], conn = conn, kept[replaced]
	}
	conn.Close()
	return kept
}

// imbalance waits until the workers hold only the connections that were left open.
func imbalance(l *lab, appliance *rig.Appliance, open int) float64 {
	var loads []int
	must.Eventually(l, "the short connections to end", func() bool {
		loads = appliance.Stats().Connections.ByWorker
		total := 0
		for _, load := range loads {
			total += load
		}
		return total == open
	})
	return 100 * (float64(slices.Max(loads)*len(loads))/float64(open) - 1)
}
