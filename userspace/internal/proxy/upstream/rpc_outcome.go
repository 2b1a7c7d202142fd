package upstream

import (
	"net/http"

	"github.com/cutwater/cutwater/internal/rpcwire"
)

// statusCancelled is logged for a call that its client gave up.
const statusCancelled = 499

// The ways in which a call ends without its server's answer. Their text names no server.
var (
	rpcUnreachable = RPCFailure(http.StatusBadGateway, rpcwire.CodeClosed, "No server could be reached")
	rpcLost        = RPCFailure(http.StatusBadGateway, rpcwire.CodeClosed, "The connection to the server was lost")
	rpcTooLarge    = RPCFailure(http.StatusBadGateway, rpcwire.CodeExhausted, "The answer is too large")
	rpcDrained     = RPCFailure(http.StatusServiceUnavailable, rpcwire.CodeClosed, "Every server is drained")
	rpcBusy        = RPCFailure(http.StatusServiceUnavailable, rpcwire.CodeExhausted, "The server is too far behind")
	rpcAtLimit     = RPCFailure(http.StatusServiceUnavailable, rpcwire.CodeExhausted, "Every server is busy")
	rpcTimedOut    = RPCFailure(http.StatusGatewayTimeout, rpcwire.CodeTimeout, "The call timed out")
	rpcCancelled   = RPCFailure(statusCancelled, rpcwire.CodeCanceled, "The call was cancelled")
)

// An RPCOutcome is how a call ended.
type RPCOutcome struct {
	// Answer has no meaningful id, and is empty for a one-way call that was sent.
	Answer rpcwire.Frame
	// Status says the same in HTTP's terms: 200, 500 for the server's own error, or why there was neither.
	Status int
}

// RPCFailure returns the outcome that an Error frame of our own reports.
func RPCFailure(status int, code uint32, message string) RPCOutcome {
	return RPCOutcome{Answer: rpcwire.Failure(0, code, message), Status: status}
}
