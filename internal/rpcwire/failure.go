package rpcwire

import "encoding/binary"

// The codes of an Error frame. Zero must never be sent: some clients take it for success.
const (
	CodeTimeout uint32 = 1 + iota
	CodeClosed
	CodeInvalid
	CodeNoMethod
	CodeUndecodable
	CodeInternal
	CodeCanceled
	CodeExhausted
)

// failurePrefix holds the code and the message's length.
const failurePrefix = 8

// Failure returns the Error frame that answers call id. Code zero becomes CodeInternal.
func Failure(id, code uint32, message string) Frame {
	if code == 0 {
		code = CodeInternal
	}
	body := binary.LittleEndian.AppendUint32(make([]byte, 0, failurePrefix+len(message)), code)
	body = binary.LittleEndian.AppendUint32(body, uint32(len(message)))
	return Frame{ID: id, Type: Error, Body: append(body, message...)}
}

// ParseFailure reads the body of an Error frame.
func ParseFailure(body []byte) (code uint32, message string, ok bool) {
	if len(body) < failurePrefix || int64(binary.LittleEndian.Uint32(body[4:])) != int64(len(body)-failurePrefix) {
		return 0, "", false
	}
	return binary.LittleEndian.Uint32(body), string(body[failurePrefix:]), true
}
