package rig

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"

	"github.com/cutwater/cutwater/internal/must"
)

// Protocol is a version of HTTP, with or without TLS.
type Protocol struct {
	Name   string
	Major  int
	Secure bool
}

// The protocols that either side of the proxy may speak.
var (
	HTTP1     = Protocol{"http", 1, false}
	HTTPS1    = Protocol{"https", 1, true}
	H2C       = Protocol{"h2c", 2, false}
	H2        = Protocol{"h2", 2, true}
	Protocols = []Protocol{HTTP1, HTTPS1, H2C, H2}
)

// alone leaves net/http nothing to fall back to.
func (p Protocol) alone() *http.Protocols {
	var set http.Protocols
	set.SetHTTP1(p.Major == 1)
	set.SetHTTP2(p == H2)
	set.SetUnencryptedHTTP2(p == H2C)
	return &set
}

// ServeOver runs the server in that protocol alone, at a free address. It
// returns the value of an upstream that leads there.
func (h Host) ServeOver(p Protocol, c Certificate, server *http.Server) (upstream string) {
	h.t.Helper()
	listener := h.Listen(FreeAddress())
	server.Protocols, server.ErrorLog = p.alone(), log.New(io.Discard, "", 0)
	h.t.Cleanup(func() { server.Close() })
	if p.Secure {
		go server.ServeTLS(listener, c.CertFile, c.KeyFile) //nolint:errcheck // It ends when the cleanup closes it.
		return c.Upstream(listener.Addr().String())
	}
	go server.Serve(listener) //nolint:errcheck // It ends when the cleanup closes it.
	return `{servers: "` + p.Name + "://" + listener.Addr().String() + `"}`
}

// Upstream is the value of an upstream whose one server shows this certificate.
func (c Certificate) Upstream(address string) string {
	return `{servers: "https://` + address + `", tls: {ca: ` + c.CertFile + ", server_name: " + ServerName + "}}"
}

// Client is one connection on loopback, in one protocol. Unlike http.Client it
// never retries or reconnects. It ends with the test.
type Client struct {
	*http.ClientConn
	socket *net.TCPConn
}

// Connect opens a Client.
func (p Protocol) Connect(t T, address string, c Certificate) Client {
	t.Helper()
	scheme, settings := "http", (*tls.Config)(nil)
	if p.Secure {
		scheme, settings = "https", c.Client()
	}
	socket, err := Loopback(t).Dial(address, Patience)
	must.Succeed(t, err)
	t.Cleanup(func() { socket.Close() })
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return socket, nil },
		Protocols:   p.alone(), TLSClientConfig: settings, DisableCompression: true, ExpectContinueTimeout: 2 * Patience,
	}
	conn, err := transport.NewClientConn(t.Context(), scheme, address)
	must.Succeed(t, err)
	return Client{conn, socket.(*net.TCPConn)}
}

// Reset ends the connection so that the server cannot take it for a half-close.
func (c Client) Reset() error { return errors.Join(c.socket.SetLinger(0), c.socket.Close()) }

// URL is what a client of this protocol asks for.
func (p Protocol) URL(host, path string) string {
	if p.Secure {
		return "https://" + host + path
	}
	return "http://" + host + path
}

// Whole reads a response to its end. It takes what RoundTrip returns.
func Whole(response *http.Response, err error) (Reply, error) {
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, string(body)}, err
}
