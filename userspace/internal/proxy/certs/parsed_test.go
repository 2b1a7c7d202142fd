package certs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// writePair puts a new certificate and its key into one file.
func writePair(t *testing.T, path, host string) {
	t.Helper()
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{host}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		t.Fatal(err)
	}
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	if err := os.WriteFile(path, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
	), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestRenewingOneCertificateParsesNoOther(t *testing.T) {
	const count = 200
	dir, settings := t.TempDir(), new(config.ListenerTLS)
	for i := range count {
		file := config.File{Path: filepath.Join(dir, fmt.Sprint(i))}
		writePair(t, file.Path, fmt.Sprintf("h%d.test", i))
		settings.Certificates = append(settings.Certificates, config.Certificate{Cert: file, Key: file})
	}
	c := &config.Config{Listeners: []config.Listener{{TLS: settings}}}
	inForce := c.PeekSecrets()
	before, err := NewSelector(settings, inForce, nil)
	if err != nil {
		t.Fatal(err)
	}
	renewed := settings.Certificates[7].Cert.Path
	writePair(t, renewed, "renewed.test")

	var after *Selector
	allocations := testing.AllocsPerRun(1, func() {
		secrets, err := c.RereadSecrets(inForce, []string{renewed})
		if err == nil {
			after, err = NewSelector(settings, secrets, nil)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
	runtime.KeepAlive(before)
	if allocations > 10*count { // to parse one takes over 30
		t.Errorf("%v allocations for %d certificates", allocations, count)
	}
	if served, _ := after.GetCertificate(&tls.ClientHelloInfo{ServerName: "renewed.test"}); served.Leaf.DNSNames[0] != "renewed.test" {
		t.Errorf("the certificate for %v serves", served.Leaf.DNSNames)
	}
}
