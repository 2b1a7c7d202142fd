package config

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func newPair(t *testing.T) (cert, key string) {
	public, private, generateErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certDER, certErr := x509.CreateCertificate(nil, template, template, public, private)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(private)
	expect(t, "error", errors.Join(generateErr, certErr, keyErr), nil)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

// secretsIn writes a configuration that names six files, and good content for
// those that changed leaves out. An empty change writes no file.
func secretsIn(t *testing.T, dir string, changed map[string]string) (Secrets, error) {
	cert, key := newPair(t)
	for name, content := range map[string]string{"cert": cert, "key": key, "clients": cert, "ca": cert, "our-cert": cert, "our-key": key, "c.yaml": `
listeners:
  address: :443
  tls:
    certificates:
      cert: cert
      key: key
    client_ca: clients
upstreams:
  a:
    servers: https://a
    tls:
      ca: ca
      cert: our-cert
      key: our-key`} {
		if change, found := changed[name]; found {
			content = change
		}
		if content != "" {
			expect(t, "write", os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600), nil)
		}
	}
	config, err := Load(filepath.Join(dir, "c.yaml"), Options{})
	expect(t, "load", err, nil)
	return config.ReadSecrets()
}

func TestSecretsHoldEveryNamedFile(t *testing.T) {
	dir := t.TempDir()
	cert, key := newPair(t)
	windows := strings.ReplaceAll(cert, "\n", "\r\n")
	secrets, err := secretsIn(t, dir, map[string]string{"cert": byteOrderMark + windows, "key": cert + key})
	expect(t, "error", err, nil)
	expect(t, "files", len(secrets), 6)
	expect(t, "certificate", string(secrets[filepath.Join(dir, "cert")]), windows)
}

func TestBadSecretsNameTheirLines(t *testing.T) {
	cert, key := newPair(t)
	for want, changed := range map[string]map[string]string{
		"6: no such file":         {"cert": ""},
		"6: cut short":            {"cert": cert + cert[:100], "key": key},
		"7: not the private key":  {"key": key},
		"7: has a passphrase":     {"key": strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE")},
		"8: no PEM certificate":   {"clients": key},
		"13: limit of 4.0 MiB":    {"ca": strings.Repeat("a", maxFileSize+1)},
		"14: 1 is not valid":      {"our-cert": strings.ReplaceAll(key, "PRIVATE KEY", "CERTIFICATE")},
		"15: not the private key": {"our-key": key},
	} {
		_, err := secretsIn(t, t.TempDir(), changed)
		expectProblems(t, problemsOf(t, err), want)
	}
}

func TestAPipeInPlaceOfASecretDoesNotBlock(t *testing.T) {
	dir := t.TempDir()
	expect(t, "mkfifo", syscall.Mkfifo(filepath.Join(dir, "ca"), 0o600), nil)
	_, err := secretsIn(t, dir, map[string]string{"ca": ""})
	expectProblems(t, problemsOf(t, err), "13: not a regular file")
}
