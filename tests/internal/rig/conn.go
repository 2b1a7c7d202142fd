package rig

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

// Conn is one HTTP/1.1 connection. Unlike http.Client it never retries or
// reconnects, which would hide a lost connection.
type Conn struct {
	net.Conn
	Reader *bufio.Reader
}

// Reply is a whole response.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Open connects, with TLS unless settings is nil. The caller closes the connection.
func (h Host) Open(address string, settings *tls.Config) (*Conn, error) {
	conn, err := h.Dial(address, Patience)
	if err != nil {
		return nil, err
	}
	if settings != nil {
		conn = tls.Client(conn, settings)
	}
	return &Conn{conn, bufio.NewReader(conn)}, nil
}

// Connect is Open for a connection that ends with the test.
func (h Host) Connect(address string, settings *tls.Config) *Conn {
	h.t.Helper()
	conn, err := h.Open(address, settings)
	must.Succeed(h.t, err)
	h.t.Cleanup(func() { conn.Close() })
	return conn
}

// Get makes one plain request on a new connection.
func (h Host) Get(address, path string) (Reply, error) {
	conn, err := h.Open(address, nil)
	if err != nil {
		return Reply{}, err
	}
	defer conn.Close()
	return conn.Get(path)
}

// Request is the text of a GET.
func Request(path string) string {
	return fmt.Sprintf("GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, ServerName)
}

// Get makes one request.
func (c *Conn) Get(path string) (Reply, error) { return c.Exchange(Request(path)) }

// Exchange sends the text as it is, and reads one reply.
func (c *Conn) Exchange(request string) (Reply, error) {
	if err := c.Send(request); err != nil {
		return Reply{}, err
	}
	return c.Receive()
}

// Send sends the text as it is, and renews the deadline.
func (c *Conn) Send(text string) error {
	if err := c.SetDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	_, err := io.WriteString(c, text)
	return err
}

// Receive reads one reply.
func (c *Conn) Receive() (Reply, error) {
	return Whole(http.ReadResponse(c.Reader, nil))
}

// AwaitClose returns nil once the server closes or resets the connection, having sent nothing more.
func (c *Conn) AwaitClose(within time.Duration) error {
	if err := c.SetReadDeadline(time.Now().Add(within)); err != nil {
		return err
	}
	rest, err := io.ReadAll(c.Reader)
	switch {
	case len(rest) > 0:
		return fmt.Errorf("the server went on to send %q", rest)
	case IsTimeout(err):
		return fmt.Errorf("the connection is still open after %v", within)
	}
	return nil
}
