package message

import "errors"

// A failed round trip wraps one of these when it knows that much.
var (
	// ErrNotSent says that the server has not acted on the request, so another may be tried.
	ErrNotSent = errors.New("the request was not sent")
	// ErrTurnedAway is ErrNotSent for a request whose body has been read from. Only a caller that can
	// give the whole body again may send it again.
	ErrTurnedAway = errors.New("the request was turned away")
	// ErrNoReply says that the connection ended before the first byte of an answer. The server may
	// have acted on the request.
	ErrNoReply = errors.New("the connection ended without a reply")
	// ErrCanceled says that the server has called this one request off, before or after its head.
	ErrCanceled = errors.New("the server cancelled the request")
)

// ErrClientGone is why a request is cancelled when its client leaves.
var ErrClientGone = errors.New("the client has gone")

// A Refusal is a fault in a request, with the status that answers it. A request's body fails with
// one when it is malformed, too large or too slow, and a round trip passes that on.
type Refusal struct {
	Status int
	// Reason is fixed text: it never quotes the client.
	Reason string
	// InBody says that the head was good, and reached a handler.
	InBody bool
}

func (r *Refusal) Error() string { return r.Reason }
