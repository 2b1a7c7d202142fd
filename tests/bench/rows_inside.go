package main

import "github.com/cutwater/cutwater/tests/internal/rig"

// insideRows say where the CPU of proxy/plain goes.
var insideRows = []row{
	costRow("inside/floor", "`proxy/plain` beside a loop that only copies the bytes, in batches", 1.3, compare(oneWorkerSite, keepAlive(256).serve, cutwaterProxy, floor)),
	costRow("inside/drivers", "`proxy/plain` on io_uring, beside the epoll driver", 0, compare(smallSite, keepAlive(256).serve, onDriver("io_uring"), onDriver("epoll"))),
	{name: "inside/kernel", work: "the share of its CPU that is spent in the kernel, %", rounds: 5, untargeted: true, prepare: compare(smallSite, kernelShare, cutwaterProxy)},
}

func oneWorkerSite(l *lab) site { return site{origin: smallOrigin(l), workers: 1} }

var floor = proxy{name: "the floor", start: func(l *lab, address string, s site) *rig.Process {
	return startServerWith(l, "floor", address, s.origin)
}}

func onDriver(driver string) proxy {
	return proxy{name: driver, start: func(l *lab, address string, s site) *rig.Process {
		return startCutwaterWith("driver: "+driver, l, address, s)
	}}
}

// kernelShare has long slices, because the kernel samples only at its clock's ticks.
func kernelShare(l *lab, p proxy, s site) func(*lab) float64 {
	server, clients := keepAlive(256).start(l, p, s)
	processes := server.Tree()
	return func(l *lab) float64 {
		userBefore, kernelBefore := ticks(l, processes)
		drive(l, clients, 10*l.slice)
		user, kernel := ticks(l, processes)
		return 100 * (kernel - kernelBefore) / (kernel - kernelBefore + user - userBefore)
	}
}
