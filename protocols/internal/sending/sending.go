// Package sending holds the rules for writing a message that every version of HTTP shares: what a
// handler may do with its reply, which replies have a body, which fields may leave, and that a body
// keeps to its declared length. A protocol adds only its encoding, as a Wire.
package sending

import (
	"errors"
	"iter"
	"net/http"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// Faults in how a message is written, and the ends that its writer asked for.
var (
	ErrAborted     = errors.New("the exchange was aborted")
	ErrEnded       = errors.New("the response has ended")
	errOverrun     = errors.New("the body is longer than its declared length")
	errShort       = errors.New("the body is shorter than its declared length")
	errHeadWritten = errors.New("the final head has been written already")
	errStatus      = errors.New("the status is not from 100 to 999, or is a 101 without Takeover")
)

// Remaining is what is left of a body's declared length, or message.UnknownLength.
type Remaining int64

// Take counts a piece against the declared length, before any of it leaves.
func (r *Remaining) Take(piece []byte) error {
	if *r == message.UnknownLength {
		return nil
	}
	if Remaining(len(piece)) > *r {
		return errOverrun
	}
	*r -= Remaining(len(piece))
	return nil
}

// End fails if the body may not end yet.
func (r *Remaining) End() error {
	if *r > 0 {
		return errShort
	}
	return nil
}

// Fields yields those that may leave, each with its name as grammar knows it. It skips every field that
// could change how the message is framed or split.
func Fields(fields []message.Field) iter.Seq2[*message.Field, grammar.Name] {
	return func(yield func(*message.Field, grammar.Name) bool) {
		for i := range fields {
			if name, passes := Passes(&fields[i]); passes && !yield(&fields[i], name) {
				return
			}
		}
	}
}

// Passes reports whether Fields yields the field.
func Passes(field *message.Field) (name grammar.Name, passes bool) {
	name = grammar.Lookup(field.Name)
	return name, name.EndToEnd() && grammar.IsToken(field.Name) && grammar.IsValue(field.Value)
}

// NeedsDate reports whether the protocol adds a Date to a head, given whether Fields yielded one.
func NeedsDate(status int, dated bool) bool { return !dated && status >= http.StatusOK }

// AnswersExpectation reports whether a client that waits for a 100 needs none after this status.
func AnswersExpectation(status int) bool {
	return status == http.StatusContinue || status >= http.StatusOK
}

// A Framing is what a final head says of its body.
type Framing struct {
	// Length is the value of Content-Length, or message.UnknownLength if the head has no such field.
	Length int64
	// Bodiless means that no body follows, whatever the length says.
	Bodiless bool
	// Tunnel means that the bytes that follow belong to another protocol, and last as long as the stream.
	Tunnel bool
}

// frame follows RFC 9110, sections 6.4.1 and 8.6.
func frame(method string, head *message.Response) Framing {
	switch {
	case grammar.Switches(method, head.Status):
		return Framing{Length: message.UnknownLength, Tunnel: true}
	case head.Status == http.StatusNoContent:
		return Framing{Length: message.UnknownLength, Bodiless: true}
	case head.Status == http.StatusResetContent:
		return Framing{Length: 0, Bodiless: true}
	case head.Status == http.StatusNotModified && head.Length == 0:
		// Zero is more likely a length that was never set, and a cache might store it.
		return Framing{Length: message.UnknownLength, Bodiless: true}
	}
	return Framing{
		Length:   max(head.Length, message.UnknownLength),
		Bodiless: head.Status == http.StatusNotModified || method == http.MethodHead,
	}
}
