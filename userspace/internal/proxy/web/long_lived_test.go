package web

import (
	"net/http"
	"testing"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// nextStall sends a request's head, and returns its stall timeout at the moment when arrived does.
func nextStall(e *edge, requests <-chan *message.Request, head string, arrived func(*wire)) time.Duration {
	c := e.dial()
	c.send(head)
	r := await(e.t, "the request", requests)
	arrived(c)
	r.NoteProgress()
	return time.Until(r.StallDeadline())
}

func TestGRPCAndEventStreamsMayBeSilentForLong(t *testing.T) {
	reached, done := make(chan bool, 1), make(chan bool)
	e := startEdge(t, `[{buffer: none, proxy: %q}]`, rawOrigin(t, func(w *wire, _ int) {
		if r := w.request(); r.Method == http.MethodGet {
			w.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Type: " + r.Header.Get("Accept") + "\r\n\r\n")
		} else {
			reached <- true
		}
		<-done
	}))
	defer close(done)
	requests := make(chan *message.Request, 1)
	e.listenWith("tcp", "127.0.0.1:0", message.HandlerFunc(func(w message.ResponseWriter, r *message.Request) {
		requests <- r
		e.Serve(w, r)
		<-done // the request is reused once this returns
	}))
	for contentType, long := range map[string]bool{"application/grpc+proto": true, "application/json": false} {
		upload := "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nContent-Type: " + contentType + "\r\n\r\n1\r\na\r\n"
		stall := nextStall(e, requests, upload, func(*wire) { await(t, "the upload", reached) })
		expect(t, "a long stall for an upload of "+contentType, stall > time.Minute, long)
		stall = nextStall(e, requests, "GET / HTTP/1.1\r\nHost: a\r\nAccept: "+contentType+"\r\n\r\n", func(c *wire) { c.head() })
		expect(t, "a long stall for a reply of "+contentType, stall > time.Minute, long)
	}
	stall := nextStall(e, requests, "GET / HTTP/1.1\r\nHost: a\r\nAccept: text/event-stream; charset=utf-8\r\n\r\n", func(c *wire) { c.head() })
	expect(t, "the stall of an event stream", stall.Round(10*time.Minute), time.Hour)
}
