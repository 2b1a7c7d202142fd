package tcp

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
)

const (
	// maxHello bounds what is read in search of a name, record headers included.
	maxHello = 32 << 10
	// maxName is the length of the longest DNS name.
	maxName = 253
	// handshakeRecord is the first byte of every TLS session.
	handshakeRecord = 22
)

var (
	errHelloTooLarge = errors.New("the ClientHello is too large")
	errSeenEnough    = errors.New("the handshake is another server's to answer")
)

// readHello reads as far as a ClientHello's end, and returns its server name and all the bytes that
// it took. What is no ClientHello has no name, and is no error. The caller bounds the time.
func readHello(from io.Reader) (name string, taken []byte, err error) {
	tap := &tap{from: from}
	_ = tls.Server(tap, &tls.Config{ // the handshake always fails
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = normalName(hello.ServerName)
			return nil, errSeenEnough
		},
	}).Handshake()
	return name, tap.taken, tap.failure
}

// normalName spells a name as match.Set does. One that DNS could not hold counts as none.
func normalName(name string) string {
	if len(name) > maxName {
		return ""
	}
	return strings.ToLower(name)
}

// A tap lets crypto/tls read a client's bytes, keeps them, and lets it say nothing in return.
type tap struct {
	net.Conn // nil: a handshake with no context only reads and writes
	from     io.Reader
	taken    []byte
	failure  error // why reading stopped, unless the input ended or is not TLS
}

func (t *tap) Read(p []byte) (int, error) {
	room := maxHello - len(t.taken)
	if room == 0 {
		t.failure = errHelloTooLarge
		return 0, t.failure
	}
	n, err := t.from.Read(p[:min(len(p), room)])
	t.taken = append(t.taken, p[:n]...)
	if err != nil && err != io.EOF { // an error that wraps io.EOF is no clean end
		t.failure = err
	}
	// crypto/tls would wait for five bytes, which another protocol's first message need not have.
	if len(t.taken) > 0 && t.taken[0] != handshakeRecord {
		return 0, errSeenEnough
	}
	return n, err
}

func (t *tap) Write(p []byte) (int, error) { return len(p), nil }
