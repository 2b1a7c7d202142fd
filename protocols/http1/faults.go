package http1

import (
	"errors"
	"net/http"

	"github.com/cutwater/cutwater/protocols/message"
)

// Faults in what a peer sent. The status applies when the peer is a client.
var (
	errLineTooLong     = refusal(http.StatusRequestURITooLong, "the first line is too long")
	errHeaderTooLarge  = refusal(http.StatusRequestHeaderFieldsTooLarge, "the header is larger than 64 KiB")
	errTooManyFields   = refusal(http.StatusRequestHeaderFieldsTooLarge, "the header has too many fields")
	errLineEnding      = refusal(http.StatusBadRequest, "a line does not end with CR LF")
	errFirstLine       = refusal(http.StatusBadRequest, "the first line is not HTTP")
	errVersion         = refusal(http.StatusHTTPVersionNotSupported, "the version is not HTTP/1.0 or HTTP/1.1")
	errTarget          = refusal(http.StatusBadRequest, "the request target is malformed")
	errHost            = refusal(http.StatusBadRequest, "the Host field is missing, repeated or malformed")
	errField           = refusal(http.StatusBadRequest, "a field is malformed")
	errConnection      = refusal(http.StatusBadRequest, "the Connection field is too long")
	errLength          = refusal(http.StatusBadRequest, "the Content-Length field is repeated or malformed")
	errFraming         = refusal(http.StatusBadRequest, "the end of the body is ambiguous")
	errCoding          = refusal(http.StatusNotImplemented, "only the chunked transfer coding is supported")
	errExpectation     = refusal(http.StatusExpectationFailed, "only 100-continue can be expected")
	errChunk           = bodyRefusal(http.StatusBadRequest, "a chunk is malformed")
	errChunkExtensions = bodyRefusal(http.StatusBadRequest, "the chunk extensions are too long")
	errHeadCut         = refusal(http.StatusBadRequest, "the head is cut short")
	errBodyCut         = bodyRefusal(http.StatusBadRequest, "the body is cut short")
	errHeadTooSlow     = refusal(http.StatusRequestTimeout, "the head took too long")
	errBodyTooSlow     = bodyRefusal(http.StatusRequestTimeout, "the body has stalled")
)

func refusal(status int, reason string) *message.Refusal {
	return &message.Refusal{Status: status, Reason: reason}
}

func bodyRefusal(status int, reason string) *message.Refusal {
	return &message.Refusal{Status: status, Reason: reason, InBody: true}
}

// Faults in how this package is used, and the ends that its user asked for.
var (
	errInterrupted = errors.New("reading the body was interrupted")
	errBodyUnread  = errors.New("the new protocol starts after the request's body, which has not been read")
	errNoSwitch    = errors.New("only a 101 to an upgrade or a 2xx to CONNECT can be taken over")
)

// ErrTLS is the refusal of a client that opens a TLS handshake where a request is due.
var ErrTLS = refusal(http.StatusBadRequest, "this port expects plain HTTP, not TLS")

const tlsHandshakeRecord = 0x16
