// Sse-server streams numbered events on the engine. A client that reconnects goes on where it left off.
//
//	go run ./examples/sse-server -listen 127.0.0.1:8080
package main

import (
	"flag"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/protocols/sse"
	"github.com/cutwater/cutwater/userspace/engine"
)

const interval = 250 * time.Millisecond

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the `address` to listen on")
	flag.Parse()

	workers, err := engine.New(engine.Options{})
	if err != nil {
		log.Fatal(err)
	}
	listener, err := workers.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())

	server := &http1.Server{Handler: message.HandlerFunc(count)}
	log.Fatal(server.Serve(listener))
}

func count(w message.ResponseWriter, r *message.Request) {
	last, _ := strconv.Atoi(sse.LastID(r)) // With no id, it is zero.
	stream, err := sse.Start(w)
	for err == nil {
		last++
		err = stream.Send(sse.Event{ID: strconv.Itoa(last), Data: fmt.Sprint("tick ", last)})
		select {
		case <-time.After(interval):
		case <-r.Context().Done():
			return
		}
	}
}
