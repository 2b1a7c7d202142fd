package upstream

import (
	"errors"
	"net/http"

	"github.com/cutwater/cutwater/protocols/message"
)

// A heldBody has been received whole, and can be read again from its first byte.
type heldBody interface{ Rewind() }

func isHeld(body message.Body) bool {
	_, held := body.(heldBody)
	return held
}

// rewindHeld reports whether r's body is held, and has started again. Nothing may be reading it.
func rewindHeld(r *message.Request) bool {
	body, held := r.Body.(heldBody)
	if held {
		body.Rewind()
	}
	return held
}

// isIdempotent follows RFC 9110, section 9.2.2.
func isIdempotent(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	default:
		return false
	}
}

// isRepeatable reports whether r could be sent again after a server has had all of it.
func isRepeatable(r *message.Request) bool {
	return isIdempotent(r.Method) && (r.Body == nil || isHeld(r.Body))
}

// mayRepeat reports whether a request that failed on a pooled connection can do no harm if sent again.
func mayRepeat(r *message.Request, err error) bool {
	return errors.Is(err, message.ErrNotSent) || isIdempotent(r.Method) && errors.Is(err, message.ErrNoReply)
}
