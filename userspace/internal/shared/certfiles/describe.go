// Package certfiles describes the certificates that a configuration names to the operator.
package certfiles

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// expiryNotice is how long before its end a certificate earns a warning. A short-lived one earns it
// only in the last quarter of its life, when its renewal is overdue.
const expiryNotice = 14 * 24 * time.Hour

// Pairs lists the certificates that a configuration presents from files: the listeners', then the upstreams'.
func Pairs(c *config.Config) (pairs []config.Certificate) {
	for _, listener := range c.Listeners {
		if listener.TLS != nil {
			pairs = append(pairs, listener.TLS.Certificates...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Upstreams)) {
		if pair := c.Upstreams[name].TLS.Certificate; pair.Cert.Path != "" {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// Describe describes each certificate file of Pairs once.
func Describe(c *config.Config, secrets config.Secrets) []report.Certificate {
	described, seen := []report.Certificate{}, map[string]bool{}
	for _, pair := range Pairs(c) {
		path := pair.Cert.Path
		if seen[path] {
			continue
		}
		seen[path] = true
		if leaf := firstCertificate(secrets[path]); leaf != nil {
			described = append(described, report.Certificate{
				Names: Names(leaf), Source: report.FromFile, Location: path, Starts: &leaf.NotBefore, Expires: &leaf.NotAfter,
			})
		}
	}
	return described
}

func firstCertificate(content []byte) *x509.Certificate {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if leaf, err := x509.ParseCertificate(block.Bytes); err == nil {
			return leaf
		}
	}
	return nil
}

// Names returns the hosts that a certificate is valid for.
func Names(leaf *x509.Certificate) []string {
	all := append([]string{}, leaf.DNSNames...)
	for _, address := range leaf.IPAddresses {
		all = append(all, address.String())
	}
	return all
}

// ExpiryWarnings warns of each certificate that has expired, or soon will.
func ExpiryWarnings(certificates []report.Certificate, now time.Time) (warnings []report.Warning) {
	for _, c := range certificates {
		if c.Starts == nil || c.Expires == nil {
			continue
		}
		warn := func(code, verb string) {
			warnings = append(warnings, report.Warning{Code: code, Message: fmt.Sprintf("the certificate for [%s] from %s %s at %s and needs renewing",
				strings.Join(c.Names, " "), c.Location, verb, c.Expires.UTC().Format(time.RFC3339))})
		}
		switch left := c.Expires.Sub(now); {
		case left < 0:
			warn("certificate_expired", "expired")
		case left < min(expiryNotice, c.Expires.Sub(*c.Starts)/4):
			warn("certificate_expiring", "expires")
		}
	}
	return warnings
}
