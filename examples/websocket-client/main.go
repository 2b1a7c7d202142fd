// Websocket-client sends messages on the engine, and prints the answer to each.
//
//	go run ./examples/websocket-client ws://127.0.0.1:8080/ hello world
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/cutwater/cutwater/protocols/websocket"
	"github.com/cutwater/cutwater/userspace/engine"
)

func main() {
	flag.Parse()
	messages := []string{"hello"}
	if flag.NArg() > 1 {
		messages = flag.Args()[1:]
	}
	if err := talk(cmp.Or(flag.Arg(0), "ws://127.0.0.1:8080/"), messages); err != nil {
		log.Fatal(err)
	}
}

func talk(url string, messages []string) error {
	workers, err := engine.New(engine.Options{Workers: 1})
	if err != nil {
		return err
	}
	conn, err := websocket.Dial(context.Background(), url, websocket.Options{Dial: workers.DialContext})
	if err != nil {
		return err
	}
	defer conn.Abort()
	for _, text := range messages {
		if err := conn.Write(websocket.Text, []byte(text)); err != nil {
			return err
		}
		_, answer, err := conn.Read()
		if err != nil {
			return err
		}
		fmt.Printf("%s\n", answer)
	}
	return conn.Close(websocket.NormalClosure, "")
}
