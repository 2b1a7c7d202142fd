package engine

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/net/nettest"

	"github.com/cutwater/cutwater/internal/must"
)

func TestConnBehavesAsNetConn(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver Driver) {
		for _, kind := range []string{"tcp", "unix", "abstract"} {
			t.Run(kind, func(t *testing.T) {
				t.Parallel()
				e := start(t, Options{Driver: driver, Workers: 2})
				l := listen(t, e, kind)
				nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
					client := dial(e, l)
					server, err := l.Accept()
					return client, server, func() { _, _ = client.Close(), server.Close() }, err
				})
			})
		}
	})
}

func TestNetHTTPRunsOnTheEngine(t *testing.T) {
	body := make([]byte, 1<<20)
	must.Get(rand.Read(body))
	eachEngine(t, func(t *testing.T, e *Engine) {
		for _, protocol := range []string{"plain", "tls", "h2"} {
			server := &httptest.Server{Listener: listen(t, e, "tcp"), EnableHTTP2: protocol == "h2", Config: &http.Server{
				Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					_, _ = w.Write(must.Get(io.ReadAll(r.Body)))
				}),
			}}
			if protocol == "plain" {
				server.Start()
			} else {
				server.StartTLS()
			}
			server.Client().Transport.(*http.Transport).DialContext = e.DialContext
			before := e.Stats().Accepted
			for _, size := range []int{0, 1, len(body), 100} {
				response := must.Get(server.Client().Post(server.URL, "text/plain", bytes.NewReader(body[:size])))
				if !bytes.Equal(must.Get(io.ReadAll(response.Body)), body[:size]) {
					t.Errorf("%s: a body of %d bytes came back changed", protocol, size)
				}
				check(response.Body.Close())
			}
			if e.Stats().Accepted == before {
				t.Errorf("%s: the engine accepted nothing", protocol)
			}
			server.Close()
		}
	})
}
