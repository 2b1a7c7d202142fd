package tls

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
)

// Certificates chooses a server's certificate by the name that the client asks for. It never changes.
type Certificates struct {
	all    []tls.Certificate
	byName map[string][]*tls.Certificate // in lower case; a wildcard keeps its "*."
}

// NewCertificates indexes certificates by their DNS names.
func NewCertificates(certificates []tls.Certificate) *Certificates {
	c := &Certificates{all: slices.Clone(certificates), byName: map[string][]*tls.Certificate{}}
	for i := range c.all {
		certificate := &c.all[i]
		if certificate.Leaf == nil && len(certificate.Certificate) > 0 {
			certificate.Leaf, _ = x509.ParseCertificate(certificate.Certificate[0]) // unreadable: it has no names
		}
		if certificate.Leaf == nil {
			continue
		}
		for _, name := range certificate.Leaf.DNSNames {
			name = strings.ToLower(name)
			c.byName[name] = append(c.byName[name], certificate)
		}
	}
	return c
}

// GetCertificate fits the field of that name in tls.Config. An exact name comes before a wildcard,
// which stands for one label; among several, the first that the client can use wins. An unknown name,
// or none, gets the first certificate of all.
func (c *Certificates) GetCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if len(c.all) == 0 {
		return nil, errors.New("the server has no certificate")
	}
	candidates := c.covering(hello.ServerName)
	if len(candidates) == 0 {
		return &c.all[0], nil
	}
	if len(candidates) > 1 {
		for _, candidate := range candidates {
			if hello.SupportsCertificate(candidate) == nil {
				return candidate, nil
			}
		}
	}
	return candidates[0], nil
}

// Covers reports whether some certificate has the name, or a wildcard for it.
func (c *Certificates) Covers(name string) bool { return name != "" && len(c.covering(name)) > 0 }

func (c *Certificates) covering(name string) []*tls.Certificate {
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	label, parent, dotted := strings.Cut(name, ".")
	if !dotted || label == "" {
		return c.byName[name]
	}
	return slices.Concat(c.byName[name], c.byName["*."+parent])
}
