package main

import (
	"io"
	"net/http"
	"sync"

	"github.com/gorilla/websocket"
)

// broadcast is the hub's peer: one channel on gorilla/websocket and net/http. Each message is
// framed once. It sends no pings and sets no deadlines, which would only add to its cost.
type broadcast struct {
	// queued gives each subscriber a queue and a goroutine. Without it, the publisher
	// writes to each in turn, which is cheaper but lets a slow one delay the rest.
	queued bool

	mutex       sync.Mutex
	subscribers map[*websocket.Conn]chan *websocket.PreparedMessage
}

func serveBroadcast(address string, queued bool) error {
	b := &broadcast{queued: queued, subscribers: map[*websocket.Conn]chan *websocket.PreparedMessage{}}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /channel", b.subscribe)
	routes.HandleFunc("POST /channel", b.publish)
	return http.ListenAndServe(address, routes)
}

func (b *broadcast) subscribe(w http.ResponseWriter, r *http.Request) {
	var queue chan *websocket.PreparedMessage
	if b.queued {
		queue = make(chan *websocket.PreparedMessage, 16)
		defer close(queue)
	}
	b.mutex.Lock() // No publish may come between the 101 and the subscription.
	conn, err := upgrader.Upgrade(w, r, nil)
	if err == nil {
		b.subscribers[conn] = queue
	}
	b.mutex.Unlock()
	if err != nil {
		return
	}
	defer conn.Close()

	if b.queued {
		go func() {
			for message := range queue {
				deliver(conn, message)
			}
		}()
	}
	for err == nil {
		_, _, err = conn.NextReader()
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	delete(b.subscribers, conn)
}

func (b *broadcast) publish(w http.ResponseWriter, r *http.Request) {
	var message *websocket.PreparedMessage
	body, err := io.ReadAll(r.Body)
	if err == nil {
		message, err = websocket.NewPreparedMessage(websocket.TextMessage, body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for conn, queue := range b.subscribers {
		if !b.queued {
			deliver(conn, message)
			continue
		}
		select {
		case queue <- message:
		default:
			conn.Close()
		}
	}
}

func deliver(conn *websocket.Conn, message *websocket.PreparedMessage) {
	if conn.WritePreparedMessage(message) != nil {
		conn.Close()
	}
}
