package upstream

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// A token stands for a server in a sticky cookie. No server has the zero token.
type token [16]byte

// newToken depends on nothing but its arguments, so it is the same after a reload and on every node.
func newToken(secret []byte, cookie, url string) (t token) {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(cookie + "=" + url))
	hex.Encode(t[:], mac.Sum(nil)[:len(t)/2])
	return t
}

// Needs says what a group must be told of each request, in Call.Steering.
type Needs struct {
	Key    config.Template // for SetKey
	Cookie string          // whose value is for SetCookie
	Host   bool
}

// Needs returns nil if the group can do without Call.Steering.
func (g *Group) Needs() *Needs { return g.needs }

// Steering is what a request, as it was received, says about its server.
type Steering struct {
	// Host is the name to ask a TLS server for, in lower case and with no port.
	Host []byte
	// NewCookie is set by a round trip whose client's cookie does not name the server that has answered.
	NewCookie []byte
	wish      wish
}

// SetKey has a server chosen by the key's hash, in place of the client's. An empty key changes nothing.
func (s *Steering) SetKey(key []byte) {
	if len(key) > 0 {
		sum := sha256.Sum256(key)
		s.wish.key, s.wish.hashed = [16]byte(sum[:]), true
	}
}

// SetCookie asks for the server that a sticky cookie names, if it names one.
func (s *Steering) SetCookie(value []byte) {
	if len(value) == len(token{}) {
		s.wish.server = token(value)
	}
}

// A wish is what ties a request to one server.
type wish struct {
	server token
	key    [16]byte
	hashed bool // the key is set
}

func (g *Group) wishOf(call *Call) (w wish) {
	if call.Steering != nil {
		w = call.Steering.wish
	}
	if g.balance == config.Hash && !w.hashed && call.Client.Addr().IsValid() {
		w.key, w.hashed = call.Client.Addr().As16(), true
	}
	return w
}

// stick has the client's later requests follow this one to m.
func (s *Steering) stick(m *member) {
	if s != nil && m.token != (token{}) && m.token != s.wish.server {
		s.NewCookie = m.token[:]
	}
}
