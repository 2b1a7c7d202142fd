package main

import (
	"os"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// serveCommand is the first argument with which the benchmark runs itself as a server.
const serveCommand = "serve"

// servers are the contenders that are Go libraries. Each needs a process of its own, to be pinned and metered.
var servers = map[string]func(address, setting string) error{
	"gorilla loop":   func(address, _ string) error { return serveBroadcast(address, false) },
	"gorilla queues": func(address, _ string) error { return serveBroadcast(address, true) },
	"grpc":           serveGRPC,
	"floor":          serveFloor,
	"rpc":            serveRPC,
}

// startServer starts one of servers on the contenders' CPU.
func startServer(l *lab, name, address string) *rig.Process {
	return startServerWith(l, name, address, l.driver)
}

func startServerWith(l *lab, name, address, setting string) *rig.Process {
	self, err := os.Executable()
	must.Succeed(l, err)
	return l.pinned(rig.Loopback(l)).StartServer(address, self, serveCommand, name, address, setting)
}
