package web

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// expand returns the template's text, in x.scratch. What a placeholder yields is never expanded again.
func (x *exchange) expand(template config.Template) []byte {
	x.scratch = x.scratch[:0]
	for _, part := range template {
		x.scratch = x.appendPart(x.scratch, part)
	}
	return x.scratch
}

func (x *exchange) appendPart(text []byte, part config.Part) []byte {
	switch part.Placeholder {
	case config.Client:
		return x.client.address.AppendTo(text)
	case config.Scheme:
		return append(text, x.client.scheme()...)
	case config.Host:
		if bytes.IndexByte(x.host, ':') >= 0 {
			return append(appendVisible(append(text, '['), x.host), ']')
		}
		return appendVisible(text, x.host)
	case config.Port:
		if local := x.request.Peer.Local; local.IsValid() {
			return strconv.AppendUint(text, uint64(local.Port()), 10)
		}
		return text
	case config.Path:
		path, _ := splitTarget(x.receivedTarget)
		return appendVisible(text, path)
	case config.Query:
		_, query := splitTarget(x.receivedTarget)
		return appendVisible(text, bytes.TrimPrefix(query, []byte("?")))
	case config.URI:
		return appendVisible(text, x.receivedTarget)
	case config.RequestID:
		return x.appendRequestID(text)
	default:
		return append(text, part.Text...)
	}
}

// appendVisible appends the client's text with spaces and control bytes percent-encoded, so that
// it cannot end a field, whichever protocol let it in.
func appendVisible(text, untrusted []byte) []byte {
	for i, c := range untrusted {
		if c <= ' ' || c == 0x7f {
			text = hex.AppendEncode(append(text, '%'), untrusted[i:i+1])
		} else {
			text = append(text, c)
		}
	}
	return text
}

// appendRequestID appends 32 hexadecimal digits, the same throughout an exchange.
func (x *exchange) appendRequestID(text []byte) []byte {
	if x.requestID == [16]byte{} {
		binary.NativeEndian.PutUint64(x.requestID[:8], rand.Uint64())
		binary.NativeEndian.PutUint64(x.requestID[8:], rand.Uint64())
	}
	return hex.AppendEncode(text, x.requestID[:])
}
