package websocket

import (
	"bytes"
	"encoding/base64"
	"net/http"

	"github.com/cutwater/cutwater/internal/crossorigin"
	"github.com/cutwater/cutwater/protocols/message"
)

// IsUpgrade reports whether the request asks for a WebSocket.
func IsUpgrade(r *message.Request) bool {
	for offer := range bytes.SplitSeq(r.Upgrade, []byte(",")) {
		if bytes.EqualFold(bytes.TrimSpace(offer), []byte(protocolName)) {
			return true
		}
	}
	return false
}

// Accept answers a request for a WebSocket. The connection lasts until the handler returns at most.
// A bad request is answered with 400, 403, 405 or 426, and the error is then a *message.Refusal.
func Accept(w message.ResponseWriter, r *message.Request, options Options) (*Conn, error) {
	head := new(message.Response)
	if refusal := checkRequest(r, options.Origins); refusal != nil {
		refuse(w, head, refusal)
		return nil, refusal
	}
	head.Status, head.Upgrade = http.StatusSwitchingProtocols, []byte(protocolName)
	head.Header.Add(fieldAccept, acceptValue(r.Header.Get(fieldKey)))
	subprotocol := chooseSubprotocol(&r.Header, options.Subprotocols)
	if subprotocol != "" {
		head.Header.Add(fieldSubprotocol, subprotocol)
	}
	addFields(&head.Header, options.Header)
	conn, err := w.Takeover(head)
	if err != nil {
		return nil, err
	}
	return newConn(conn, false, subprotocol, &options), nil
}

func checkRequest(r *message.Request, origins []string) *message.Refusal {
	key, err := base64.StdEncoding.AppendDecode(nil, r.Header.Get(fieldKey))
	switch {
	case r.Method != http.MethodGet:
		return &message.Refusal{Status: http.StatusMethodNotAllowed, Reason: "a WebSocket starts with GET"}
	case !IsUpgrade(r) || string(r.Header.Get(fieldVersion)) != version:
		return &message.Refusal{Status: http.StatusUpgradeRequired, Reason: "expected an upgrade to WebSocket version 13"}
	case err != nil || len(key) != keySize:
		return &message.Refusal{Status: http.StatusBadRequest, Reason: "Sec-WebSocket-Key is not 16 bytes in base64"}
	case !allowsOrigin(r, origins):
		return &message.Refusal{Status: http.StatusForbidden, Reason: "the origin is not allowed"}
	}
	return nil
}

// allowsOrigin lets in a request without Origin: only browsers send one, and they always do.
func allowsOrigin(r *message.Request, origins []string) bool {
	if !r.Header.Has("Origin") {
		return true
	}
	return crossorigin.Judge(string(r.Header.Get("Origin")), r.Host, origins) != crossorigin.Refused
}

func refuse(w message.ResponseWriter, head *message.Response, refusal *message.Refusal) {
	body := refusal.Reason + "\n"
	head.Status, head.Length = refusal.Status, int64(len(body))
	head.Header.Add("Content-Type", "text/plain; charset=utf-8")
	switch refusal.Status {
	case http.StatusMethodNotAllowed:
		head.Header.Add("Allow", http.MethodGet)
	case http.StatusUpgradeRequired:
		head.Upgrade = []byte(protocolName)
		head.Header.Add(fieldVersion, version)
	}
	if w.WriteHead(head) == nil {
		_, _ = w.Write([]byte(body)) // the request is refused either way
	}
}

func chooseSubprotocol(header *message.Header, spoken []string) string {
	for _, name := range spoken {
		for _, field := range header.Fields {
			if !field.Is(fieldSubprotocol) {
				continue
			}
			for offer := range bytes.SplitSeq(field.Value, []byte(",")) {
				if string(bytes.TrimSpace(offer)) == name {
					return name
				}
			}
		}
	}
	return ""
}
