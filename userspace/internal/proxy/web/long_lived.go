package web

import (
	"bytes"
	"net/http"

	"github.com/cutwater/cutwater/protocols/message"
)

// grpcType begins the types of gRPC and gRPC-Web, whatever their messages' format.
const grpcType = "application/grpc"

// isLongLived reports whether a reply is of a kind that is often silent for long.
func isLongLived(header *message.Header) bool {
	contentType := header.Get("Content-Type")
	return hasPrefix(contentType, "text/event-stream") || hasPrefix(contentType, grpcType)
}

// isGRPC reports whether a request is a call that may stream, and so be silent before any reply.
func isGRPC(r *message.Request) bool {
	return r.Method == http.MethodPost && r.Length == message.UnknownLength &&
		hasPrefix(r.Header.Get("Content-Type"), grpcType)
}

// hasPrefix ignores case.
func hasPrefix(value []byte, prefix string) bool {
	return len(value) >= len(prefix) && bytes.EqualFold(value[:len(prefix)], []byte(prefix))
}
