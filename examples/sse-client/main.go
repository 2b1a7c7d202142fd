// Sse-client follows an event stream on the engine, and prints each event's id and data.
//
//	go run ./examples/sse-client -count 3 http://127.0.0.1:8080/
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/cutwater/cutwater/protocols/sse"
	"github.com/cutwater/cutwater/userspace/engine"
)

func main() {
	count := flag.Int("count", 3, "how many events to print; 0 means all")
	flag.Parse()

	workers, err := engine.New(engine.Options{Workers: 1})
	if err != nil {
		log.Fatal(err)
	}
	client := sse.Client{
		HTTP:         &http.Client{Transport: &http.Transport{DialContext: workers.DialContext}},
		Reconnecting: func(cause error, delay time.Duration) { log.Printf("%v; trying again in %v", cause, delay) },
	}
	for event, err := range client.Events(context.Background(), cmp.Or(flag.Arg(0), "http://127.0.0.1:8080/")) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %s\n", event.ID, event.Data)
		if *count--; *count == 0 {
			return
		}
	}
}
