package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var hubRows = []row{{
	name: "hub/publish", work: "CPU for a 128-byte publish to reach every WebSocket subscriber, ms",
	rounds: 15, ratioAtMost: 1, prepare: prepareHub,
}}

const (
	publishToken      = "a-token-for-the-benchmark"
	publishesPerSlice = 10
)

func prepareHub(l *lab) []contender {
	address := rig.FreeAddress()
	token := rig.WriteFile(l, rig.TempDir(l), "token", publishToken)
	hub := runCutwater(l, fmt.Sprintf(`{address: "%s", routes: [{hub: {publish_token_file: "%s"}}]}`, address, token))
	contenders := []contender{{"Cutwater", publishCost(l, hub, address)}}
	if l.noPeers {
		return contenders
	}
	for _, name := range []string{"gorilla loop", "gorilla queues"} {
		address := rig.FreeAddress()
		contenders = append(contenders, contender{name, publishCost(l, startServer(l, name, address), address)})
	}
	return contenders
}

// publishCost subscribes to a server, and returns its slice, in ms.
func publishCost(l *lab, server *rig.Process, address string) func(*lab) float64 {
	deliveries := make(chan delivery, l.subscribers)
	for index := range l.subscribers {
		conn := dialWebSocket(l, address)
		// It reads between slices too, and so answers pings.
		go func() {
			var err error
			for buffer := make([]byte, socketBuffer); err == nil; {
				var message []byte
				message, err = readText(conn, buffer)
				select {
				case deliveries <- delivery{index, string(message), err}:
				case <-l.ctx.Done():
					return
				}
			}
		}()
	}
	processes := server.Tree()
	slice := func(l *lab) float64 {
		publisher := rig.Loopback(l).Connect(address, nil)
		before := cpuTime(l, processes)
		for range publishesPerSlice {
			message := string(stamp([]byte(smallBody)))
			publish(l, publisher, message)
			awaitDeliveries(l, deliveries, message)
		}
		return (cpuTime(l, processes) - before).Seconds() * 1e3 / publishesPerSlice
	}
	slice(l) // It grows the stacks and fills the pools.
	return slice
}

// delivery is what one subscriber has read.
type delivery struct {
	subscriber int
	message    string
	err        error
}

func publish(l *lab, publisher *rig.Conn, message string) {
	reply, err := publisher.Exchange(fmt.Sprintf(
		"POST /channel HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s",
		rig.ServerName, publishToken, len(message), message))
	must.Succeed(l, err)
	if reply.Status < http.StatusOK || reply.Status >= http.StatusMultipleChoices {
		l.Fatalf("a publish got %d %q", reply.Status, reply.Body)
	}
}

// awaitDeliveries returns once each subscriber has had the message, once.
func awaitDeliveries(l *lab, deliveries <-chan delivery, message string) {
	reached := make([]bool, l.subscribers)
	timeout := time.After(rig.Patience)
	for count := range reached {
		select {
		case d := <-deliveries:
			must.Succeed(l, d.err)
			if d.message != message || reached[d.subscriber] {
				l.Fatalf("subscriber %d got %q, want %q once", d.subscriber, d.message, message)
			}
			reached[d.subscriber] = true
		case <-timeout:
			l.Fatalf("a message reached %d of %d subscribers", count, len(reached))
		}
	}
}
