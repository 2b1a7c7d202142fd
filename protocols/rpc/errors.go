package rpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/cutwater/cutwater/internal/rpcwire"
)

// A Code says why a call failed. An application may use numbers of its own, but not zero.
type Code uint32

// The protocol's codes.
const (
	CodeTimeout     = Code(rpcwire.CodeTimeout)
	CodeClosed      = Code(rpcwire.CodeClosed)
	CodeInvalid     = Code(rpcwire.CodeInvalid)
	CodeNoMethod    = Code(rpcwire.CodeNoMethod)
	CodeUndecodable = Code(rpcwire.CodeUndecodable)
	CodeInternal    = Code(rpcwire.CodeInternal)
	CodeCanceled    = Code(rpcwire.CodeCanceled)
	CodeExhausted   = Code(rpcwire.CodeExhausted)
)

// An Error is a failed call, whether the peer reported it or this side noticed.
type Error struct {
	Code    Code
	Message string
	cause   error // never sent, so a handler may pass on the error of a call that it made
}

func (e *Error) Error() string {
	if e.cause != nil {
		return fmt.Sprintf("rpc error %d: %s: %v", e.Code, e.Message, e.cause)
	}
	return fmt.Sprintf("rpc error %d: %s", e.Code, e.Message)
}

// Unwrap returns what went wrong on this side, if anything did.
func (e *Error) Unwrap() error { return e.cause }

// Is matches the context package's errors to their codes, since either side may notice a deadline first.
func (e *Error) Is(target error) bool {
	return e.Code == CodeTimeout && target == context.DeadlineExceeded || e.Code == CodeCanceled && target == context.Canceled
}

func (e *Error) frame(id uint32) rpcwire.Frame { return rpcwire.Failure(id, uint32(e.Code), e.Message) }

// interrupted takes a context's error.
func interrupted(err error) *Error {
	if errors.Is(err, context.DeadlineExceeded) {
		return &Error{Code: CodeTimeout, Message: "timed out"}
	}
	return &Error{Code: CodeCanceled, Message: "canceled"}
}

func closed(cause error) *Error {
	return &Error{Code: CodeClosed, Message: "the connection has ended", cause: cause}
}

func unencodable(cause error) *Error {
	return &Error{Code: CodeInvalid, Message: "the call cannot be encoded", cause: cause}
}

func undecodable(cause error) *Error { return &Error{Code: CodeUndecodable, Message: cause.Error()} }

func oversized(size, limit int) *Error {
	return &Error{Code: CodeExhausted, Message: fmt.Sprintf("a payload of %d bytes is over the limit of %d", size, limit)}
}
