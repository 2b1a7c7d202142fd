package websocket

import (
	"crypto/sha1" //nolint:gosec // the handshake prescribes it, and it protects nothing
	"encoding/base64"
	"net/http"

	"github.com/cutwater/cutwater/protocols/message"
)

const (
	protocolName = "websocket"
	version      = "13"
	keySize      = 16
	keySuffix    = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

	fieldVersion     = "Sec-WebSocket-Version"
	fieldKey         = "Sec-WebSocket-Key"
	fieldAccept      = "Sec-WebSocket-Accept"
	fieldSubprotocol = "Sec-WebSocket-Protocol"
	fieldExtensions  = "Sec-WebSocket-Extensions"
)

func acceptValue(key []byte) string {
	sum := sha1.Sum([]byte(string(key) + keySuffix)) //nolint:gosec // see the import
	return base64.StdEncoding.EncodeToString(sum[:])
}

func addFields(header *message.Header, fields http.Header) {
	for name, values := range fields {
		for _, value := range values {
			header.Add(name, value)
		}
	}
}
