package router

import (
	"net/http"
	"strconv"
)

// reply sends a reply of our own, with whatever fields x.head was given.
func (x *exchange) reply(status int, body []byte) {
	head := &x.head
	defer head.Reset()
	head.Status, head.Length = status, int64(len(body))
	if len(body) > 0 {
		head.Header.Add("Content-Type", "text/plain; charset=utf-8")
	}
	x.sendBytes(head, body)
}

// fail sends an error of our own, as one line. The reason is optional, and never quotes the client.
func (x *exchange) fail(status int, reason string) {
	line := strconv.AppendInt(x.scratch[:0], int64(status), 10)
	line = append(append(line, ' '), http.StatusText(status)...)
	if reason != "" {
		line = append(append(line, ": "...), reason...)
	}
	x.scratch = append(line, '\n')
	x.reply(status, x.head.Header.Keep(x.scratch))
}

// notFound is the action of a group, for the requests that none of its children matches.
type notFound struct{}

func (notFound) serve(x *exchange) { x.fail(http.StatusNotFound, "") }
