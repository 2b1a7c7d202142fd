package report

import "slices"

// The kinds of abuse that an honest client commits now and then.
const (
	AbuseSlowHeaders       = "slow_headers"
	AbuseFailedHandshakes  = "failed_handshakes"
	AbuseMalformedRequests = "malformed_requests"
	AbuseHTTP2Protocol     = "http2_protocol"
	AbuseWebSocketProtocol = "websocket_protocol"
	AbuseRPCProtocol       = "rpc_protocol"
)

// The floods of long-lived streams.
const (
	AbuseWebSocketMessages = "websocket_messages"
	AbuseRPCMessages       = "rpc_messages"
)

// AbuseFloods are the kinds that are counted only once a connection is far past honest use.
var AbuseFloods = []string{
	"http2_resets", "http2_pings", "http2_settings", "http2_empty_frames", "http2_continuations",
	AbuseRPCMessages,
}

// AbuseKinds are the keys of Stats.Abuse.
var AbuseKinds = slices.Concat([]string{
	AbuseSlowHeaders, AbuseFailedHandshakes, AbuseMalformedRequests, AbuseHTTP2Protocol, AbuseWebSocketProtocol, AbuseRPCProtocol,
	AbuseWebSocketMessages, // a page's script can pass a route's rate
}, AbuseFloods)
