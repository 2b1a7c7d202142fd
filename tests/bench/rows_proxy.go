package main

import "github.com/cutwater/cutwater/tests/internal/rig"

var proxyRows = []row{
	costRow("proxy/plain", "CPU for each proxied request, 256 connections", 0.72, compare(smallSite, keepAlive(256).serve)),
	costRow("proxy/tls", "the same over TLS 1.3", 0.62, compare(secured(smallSite), keepAlive(256).serve)),
	costRow("proxy/browser", "browsers' requests, 16 KiB replies, 100 routes, a limit and a log", 0.80, compare(applicationSite, keepAlive(256).serve)),
	costRow("proxy/16-connections", "small requests on 16 connections", 0.90, compare(smallSite, keepAlive(16).serve)),
	costRow("proxy/two-workers", "small requests on 256 connections, two workers", 0.80, compare(twoWorkerSite, keepAlive(256).serve)),
}

var bodyRows = []row{
	costRow("body/plain", "CPU for each 1 MiB reply, 16 connections", 1, compare(largeSite, keepAlive(16).serve)),
	costRow("body/tls", "the same over TLS 1.3", 1, compare(secured(largeSite), keepAlive(16).serve)),
	costRow("body/file", "CPU for each 16 KiB static file, 256 connections", 0.90,
		compare(staticSite, keepAlive(256).serve, cutwaterProxy, nginxProxy, cachingNginx)),
	costRow("body/large-file", "CPU for each 100 MiB static file, 2 connections", 1, compare(largeFileSite, keepAlive(2).serve, cutwaterProxy, nginxProxy)).over(12),
	costRow("body/large-file-tls", "the same over TLS 1.3", 0.85, compare(secured(largeFileSite), keepAlive(2).serve, cutwaterProxy, nginxProxy)).over(12),
}

// costRow has no target if the ratio is 0.
func costRow(name, work string, ratio float64, prepare func(*lab) []contender) row {
	return row{name: name, work: work + ", µs", rounds: 16, scales: true, ratioAtMost: ratio, untargeted: ratio == 0, prepare: prepare}
}

func applicationSite(l *lab) site {
	s := pageSite(l, randomText(16<<10))
	s.application = true
	return s
}

func twoWorkerSite(l *lab) site { return site{origin: smallOrigin(l), workers: 2} }
func largeSite(l *lab) site     { return pageSite(l, randomText(1<<20)) }
func staticSite(l *lab) site    { return fileSite(l, randomText(16<<10)) }
func largeFileSite(l *lab) site { return fileSite(l, randomText(100<<20)) }

// cachingNginx may serve a replaced file for another minute.
var cachingNginx = nginxVariant("with open_file_cache", "open_file_cache max=16;")

// keepAlive is closed-loop load on that many connections. Servers and
// connections stay up throughout, so that no slice pays for a handshake.
type keepAlive int

// serve measures the CPU for each request, in µs.
func (k keepAlive) serve(l *lab, p proxy, s site) func(*lab) float64 {
	server, clients := k.start(l, p, s)
	processes := server.Tree()
	return func(l *lab) float64 {
		return cpuForEach(l, processes, func() int64 { return drive(l, clients, l.slice) })
	}
}

func (k keepAlive) start(l *lab, p proxy, s site) (*rig.Process, []client) {
	address := rig.FreeAddress()
	server := p.start(l, address, s)
	clients := connect(l, address, s, int(k))
	drive(l, clients, 2*l.slice) // It fills the upstream pool.
	return server, clients
}
