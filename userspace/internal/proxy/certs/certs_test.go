package certs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestOnlyUncoveredHostsAreLeftToACME(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"Exact.test", "*.wild.test"}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	file := config.File{Path: "both.pem"}
	selector, err := NewSelector(&config.ListenerTLS{
		Certificates: []config.Certificate{{Cert: file, Key: file}},
		ACME:         &config.ACME{Directory: "https://127.0.0.1:1/dir", Hosts: []string{"exact.test", "wild.test", "a.wild.test", "a.b.wild.test"}},
	}, config.Secrets{file.Path: slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
	)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := selector.Subjects; len(got) != 2 || got[0].Host != "a.b.wild.test" || got[1].Host != "wild.test" {
		t.Errorf("got %v", got)
	}
}
