// Http-server answers HTTP/1.1 on the engine, with a greeting that names the request.
//
//	go run ./examples/http-server -listen 127.0.0.1:8080
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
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

	server := &http1.Server{Handler: message.HandlerFunc(greet)}
	log.Fatal(server.Serve(listener))
}

func greet(w message.ResponseWriter, r *message.Request) {
	body := fmt.Appendf(nil, "Hello, you asked to %s %s\n", r.Method, r.Target)
	head := message.Response{Status: http.StatusOK, Length: int64(len(body))}
	head.Header.Add("Content-Type", "text/plain; charset=utf-8")
	if w.WriteHead(&head) == nil {
		_, _ = w.Write(body) // It fails only if the client has gone.
	}
}
