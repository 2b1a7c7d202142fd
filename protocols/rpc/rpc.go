// Package rpc makes and answers typed calls over any net.Conn, in the wire format of the Elio C++ library.
//
// Both sides share a Method, which ties a number to the types of its request and its response:
//
//	const Greet = rpc.Method[Person, Greeting](1)
//
//	Greet.Handle(server, func(ctx context.Context, p Person) (Greeting, error) { ... })
//	greeting, err := Greet.Call(ctx, client, Person{Name: "Ada"})
//
// Marshal says which types can travel.
package rpc

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/rpcwire"
)

// bodySize is the room that encoding starts with.
const bodySize = 4 << 10

// A Method is a method's number, with the types that both sides have agreed on for it.
type Method[Request, Response any] uint32

// Call sends the request and waits for its answer. The deadline of ctx, or 30 seconds if it has none,
// becomes the handler's, and cancelling ctx cancels the handler's context. Every error is an *Error.
func (m Method[Request, Response]) Call(ctx context.Context, client *Client, request Request) (Response, error) {
	var response, none Response
	if err := checkType(reflect.TypeFor[Response]()); err != nil {
		return none, unencodable(err)
	}
	body, err := encodeBody(&request)
	if err != nil {
		return none, unencodable(err)
	}
	defer body.Release()
	answer, err := client.call(ctx, uint32(m), body.B)
	if err != nil {
		return none, err
	}
	defer answer.Release()
	if err := Unmarshal(answer.B, &response); err != nil {
		return none, undecodable(err)
	}
	return response, nil
}

// Notify queues a one-way request, which gets no answer even if it fails. It waits only for room in the
// queue. Every error is an *Error.
func (m Method[Request, Response]) Notify(ctx context.Context, client *Client, request Request) error {
	body, err := encodeBody(&request)
	if err != nil {
		return unencodable(err)
	}
	defer body.Release()
	return client.notify(ctx, uint32(m), body.B)
}

// Handle makes the server answer this method with handle, which runs concurrently and owns its request.
// Its context ends at the call's deadline, on the client's cancel, and with the session. The client sees
// an *Error as it is, and a context's error as its code. Other errors and panics are logged, and the
// client learns only CodeInternal.
//
// Handle panics if the number has a handler already, or if either type cannot travel.
func (m Method[Request, Response]) Handle(server *Server, handle func(context.Context, Request) (Response, error)) {
	for _, t := range []reflect.Type{reflect.TypeFor[Request](), reflect.TypeFor[Response]()} {
		if err := checkType(t); err != nil {
			panic(fmt.Sprintf("rpc: method %d: %v", m, err))
		}
	}
	server.register(uint32(m), func(ctx context.Context, body []byte) (*buffer.Buffer, error) {
		var request Request
		if err := Unmarshal(body, &request); err != nil {
			return nil, undecodable(err)
		}
		response, err := handle(ctx, request)
		if err != nil {
			return nil, err
		}
		return encodeBody(&response)
	})
}

// encodeBody returns a buffer that the caller releases.
func encodeBody[T any](value *T) (*buffer.Buffer, error) {
	body := buffer.Get(bodySize)
	encoded, err := appendBody(body.B, reflect.ValueOf(value).Elem())
	if err != nil {
		body.Release()
		return nil, err
	}
	body.B = encoded
	return body, nil
}

// copyBody takes a body out of the reader's hands, into a buffer that the caller releases.
func copyBody(body []byte) *buffer.Buffer {
	own := buffer.Get(len(body))
	own.B = append(own.B, body...)
	return own
}

// Limits bound one connection. A field that is not positive takes its default.
type Limits struct {
	// MaxMessage is the largest payload in either direction: a body, and 4 bytes for a call's timeout.
	// Sending more fails that call with CodeExhausted, and receiving more ends the connection. The
	// default is 4 MiB, and the most is 16 MiB.
	MaxMessage int
	// MaxCalls bounds the calls in flight. Beyond it a client waits, and a server answers
	// CodeExhausted. The default is 256.
	MaxCalls int
	// FrameTimeout ends a connection whose peer sends no whole frame, or takes nothing, for this long.
	// Pings keep a live peer within it. The default is 30 seconds.
	FrameTimeout time.Duration
}

func (l Limits) withDefaults() Limits {
	return Limits{
		MaxMessage:   min(positiveOr(l.MaxMessage, 4<<20), rpcwire.MaxPayload),
		MaxCalls:     positiveOr(l.MaxCalls, 256),
		FrameTimeout: positiveOr(l.FrameTimeout, 30*time.Second),
	}
}

// pingInterval suits our own timeout, and Elio's of 30 seconds.
func (l Limits) pingInterval() time.Duration {
	return min(max(l.FrameTimeout/3, time.Millisecond), 10*time.Second)
}

func positiveOr[T int | time.Duration](value, standard T) T {
	if value > 0 {
		return value
	}
	return standard
}
