package web

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestAnUpstreamSeesTheClientCertificateOnlyWhileItIsConfigured(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, len(r.TLS.PeerCertificates))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	pair := server.TLS.Certificates[0]
	cert := writeFile(t, "cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))
	key := writeFile(t, "key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))}))

	const routes = "[{proxy: app}]\nupstreams: {app: {servers: %q, tls: {ca: %q%s}}}"
	e := startEdge(t, routes, server.URL, cert, fmt.Sprintf(", cert: %q, key: %q", cert, key))
	c := e.dial()
	expect(t, "certificates seen", c.get("/").body, "1")
	e.load(routes, server.URL, cert, "")
	expect(t, "without a certificate", c.get("/").StatusCode, 502)
}

func TestSeveralWorkersKeepRepliesApartThroughReloads(t *testing.T) {
	origins := []string{origin(t, mirror), origin(t, mirror)}
	e := startEdgeOn(t, 4, "[{proxy: %q}]", origins[0])
	var clients sync.WaitGroup
	for client := range 16 {
		c := e.dial()
		clients.Go(func() {
			for request := range 40 {
				target := fmt.Sprintf("/%d/%d", client, request)
				expect(t, "reply", c.get(target).body, target)
			}
		})
	}
	for reload := range 20 {
		e.load("[{proxy: %q}]", origins[reload%2])
	}
	clients.Wait()
}
