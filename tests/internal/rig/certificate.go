package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

// ServerName is the name in a Certificate, unless another was asked for.
const ServerName = "app.test"

// Certificate is a self-signed P-256 certificate, and so its own authority.
type Certificate struct {
	CertFile, KeyFile string

	roots *x509.CertPool
}

// NewCertificate writes a certificate and its key, readable by any user.
func NewCertificate(t T) Certificate {
	t.Helper()
	return NewCertificateFor(t, ServerName)
}

// NewCertificateFor is NewCertificate for another name than ServerName.
func NewCertificateFor(t T, name string) Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.Succeed(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must.Succeed(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must.Succeed(t, err)

	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	dir := TempDir(t)
	// The second name is where HAProxy looks for the key.
	return Certificate{WriteFile(t, dir, "cert.pem", string(certPEM)), WriteFile(t, dir, "cert.pem.key", string(keyPEM)), roots}
}

// YAML is the value of a listener's tls key.
func (c Certificate) YAML() string {
	return "{certificates: [{cert: " + c.CertFile + ", key: " + c.KeyFile + "}]}"
}

// Client returns new settings that trust this certificate alone.
func (c Certificate) Client() *tls.Config {
	return &tls.Config{RootCAs: c.roots, ServerName: ServerName}
}
