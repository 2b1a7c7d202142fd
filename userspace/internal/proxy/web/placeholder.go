package web

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/tlsinfo"
	"github.com/cutwater/cutwater/userspace/internal/shared/httpvalue"
)

// appendValue appends a part's text, with nothing escaped.
func (x *exchange) appendValue(text []byte, part config.Part) []byte {
	peer := x.request.Peer
	switch part.Placeholder {
	case config.Literal:
		return append(text, part.Text...)
	case config.Client:
		return x.client.address.AppendTo(text)
	case config.ClientPort:
		return appendPort(text, x.client.endpoint(peer).Port())
	case config.LocalAddress:
		return peer.Local.Addr().AppendTo(text)
	case config.Port:
		return appendPort(text, peer.Local.Port())
	case config.Scheme:
		return append(text, x.client.scheme()...)
	case config.Host:
		if bytes.IndexByte(x.host, ':') >= 0 {
			return append(append(append(text, '['), x.host...), ']')
		}
		return append(text, x.host...)
	case config.Method:
		return append(text, x.receivedMethod...)
	case config.Protocol:
		return append(text, x.request.Version.String()...)
	case config.RequestID:
		return x.appendRequestID(text)
	case config.User:
		return append(text, x.user...)
	case config.UnixTime:
		return strconv.AppendFloat(text, float64(time.Now().UnixMilli())/1e3, 'f', 3, 64)
	case config.Header, config.Cookie, config.AuthField:
		return x.appendNamed(text, &part)
	case config.Group:
		return append(text, x.group(&part)...)
	case config.Path, config.Query, config.QuerySuffix, config.URI, config.Parameter, config.CurrentPath, config.CurrentQuery, config.CurrentQuerySuffix:
		return x.appendOfTarget(text, &part)
	default:
		return tlsinfo.Append(text, part.Placeholder, peer.TLS)
	}
}

// appendPort takes zero for a port that is not known.
func appendPort(text []byte, port uint16) []byte {
	if port == 0 {
		return text
	}
	return strconv.AppendUint(text, uint64(port), 10)
}

func (x *exchange) appendOfTarget(text []byte, part *config.Part) []byte {
	path, query := splitTarget(x.receivedTarget)
	if part.Placeholder == config.CurrentQuery || part.Placeholder == config.CurrentQuerySuffix {
		_, query = splitTarget(x.currentTarget)
	}
	bare := bytes.TrimPrefix(query, []byte("?"))
	switch part.Placeholder {
	case config.URI:
		return append(text, x.receivedTarget...)
	case config.Path:
		return append(text, path...)
	case config.CurrentPath:
		return append(text, x.path...)
	case config.Query, config.CurrentQuery:
		return append(text, bare...)
	case config.Parameter:
		for name, value := range httpvalue.Parameters(bare) {
			if httpvalue.Spells(name, part.Text) {
				return httpvalue.AppendUnescaped(text, value)
			}
		}
	default:
		if len(bare) > 0 {
			return append(text, query...)
		}
	}
	return text
}

func (x *exchange) appendNamed(text []byte, part *config.Part) []byte {
	switch {
	case part.Placeholder == config.Cookie:
		for name, value := range httpvalue.Cookies(x.fields()) {
			if string(name) == part.Text {
				return append(text, value...)
			}
		}
	case part.Placeholder == config.AuthField:
		if x.grant != nil {
			return appendJoined(text, x.grant.answers.Fields, part.Text)
		}
	case strings.EqualFold(part.Text, "Host"):
		return append(text, x.receivedHost...)
	default:
		return appendJoined(text, x.fields(), part.Text)
	}
	return text
}

// appendJoined appends the values of all fields of one name, as one.
func appendJoined(text []byte, fields []message.Field, name string) []byte {
	separator, start := ", ", len(text)
	if strings.EqualFold(name, "Cookie") {
		separator = "; "
	}
	for i := range fields {
		if !fields[i].Is(name) {
			continue
		}
		if len(text) > start {
			text = append(text, separator...)
		}
		text = append(text, fields[i].Value...)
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
