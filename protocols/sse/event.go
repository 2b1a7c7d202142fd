// Package sse is a server and a client for server-sent events, as the HTML standard defines them.
//
// A handler calls [Start] and sends on the [Stream], over HTTP/1.1 or HTTP/2. [LastID] says where a
// client that has reconnected left off. To send one event on many streams, [Prepare] it.
//
//	stream, err := sse.Start(w)
//	err = stream.Send(sse.Event{ID: "7", Data: "hello"})
//
// A [Client] runs on package net/http, and reconnects and resumes by itself:
//
//	for event, err := range new(sse.Client).Events(ctx, url) { ... }
package sse

import (
	"errors"
	"strings"
	"unicode/utf8"
)

const contentType = "text/event-stream"

// ErrInvalidEvent says that an event cannot be written so that a client reads the same one.
var ErrInvalidEvent = errors.New("sse: an event must be UTF-8, with no CR, LF or NUL in its id or type")

// An Event is one message of a stream.
type Event struct {
	// ID is what a client that reconnects says it saw last. An empty one is not sent, so the last
	// stays in force. A received event has the one that is in force.
	ID string
	// ResetID sends ID even if it is empty, which makes the client forget the last one.
	ResetID bool
	// Type is the name that a page listens for. Empty means "message".
	Type string
	// Data may have many lines. Each of CR, LF and CRLF arrives as LF.
	Data string
}

// Validate returns ErrInvalidEvent if the event cannot be sent. Send and Prepare check for themselves;
// this is for an event that is accepted now and sent later.
func (e Event) Validate() error {
	if !isField(e.ID) || !isField(e.Type) || !utf8.ValidString(e.Data) {
		return ErrInvalidEvent
	}
	return nil
}

func isField(value string) bool {
	return !strings.ContainsAny(value, "\r\n\x00") && utf8.ValidString(value)
}

// Prepared is an event that was encoded once, for any number of streams.
type Prepared struct{ bytes []byte }

// Prepare encodes an event.
func Prepare(e Event) (Prepared, error) {
	if err := e.Validate(); err != nil {
		return Prepared{}, err
	}
	return Prepared{e.appendTo(make([]byte, 0, e.usualSize()))}, nil
}

// usualSize is enough if the data has one line.
func (e Event) usualSize() int {
	return len(e.ID) + len(e.Type) + len(e.Data) + len("id: \nevent: \ndata: \n\n")
}

func (e Event) appendTo(b []byte) []byte {
	if e.ID != "" || e.ResetID {
		b = appendLines(b, "id: ", e.ID)
	}
	if e.Type != "" {
		b = appendLines(b, "event: ", e.Type)
	}
	return append(appendLines(b, "data: ", e.Data), '\n')
}

// appendLines puts the prefix before each line of text, so that none can pass for another field.
func appendLines(b []byte, prefix, text string) []byte {
	for {
		b = append(b, prefix...)
		end := strings.IndexAny(text, "\r\n")
		if end < 0 {
			return append(append(b, text...), '\n')
		}
		b = append(append(b, text[:end]...), '\n')
		if strings.HasPrefix(text[end:], "\r\n") {
			end++
		}
		text = text[end+1:]
	}
}
