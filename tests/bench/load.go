package main

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var smallBody = strings.Repeat("x", 128)

// smallOrigin starts an nginx that answers everything with smallBody.
func smallOrigin(l *lab) (address string) { return smallOriginOn(rig.Loopback(l)) }

func smallOriginOn(host rig.Host) (address string) {
	address = rig.FreeAddress()
	host.NginxWith(address, originSettings(address, fmt.Sprintf(`return 200 "%s";`, smallBody)))
	return address
}

// originSettings are those of an nginx with a worker for each of the load's CPUs.
func originSettings(address, directives string) string {
	return fmt.Sprintf("worker_processes %d;", runtime.GOMAXPROCS(0)) + rig.NginxHTTP(fmt.Sprintf(
		"server { listen %s backlog=4096 reuseport; keepalive_requests 1000000000; %s }", address, directives))
}

// connect opens connections that end with the lab, and makes one request on each.
func connect(l *lab, address string, s site, count int) []client {
	return connectFrom(l, rig.Loopback(l), address, s, count)
}

func connectFrom(l *lab, host rig.Host, address string, s site, count int) (clients []client) {
	settings := s.client()
	for i := range count {
		c := s.newClient(host.Connect(address, settings), i)
		must.Succeed(l, c.SetDeadline(time.Now().Add(rig.Patience)))
		must.Succeed(l, c.exchange())
		clients = append(clients, c)
	}
	return clients
}

// drive keeps one request in flight on every connection for that long, and
// returns the number of replies. Any reply but the expected one fails the lab.
func drive(l *lab, clients []client, length time.Duration) int64 {
	allow(l, clients, length)
	return repeat(l, clients, length, client.exchange)
}

// allow sets the deadlines for a slice.
func allow(l *lab, clients []client, length time.Duration) {
	for _, c := range clients {
		must.Succeed(l, c.SetDeadline(time.Now().Add(length+rig.Patience)))
	}
}

// repeat has all the clients do a step again and again for that long, and
// returns the number of steps. An error fails the lab.
func repeat[Client any](l *lab, clients []Client, length time.Duration, step func(Client) error) int64 {
	var steps atomic.Int64
	var failure atomic.Pointer[error]
	var running sync.WaitGroup
	end := time.Now().Add(length)
	for _, client := range clients {
		running.Go(func() {
			var err error
			for ; err == nil && time.Now().Before(end); steps.Add(1) {
				err = step(client)
			}
			if err != nil {
				failure.Store(&err)
			}
		})
	}
	running.Wait()
	if err := failure.Load(); err != nil {
		l.Fatalf("under load: %v", *err)
	}
	return steps.Load()
}

// stamps tells each message from all others, so that one that is repeated or goes astray shows.
var stamps atomic.Uint64

// stamp rewrites the start of a copy of smallBody, which stays ASCII.
func stamp(message []byte) []byte {
	strconv.AppendUint(message[:0], stamps.Add(1), 10)
	return message
}
