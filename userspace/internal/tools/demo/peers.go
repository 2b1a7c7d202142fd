package demo

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
)

// startOrigin serves, behind the appliance, a page that names its visitor.
// The caller closes the server.
func startOrigin(s *stage) (*http.Server, error) {
	var listener net.Listener
	err := s.server(func() (err error) {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("start the origin: %w", err)
	}
	greet := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, greeting(r.Header.Get("X-Forwarded-For")))
	}
	origin := &http.Server{Addr: listener.Addr().String(), Handler: http.HandlerFunc(greet)}
	go origin.Serve(listener) //nolint:errcheck // a failure shows as the story's 502
	return origin, nil
}

func greeting(visitor string) string { return "Hello, " + visitor }

// client makes HTTPS requests to the appliance from one address.
type client struct {
	*http.Client
	address netip.Addr
	url     string
}

func newClient(s *stage, address netip.Addr, certificate []byte) client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return s.dial(ctx, address) },
	}
	return client{&http.Client{Transport: transport}, address, "https://" + s.address.String() + "/"}
}

func (c client) ask(ctx context.Context, method string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url, nil)
	if err != nil {
		return 0, "", err
	}
	reply, err := c.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(content), err
}
