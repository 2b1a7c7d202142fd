package config

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/shared/htpasswd"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// ReadSecrets reads and checks every file of c.Files,
// for the engine, which cannot open them. Each file is read once, so what is
// checked is what is returned.
func (c *Config) ReadSecrets() (Secrets, error) {
	secrets, err := c.CompleteSecrets(nil)
	if err != nil {
		return nil, err
	}
	return secrets, nil
}

// CompleteSecrets is ReadSecrets that takes what known holds as read, reads the rest, and checks them
// together. With an error it returns all that it could read.
func (c *Config) CompleteSecrets(known Secrets) (Secrets, error) {
	return c.completeSecrets(known, c.namedFiles())
}

// RereadSecrets is CompleteSecrets for some files that change while c is in force. It does not check
// the other certificates again, which is nearly all of the cost.
func (c *Config) RereadSecrets(inForce Secrets, paths []string) (Secrets, error) {
	kept, named := maps.Clone(inForce), c.namedFiles()
	for _, path := range paths {
		delete(kept, path)
	}
	named.pairs = slices.DeleteFunc(named.pairs, func(pair Certificate) bool {
		return kept[pair.Cert.Path] != nil && kept[pair.Key.Path] != nil
	})
	return c.completeSecrets(kept, named)
}

// PeekSecrets returns those of c.Files that can be read, unchecked.
func (c *Config) PeekSecrets() Secrets {
	r := secretReader{secrets: Secrets{}}
	for _, file := range c.Files() {
		r.read(file)
	}
	return r.secrets
}

func (c *Config) completeSecrets(known Secrets, named namedFiles) (Secrets, error) {
	r := secretReader{secrets: Secrets{}}
	maps.Copy(r.secrets, known)
	r.readEach(named, func(File) {})
	if len(r.problems) == 0 {
		for _, listener := range c.Listeners {
			r.checkWildcardsAreCovered(listener)
		}
	}
	if len(r.problems) > 0 {
		return r.secrets, Errors(inOrder(r.problems))
	}
	return r.secrets, nil
}

// CheckPairs checks these pairs alone. It reads into s the files that s lacks.
func (s Secrets) CheckPairs(pairs []Certificate) error {
	r := secretReader{secrets: s}
	for _, pair := range pairs {
		r.readPair(pair)
	}
	if len(r.problems) > 0 {
		return Errors(inOrder(r.problems))
	}
	return nil
}

type secretReader struct {
	secrets  Secrets
	problems []Problem
}

func (r *secretReader) fail(file File, format string, args ...any) {
	r.problems = append(r.problems, newProblem(file.Position, format, args...))
}

// readEach calls done after each file, and for a pair with its certificate.
func (r *secretReader) readEach(named namedFiles, done func(File)) {
	for _, pair := range named.pairs {
		r.readPair(pair)
		done(pair.Cert)
	}
	each := func(files []File, read func(File)) {
		for _, file := range files {
			read(file)
			done(file)
		}
	}
	each(named.authorities, func(file File) { r.readCertificates(file) })
	each(distinct(named.passwords), r.readPasswords)
	each(distinct(named.tokens), r.readToken)
	each(distinct(named.pages), func(file File) { r.read(file) })
}

// read returns false if file is not named, or has been reported.
func (r *secretReader) read(file File) ([]byte, bool) {
	if content, found := r.secrets[file.Path]; found || file.Path == "" {
		return content, found
	}
	if info, err := os.Stat(file.Path); err == nil && !info.Mode().IsRegular() {
		r.fail(file, "%s is not a regular file", file.Path) // opening a pipe would block
		return nil, false
	}
	content, err := readFile(file.Path)
	if err != nil {
		r.fail(file, "cannot read %s: %v", file.Path, err)
		return nil, false
	}
	// After a byte-order mark, a PEM reader would silently skip the first block.
	content = bytes.ReplaceAll(content, []byte(byteOrderMark+"-----"), []byte("-----"))
	r.secrets[file.Path] = content
	return content, true
}

func (r *secretReader) readCertificates(file File) ([]byte, bool) {
	content, ok := r.read(file)
	if !ok {
		return nil, false
	}
	if err := checkCertificates(content); err != nil {
		r.fail(file, "%s: %v", file.Path, err)
		return nil, false
	}
	return content, true
}

func (r *secretReader) readPair(pair Certificate) {
	chain, chainOK := r.readCertificates(pair.Cert)
	key, keyOK := r.read(pair.Key)
	if !chainOK || !keyOK {
		return
	}
	_, err := tls.X509KeyPair(chain, key)
	switch {
	case err == nil:
	case bytes.Contains(key, []byte("ENCRYPTED")):
		r.fail(pair.Key, "%s has a passphrase; write a copy without one, with `openssl pkey`", pair.Key.Path)
	default:
		r.fail(pair.Key, "%s is not the private key of the first certificate in %s (%v)", pair.Key.Path, pair.Cert.Path, err)
	}
}

func (r *secretReader) readPasswords(file File) {
	if content, ok := r.read(file); ok {
		if _, err := htpasswd.Parse(content); err != nil {
			r.fail(file, "%s: %v", file.Path, err)
		}
	}
}

func (r *secretReader) readToken(file File) {
	if content, ok := r.read(file); ok {
		if err := checkToken(trimToken(content)); err != nil {
			r.fail(file, "%s: %v", file.Path, err)
		}
	}
}

// checkWildcardsAreCovered refuses the hosts that ACME is left to serve and
// cannot: issuers grant a wildcard only by a DNS challenge.
func (r *secretReader) checkWildcardsAreCovered(listener Listener) {
	if listener.TLS == nil || listener.TLS.ACME == nil {
		return
	}
	covered := map[string]bool{}
	for _, pair := range listener.TLS.Certificates {
		if parsed, err := tls.X509KeyPair(r.secrets[pair.Cert.Path], r.secrets[pair.Key.Path]); err == nil {
			for _, name := range parsed.Leaf.DNSNames {
				covered[strings.ToLower(name)] = true
			}
		}
	}
	walkRoutes(listener.Routes, func(route *Route) {
		for _, host := range route.names() {
			if isWildcardHost(host) && !isCertified(host, covered, listener.TLS.ACME.Hosts) {
				r.problems = append(r.problems, newProblem(route.Position,
					`%s: ACME cannot get a certificate for the wildcard %s; list one under "certificates", or name each host`, nameKey(listener), quote(host)))
			}
		}
	})
}

// isCertified reports whether certificates serve as much of a wildcard as they can. None covers
// every depth or every domain, so "**.name" needs "*.name", and "label.*" needs some name that fits it.
func isCertified(wildcard string, listed map[string]bool, issued []string) bool {
	if !strings.HasSuffix(wildcard, ".*") {
		return listed["*"+strings.TrimLeft(wildcard, "*")]
	}
	fits := func(name string) bool { return match.NamesOverlap(wildcard, name) }
	for name := range listed {
		if fits(name) {
			return true
		}
	}
	return slices.ContainsFunc(issued, fits)
}

// checkCertificates is stricter than crypto/tls, which skips a damaged block
// and so would serve an incomplete chain.
func checkCertificates(content []byte) error {
	count := 0
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return fmt.Errorf("certificate %d is not valid: %w", count, err)
		}
	}
	switch {
	case count < bytes.Count(content, []byte("-----BEGIN CERTIFICATE-----")):
		return errors.New("a certificate is cut short or damaged")
	case count == 0:
		return errors.New(`found no PEM certificate (a block that starts with "-----BEGIN CERTIFICATE-----")`)
	}
	return nil
}
