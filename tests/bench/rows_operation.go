package main

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

const (
	// scrapePeriod is that of Prometheus's sample configuration.
	scrapePeriod = 15 * time.Second
	statsBans    = 100_000
)

var operationRows = []row{
	{name: "appliance/idle-cpu", work: "CPU of an idle appliance that is scraped, % of a core", rounds: 3, root: true, atMost: 0.5, prepare: idleCPU},
	{name: "appliance/idle-memory", work: "its memory, both processes with shared pages counted once, MiB", rounds: 1, root: true, atMost: 64, prepare: idleMemory},
	{name: "appliance/stats", work: "the slowest of 20 `stats`, with 100,000 bans and the engine saturated, ms", rounds: 5, root: true, atMost: 100, prepare: statsDelay},
}

// node is an appliance with an interface, a TLS listener and metrics, in a namespace with its origin.
type node struct {
	*rig.Appliance
	host             rig.Host
	site             site
	address, metrics string
}

func startNode(l *lab) node {
	server, _ := cable(l, netip.MustParseAddr("198.18.0.1"))
	n := node{host: rig.Inside(l, server), address: rig.FreeAddress(), metrics: rig.FreeAddress()}
	n.site = site{origin: smallOriginOn(n.host), certificate: new(rig.NewCertificate(l))}
	n.Appliance = l.pinned(n.host).Cutwater(`
interfaces: [{name: lab0, mode: native}]
engine: {driver: %s}
metrics: "%s"
listeners: [{address: "%s", tls: %s, routes: [{proxy: "http://%s"}]}]
`, l.driver, n.metrics, n.address, n.site.certificate.YAML(), n.site.origin)
	record(l, n.Daemon)
	connectFrom(l, n.host, n.address, n.site, 1)[0].Close()
	return n
}

func (n node) scrape(l *lab) {
	reply, err := n.host.Get(n.metrics, "/metrics")
	if err != nil || reply.Status != http.StatusOK || !strings.Contains(reply.Body, "cutwater_supervisor_up 1") {
		l.Fatalf("the scrape got %d, %v: %.200s", reply.Status, err, reply.Body)
	}
}

func idleCPU(l *lab) []contender {
	n := startNode(l)
	processes := n.Daemon.Tree()
	return []contender{{"Cutwater", func(l *lab) float64 {
		start, before := time.Now(), cpuTime(l, processes)
		n.scrape(l)
		time.Sleep(scrapePeriod)
		return 100 * float64(cpuTime(l, processes)-before) / float64(time.Since(start))
	}}}
}

func idleMemory(l *lab) []contender {
	n := startNode(l)
	return []contender{{"Cutwater", func(l *lab) float64 {
		for range 40 { // so that both heaps have the size that they keep
			n.scrape(l)
		}
		time.Sleep(scrapePeriod)
		processes := n.Daemon.Tree()
		l.Logf("their resident sets add up to %.1f MiB", resident(l, processes)/(1<<20))
		return proportional(l, processes) / (1 << 20)
	}}}
}

func statsDelay(l *lab) []contender {
	n := startNode(l)
	var list strings.Builder
	for i, address := 0, netip.MustParseAddr("240.0.0.0"); i < statsBans; i++ {
		address = address.Next().Next()
		fmt.Fprintln(&list, address)
	}
	n.Do("ban", "--file", rig.WriteFile(l, rig.TempDir(l), "bans", list.String()), "--for", "1h")
	if made := len(n.Bans()); made != statsBans {
		l.Fatalf("%d bans are in force", made)
	}
	conns, processes := connectFrom(l, n.host, n.address, n.site, 256), n.Daemon.Tree()

	return []contender{{"Cutwater", func(l *lab) float64 {
		const length = 4 * time.Second
		var load sync.WaitGroup
		defer load.Wait()
		start, before := time.Now(), cpuTime(l, processes)
		load.Go(func() { drive(l, conns, length) })
		var slowest time.Duration
		for range 20 {
			time.Sleep(50 * time.Millisecond)
			asked := time.Now()
			if n.Stats().HTTP == nil {
				l.Fatalf("the engine did not answer")
			}
			slowest = max(slowest, time.Since(asked))
		}
		l.Logf("the appliance used %.0f%% of its CPU", 100*float64(cpuTime(l, processes)-before)/float64(time.Since(start)))
		return slowest.Seconds() * 1000
	}}}
}
