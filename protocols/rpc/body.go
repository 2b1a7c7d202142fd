package rpc

import (
	"reflect"

	"github.com/cutwater/cutwater/internal/buffer"
)

// bodySize is the room that encoding starts with.
const bodySize = 4 << 10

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
