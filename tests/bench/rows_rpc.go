package main

import (
	"context"
	"runtime"

	"github.com/prometheus/procfs"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var rpcRows = []row{
	{
		name: "rpc/call", work: "CPU of client and server for a 128-byte echo call, 64 callers on one connection, µs",
		rounds: 16, ratioAtMost: 0.5, library: true, prepare: prepareCalls(64),
	},
	{name: "rpc/call-serial", work: "the same with one caller, µs", rounds: 16, untargeted: true, library: true, prepare: prepareCalls(1)},
}

// echoCall sends the bytes to a server, and returns its answer.
type echoCall func(ctx context.Context, message []byte) ([]byte, error)

func prepareCalls(callers int) func(*lab) []contender {
	return func(l *lab) []contender {
		runtime.GC() // The clients run here, and an earlier row's heap would put off their collections.
		return []contender{
			{"Cutwater", callCost(l, "rpc", dialRPC, callers)},
			{"grpc-go", callCost(l, "grpc", dialGRPC, callers)},
		}
	}
}

// callCost starts one of servers and connects to it. Its slice is in µs, and counts this process too.
func callCost(l *lab, server string, dial func(*lab, string) echoCall, callers int) func(*lab) float64 {
	self, err := procfs.Self()
	must.Succeed(l, err)
	address := rig.FreeAddress()
	processes := append(startServer(l, server, address).Tree(), self)
	call := dial(l, address)
	messages := make([][]byte, callers)
	for i := range messages {
		messages[i] = []byte(smallBody)
	}
	slice := func(l *lab) float64 {
		ctx, cancel := context.WithTimeout(l.ctx, l.slice+rig.Patience)
		defer cancel()
		before := cpuTime(l, processes)
		calls := repeat(l, messages, l.slice, func(message []byte) error {
			answer, err := call(ctx, stamp(message))
			if err != nil {
				return err
			}
			return checkEcho(answer, message)
		})
		return (cpuTime(l, processes) - before).Seconds() * 1e6 / float64(calls)
	}
	slice(l) // It grows the stacks and fills the pools.
	return slice
}
