package main

import (
	"bufio"
	"bytes"
	"fmt"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// client repeats one request on one connection.
type client struct {
	*rig.Conn
	request []byte
	body    string // of every reply
}

// exchange is far cheaper than net/http, which would leave the contender mostly idle.
func (c client) exchange() error {
	if _, err := c.Write(c.request); err != nil {
		return err
	}
	return checkReply(c.Reader, c.body)
}

// checkReply reads a 200 with that body. Whatever followed the body would spoil the next reply.
func checkReply(reader *bufio.Reader, body string) error {
	line, err := reader.ReadSlice('\n')
	if err == nil && !bytes.HasPrefix(line, []byte("HTTP/1.1 200 ")) {
		return fmt.Errorf("the reply begins %q", line)
	}
	for err == nil && string(line) != "\r\n" {
		line, err = reader.ReadSlice('\n')
	}
	for err == nil && body != "" {
		var got []byte
		if got, err = reader.Peek(min(len(body), reader.Size())); string(got) != body[:len(got)] {
			return fmt.Errorf("%d bytes before its end, the body is %.200q", len(body), got)
		}
		_, _ = reader.Discard(len(got)) // They are buffered.
		body = body[len(got):]
	}
	return err
}
