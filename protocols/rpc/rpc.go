// Package rpc makes and answers typed calls over any net.Conn, in the wire format of the Elio C++ library.
//
// Both sides share a [Method], which ties a number to the types of its request and its response:
//
//	const Greet = rpc.Method[Person, Greeting](1)
//
//	Greet.Handle(server, func(ctx context.Context, p Person) (Greeting, error) { ... })
//	greeting, err := Greet.Call(ctx, client, Person{Name: "Ada"})
//
// A [Server] answers on any number of connections, and a [Client] calls on one. Calls run concurrently,
// and their deadlines and cancellation reach the handler's context. A failed call returns an [*Error].
// [Marshal] says which types can travel.
//
// There is no streaming, retry, reconnection or authentication. For TLS, pass a TLS connection or listener.
package rpc

import (
	"context"
	"fmt"
	"reflect"

	"github.com/cutwater/cutwater/internal/buffer"
)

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
