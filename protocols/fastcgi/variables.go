package fastcgi

import (
	"bytes"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"github.com/cutwater/cutwater/protocols/message"
)

// addRequest adds what RFC 3875, section 4.1, derives from a request, and what PHP programs expect besides.
func (w *paramsWriter) addRequest(r *message.Request) {
	path, query, _ := bytes.Cut(r.Target, []byte("?"))
	add(w, "GATEWAY_INTERFACE", "CGI/1.1")
	add(w, "SERVER_SOFTWARE", "cutwater")
	add(w, "SERVER_PROTOCOL", r.Version.String())
	add(w, "SERVER_NAME", hostName(r.Host))
	add(w, "REQUEST_METHOD", r.Method)
	add(w, "REQUEST_URI", r.Target)
	add(w, "QUERY_STRING", query)
	add(w, "SCRIPT_NAME", "")
	if !hasParam(w.given, "PATH_INFO") {
		put(w, "PATH_INFO", unescape(path))
	}
	if len(r.Host) > 0 {
		add(w, "HTTP_HOST", r.Host)
	}
	w.addContent(r)
	w.addPeer(r.Peer)
}

func hostName(authority []byte) []byte {
	if colon := bytes.LastIndexByte(authority, ':'); colon > bytes.LastIndexByte(authority, ']') {
		return authority[:colon]
	}
	return authority
}

// unescape leaves a path with a bad escape as it is.
func unescape(path []byte) []byte {
	if bytes.IndexByte(path, '%') < 0 {
		return path
	}
	decoded, err := url.PathUnescape(string(path))
	if err != nil {
		return path
	}
	return []byte(decoded)
}

// addContent sends empty variables for a request with no body, since programs read them unasked.
func (w *paramsWriter) addContent(r *message.Request) {
	add(w, "CONTENT_TYPE", r.Header.Get("Content-Type"))
	if r.Body == nil && r.Method != http.MethodPost && r.Method != http.MethodPut && r.Method != http.MethodPatch {
		add(w, "CONTENT_LENGTH", "")
		return
	}
	var room [20]byte
	length := strconv.AppendInt(room[:0], bodyLength(r), 10)
	add(w, "CONTENT_LENGTH", length)
	add(w, "HTTP_CONTENT_LENGTH", length)
}

func bodyLength(r *message.Request) int64 {
	if r.Body == nil {
		return 0
	}
	return r.Length
}

func (w *paramsWriter) addPeer(peer *message.Peer) {
	if peer != nil && peer.TLS != nil {
		add(w, "REQUEST_SCHEME", "https")
		add(w, "HTTPS", "on")
	} else {
		add(w, "REQUEST_SCHEME", "http")
	}
	if peer != nil {
		w.addEndpoint("REMOTE_ADDR", "REMOTE_PORT", peer.Remote)
		w.addEndpoint("SERVER_ADDR", "SERVER_PORT", peer.Local)
	}
}

func (w *paramsWriter) addEndpoint(addressName, portName string, endpoint netip.AddrPort) {
	if endpoint.IsValid() {
		var room [len("ffff:") * 8]byte
		add(w, addressName, endpoint.Addr().WithZone("").AppendTo(room[:0]))
		add(w, portName, strconv.AppendUint(room[:0], uint64(endpoint.Port()), 10))
	}
}

// addFields adds one variable for each name, with all of its values (RFC 3875, section 4.1.18).
func (w *paramsWriter) addFields(fields []message.Field) {
	var room [64]byte
	for i, field := range fields {
		name, safe := appendVariableName(room[:0], field.Name)
		same := func(other message.Field) bool { return sameName(field.Name, other.Name) }
		switch {
		case !safe || slices.ContainsFunc(fields[:i], same):
		case slices.ContainsFunc(fields[i+1:], same):
			w.addJoined(name, fields[i:])
		default:
			add(w, name, field.Value)
		}
	}
}

func sameName(a, b []byte) bool { return len(a) == len(b) && bytes.EqualFold(a, b) }

// addJoined adds the values of all fields that are named like the first.
func (w *paramsWriter) addJoined(name []byte, fields []message.Field) {
	separator := ", "
	if fields[0].Is("Cookie") {
		separator = "; " // RFC 9113, section 8.2.3
	}
	var room [1 << 10]byte
	joined := append(room[:0], fields[0].Value...)
	for _, field := range fields[1:] {
		if sameName(fields[0].Name, field.Name) {
			joined = append(append(joined, separator...), field.Value...)
		}
	}
	add(w, name, joined)
}

// appendVariableName reports whether the name is one that only this field can have, and is safe to send.
func appendVariableName(b, field []byte) (_ []byte, safe bool) {
	b = append(b, "HTTP_"...)
	for _, c := range field {
		switch {
		case 'a' <= c && c <= 'z':
			c -= 'a' - 'A'
		case c == '-':
			c = '_'
		case (c < 'A' || c > 'Z') && (c < '0' || c > '9'):
			return b, false
		}
		b = append(b, c)
	}
	switch string(b) {
	case "HTTP_", "HTTP_PROXY", "HTTP_HOST", "HTTP_CONTENT_LENGTH", "HTTP_TRANSFER_ENCODING":
		return b, false
	}
	return b, true
}
