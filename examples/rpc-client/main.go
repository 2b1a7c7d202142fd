// Rpc-client makes one typed call to rpc-server on the engine, and prints the answer.
//
//	go run ./examples/rpc-client 127.0.0.1:9000 Ada
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/cutwater/cutwater/protocols/rpc"
	"github.com/cutwater/cutwater/userspace/engine"
)

// The server must agree on the method's number, and on the order and types of the fields.
type (
	person   struct{ Name string }
	greeting struct{ Text string }
)

const greet = rpc.Method[person, greeting](1)

func main() {
	flag.Parse()
	if err := call(cmp.Or(flag.Arg(0), "127.0.0.1:9000"), cmp.Or(flag.Arg(1), "world")); err != nil {
		log.Fatal(err)
	}
}

func call(address, name string) error {
	workers, err := engine.New(engine.Options{Workers: 1})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	conn, err := workers.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	client := rpc.NewClient(conn, rpc.Limits{})
	defer client.Close()

	answer, err := greet.Call(ctx, client, person{Name: name})
	if err != nil {
		return err
	}
	fmt.Println(answer.Text)
	return nil
}
