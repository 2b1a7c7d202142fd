// Rpc-server answers one typed RPC method on the engine, with a greeting.
//
//	go run ./examples/rpc-server -listen 127.0.0.1:9000
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/cutwater/cutwater/protocols/rpc"
	"github.com/cutwater/cutwater/userspace/engine"
)

// The client must agree on the method's number, and on the order and types of the fields.
type (
	person   struct{ Name string }
	greeting struct{ Text string }
)

const greet = rpc.Method[person, greeting](1)

func main() {
	address := flag.String("listen", "127.0.0.1:9000", "the `address` to listen on")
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

	server := &rpc.Server{}
	greet.Handle(server, func(_ context.Context, p person) (greeting, error) {
		if p.Name == "" {
			return greeting{}, &rpc.Error{Code: rpc.CodeInvalid, Message: "the name is empty"}
		}
		return greeting{Text: "Hello, " + p.Name}, nil
	})
	log.Fatal(server.Serve(listener))
}
