package http2

import (
	"errors"
	"fmt"
	"net/http"
	"os"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/protocols/message"
)

// Faults in one message. A 400 marks it as malformed, which resets its stream.
var (
	errPathTooLong      = refusal(http.StatusRequestURITooLong, "the path, or another pseudo-header, is too long")
	errHeaderTooLarge   = refusal(http.StatusRequestHeaderFieldsTooLarge, "the header is larger than 64 KiB")
	errTooManyFields    = refusal(http.StatusRequestHeaderFieldsTooLarge, "the header has too many fields")
	errTrailersTooLarge = refusal(http.StatusRequestHeaderFieldsTooLarge, "the connection's requests have too many large headers and trailers")
	errExpectation      = refusal(http.StatusExpectationFailed, "only 100-continue can be expected")
	errBodyTooSlow      = refusal(http.StatusRequestTimeout, "the body has stalled")
	errField            = refusal(http.StatusBadRequest, "a field is malformed")
	errHopByHop         = refusal(http.StatusBadRequest, "a field belongs to an HTTP/1 connection")
	errPseudoHeader     = refusal(http.StatusBadRequest, "a pseudo-header is missing, repeated, misplaced or malformed")
	errTarget           = refusal(http.StatusBadRequest, "the request target is malformed")
	errHost             = refusal(http.StatusBadRequest, "the authority is missing, ambiguous or malformed")
	errLength           = refusal(http.StatusBadRequest, "the content-length field is repeated or malformed")
	errWrongLength      = refusal(http.StatusBadRequest, "the body does not have its declared length")
	errFrameOrder       = refusal(http.StatusBadRequest, "the frames of the message are out of order")
	errSelfDependent    = refusal(http.StatusBadRequest, "the stream depends on itself")
	errWindow           = refusal(http.StatusBadRequest, "the stream breaks the rules of flow control")
)

func refusal(status int, reason string) *message.Refusal {
	return &message.Refusal{Status: status, Reason: reason}
}

// Faults in how this package is used, and the ends that its user asked for.
var (
	errInterrupted = errors.New("reading the body was interrupted")
	errNoTakeover  = fmt.Errorf("taking over an HTTP/2 stream: %w", errors.ErrUnsupported)
	errStalled     = fmt.Errorf("the stream has stalled: %w", os.ErrDeadlineExceeded)
	errFinished    = errors.New("the connection has been shut down")
)

// The kinds of abuse.
const (
	abuseResets        = "http2_resets"
	abusePings         = "http2_pings"
	abuseSettings      = "http2_settings"
	abuseEmptyFrames   = "http2_empty_frames"
	abuseContinuations = "http2_continuations"
	abuseProtocol      = "http2_protocol"
	abuseSlowHeaders   = "slow_headers"
)

// A breach is a fault of the peer's that ends the connection.
type breach struct {
	code   http2.ErrCode
	kind   string
	reason string
}

func (b *breach) Error() string { return fmt.Sprintf("HTTP/2 %v: %s", b.code, b.reason) }

func violation(code http2.ErrCode, reason string) error { return &breach{code, abuseProtocol, reason} }

func excess(kind, reason string) error { return &breach{http2.ErrCodeEnhanceYourCalm, kind, reason} }

var (
	errPreface     = violation(http2.ErrCodeProtocol, "the connection does not start with the preface")
	errIdleStream  = violation(http2.ErrCodeProtocol, "a frame names a stream that was never opened")
	errPadding     = violation(http2.ErrCodeProtocol, "a frame is shorter than its padding")
	errShortFrame  = violation(http2.ErrCodeFrameSize, "a frame is too short for its flags")
	errCompression = violation(http2.ErrCodeCompression, "a header block cannot be decoded")
	errPush        = violation(http2.ErrCodeProtocol, "server push is not allowed")
	errOverflow    = violation(http2.ErrCodeFlowControl, "a window is exceeded or has grown too large")
	errGrossHeader = excess(abuseContinuations, "a header block is in too many pieces, or expands too far")
	errHugeHeader  = excess(abuseProtocol, "a header block is far too large") // no flood: a page can link to such a URL
	errSlowHeader  = excess(abuseSlowHeaders, "a header block or the preface took too long")
	errBacklog     = excess(abuseProtocol, "the peer does not read the answers to its frames")
)
