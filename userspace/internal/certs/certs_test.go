package certs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"testing"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/report"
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

func TestExpiryIsWarnedOfInProportionToTheLifetime(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	for _, test := range []struct {
		lifetime, left time.Duration
		code           string
	}{
		{90 * day, 15 * day, ""},
		{90 * day, 13 * day, "certificate_expiring"},
		{6 * day, 2 * day, ""},
		{6 * day, day, "certificate_expiring"},
		{90 * day, -time.Second, "certificate_expired"},
	} {
		issued := report.Certificate{Starts: new(now.Add(test.left - test.lifetime)), Expires: new(now.Add(test.left))}
		var code string
		for _, warning := range ExpiryWarnings([]report.Certificate{{}, issued}, now) {
			code += warning.Code
		}
		if code != test.code {
			t.Errorf("%v left of %v: got %q, want %q", test.left, test.lifetime, code, test.code)
		}
	}
}
