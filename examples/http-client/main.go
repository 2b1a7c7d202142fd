// Http-client makes one HTTP/1.1 request on the engine, and prints the status and the body.
//
//	go run ./examples/http-client http://127.0.0.1:8080/hello
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/engine"
)

const timeout = 10 * time.Second

func main() {
	flag.Parse()
	target, err := url.Parse(cmp.Or(flag.Arg(0), "http://127.0.0.1:8080/hello"))
	if err != nil || target.Scheme != "http" || target.Hostname() == "" {
		log.Fatal("usage: http-client [http://HOST:PORT/PATH]")
	}
	if err := get(target); err != nil {
		log.Fatal(err)
	}
}

func get(target *url.URL) error {
	workers, err := engine.New(engine.Options{Workers: 1})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := workers.DialContext(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "80")))
	if err != nil {
		return err
	}
	client := http1.NewClientConn(conn)
	defer client.Close()

	request := &message.Request{Method: http.MethodGet, Host: []byte(target.Host), Target: []byte(target.RequestURI())}
	request.SetStallTimeout(timeout)
	reply, err := client.RoundTrip(request, message.CallOptions{ResponseTimeout: timeout})
	if err != nil {
		return err
	}
	defer reply.Close()
	fmt.Println(reply.Head().Status, http.StatusText(reply.Head().Status))
	_, err = io.Copy(os.Stdout, reply)
	return err
}
