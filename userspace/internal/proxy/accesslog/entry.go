package accesslog

import (
	"bytes"
	"crypto/tls"
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// An Entry describes one finished request. Write borrows it and its slices for the call.
type Entry struct {
	Start      time.Time
	Duration   time.Duration
	Client     netip.Addr // not valid on a Unix socket
	ClientPort uint16     // 0 if it is not known
	User       []byte
	// Destination is what the client connected to. It is not valid on a Unix socket.
	Destination netip.AddrPort

	// Stream names the protocol of what is not HTTP, which has no Target or Version. Only RPC has a Method.
	Stream string

	Method             string // empty if the request could not be read
	Target, Host       []byte // as received
	Version            message.Version
	Referer, UserAgent []byte // nil if the field is absent
	RequestID          []byte
	TLS                *tls.ConnectionState // nil for none; it never changes
	Values             *Values              // nil unless the log had a template when an HTTP request began

	Status                   int
	BytesSent, BytesReceived int64 // of the bodies

	Listener, Route       string
	Upstream, Server      string // empty if none was called
	UpstreamStatus        int    // 0 if it did not answer
	ConnectTime, HeadTime time.Duration
}

// Clone returns a copy that borrows nothing.
func (e *Entry) Clone() *Entry {
	c := *e
	for _, text := range [...]*[]byte{&c.User, &c.Target, &c.Host, &c.Referer, &c.UserAgent, &c.RequestID} {
		*text = bytes.Clone(*text)
	}
	c.Values = e.Values.clone()
	return &c
}

// protocol is empty if the request could not be read.
func (e *Entry) protocol() string {
	if e.Method != "" && e.Stream == "" {
		return e.Version.String()
	}
	return e.Stream
}

// connectionScheme is for a request that no router saw. A trusted proxy may name another.
func (e *Entry) connectionScheme() string {
	switch {
	case e.Stream != "":
		return ""
	case e.TLS != nil:
		return "https"
	}
	return "http"
}
