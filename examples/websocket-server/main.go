// Websocket-server echoes WebSocket messages on the engine.
//
//	go run ./examples/websocket-server -listen 127.0.0.1:8080
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/protocols/websocket"
	"github.com/cutwater/cutwater/userspace/engine"
)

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

	server := &http1.Server{Handler: message.HandlerFunc(echo)}
	log.Fatal(server.Serve(listener))
}

func echo(w message.ResponseWriter, r *message.Request) {
	conn, err := websocket.Accept(w, r, websocket.Options{})
	if err != nil {
		return // Accept has answered.
	}
	defer conn.Close(websocket.NormalClosure, "")
	for {
		kind, data, err := conn.Read()
		if err != nil || conn.Write(kind, data) != nil {
			return
		}
	}
}
