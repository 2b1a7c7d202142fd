// Package message holds the request and response types that every version of HTTP shares, on the
// server's side and the client's.
//
// Messages are reused. A request, a response and every byte slice that they hand out are valid until
// the handler returns or the reply is closed: copy what must live longer.
package message

import (
	"io"
	"net"
	"time"
)

// UnknownLength is the Length of a body that ends when its sender says so.
const UnknownLength = -1

// A Handler answers requests. The response ends when Serve returns; if nothing was written, it is
// an empty 200. Serve must not leave a goroutine using w or r.
type Handler interface {
	Serve(w ResponseWriter, r *Request)
}

// HandlerFunc makes a Handler of a function.
type HandlerFunc func(w ResponseWriter, r *Request)

// Serve calls f.
func (f HandlerFunc) Serve(w ResponseWriter, r *Request) { f(w, r) }

// A Response is the head of a response.
type Response struct {
	Status int
	// Reason is the phrase of an HTTP/1 status line; empty means the usual one.
	Reason []byte
	// Header holds end-to-end fields only. Framing and hop-by-hop fields belong to the protocol.
	Header Header
	// Length is the body's size or UnknownLength. For HEAD and 304 it is the size that GET would have.
	Length int64
	// Upgrade names the protocol that a 101 switches to.
	Upgrade []byte
}

// Reset empties the response and keeps its memory.
func (r *Response) Reset() {
	r.Header.Reset()
	r.Status, r.Reason, r.Length, r.Upgrade = 0, nil, 0, nil
}

// A ResponseWriter sends one response. One goroutine at a time may use it, while another reads the
// request's body.
type ResponseWriter interface {
	// WriteHead takes any number of 1xx heads, which leave at once, then one final head, which leaves
	// with the next Write or Flush or at the end. It keeps no reference to head.
	WriteHead(head *Response) error
	// Write sends a piece of the body without delay, after a 200 of unknown length if there was no
	// head. Where the response has no body the bytes are discarded. A body that overruns its length,
	// or ends short of it, aborts the exchange.
	Write(p []byte) (int, error)
	// Flush sends a head that is still held.
	Flush() error
	// WriteTrailer ends the body with these fields, or without them if its framing has no trailers.
	WriteTrailer(trailer *Header) error
	// Abort ends the exchange so that the client cannot take it for complete.
	Abort()
	// Takeover sends head, a 101 or a 2xx to CONNECT, and returns the byte stream, which starts with
	// whatever the client sent early. The stream is closed when the handler returns.
	Takeover(head *Response) (net.Conn, error)
}

// A Detacher is a ResponseWriter or a Reply whose byte stream can outlive it, as those of HTTP/1 can. An
// idle stream then needs neither a goroutine nor the messages' memory.
type Detacher interface {
	// Detach may be called once, after Takeover has succeeded. The stream is then the caller's to close,
	// and stays open when the handler returns or the reply is closed. Having closed it, the caller calls ended.
	Detach() (ended func())
}

// A Body is the content of a request or a response, as it arrives. A body that is cut short ends
// with an error other than io.EOF.
type Body interface {
	io.Reader
	// Next is Read without the copy: the piece is valid until the next call. It returns io.EOF with
	// the last piece if it knows that the piece is the last.
	Next() ([]byte, error)
	// Ready reports whether Next is sure to return without waiting.
	Ready() bool
	// Trailer returns the fields that followed the body. They are there after io.EOF; nil means none.
	Trailer() *Header
	// Interrupt makes a waiting Read or Next, and all later ones, fail, unless the body has ended.
	// Any goroutine may call it.
	Interrupt()
}

// A RoundTripper sends a request to a server and waits for the final head of the answer.
type RoundTripper interface {
	// RoundTrip goes on sending the request's body while the reply is read. Cancelling r aborts the
	// exchange. After an error r is no longer in use, and may be sent again if no body was consumed.
	RoundTrip(r *Request, options CallOptions) (Reply, error)
}

// CallOptions tune one round trip.
type CallOptions struct {
	// ResponseTimeout runs from the end of the request's body to the final head. Zero means none.
	ResponseTimeout time.Duration
	// Inform, if set, is given each 1xx head but 100 and 101. A ResponseWriter fits.
	Inform interface{ WriteHead(head *Response) error }
}

// A Reply is a server's answer. Its receiver must close it.
type Reply interface {
	Body
	// Head returns the final head, which the receiver may edit.
	Head() *Response
	// Takeover returns the byte stream after a 101 or a 2xx to CONNECT. It ends with the reply.
	Takeover() (net.Conn, error)
	// Close aborts what is unfinished, and returns once the request is no longer in use.
	Close() error
}
