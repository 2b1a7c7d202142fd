// Package certs decides which certificate a listener presents.
package certs

import (
	cryptotls "crypto/tls"
	"fmt"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/protocols/tls"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/acme"
	"github.com/cutwater/cutwater/userspace/internal/shared/certfiles"
)

// A Selector chooses among one listener's certificates: those it lists, and those that ACME keeps
// for its other hosts. It never changes.
type Selector struct {
	// Subjects is what the manager must keep for this listener.
	Subjects []acme.Subject

	listed  *tls.Certificates        // nil if there are none
	parsed  []*cryptotls.Certificate // held, so that the next selector finds them
	manager *acme.Manager
	issuer  acme.Issuer
}

// NewSelector needs a manager only if the settings name an issuer.
func NewSelector(settings *config.ListenerTLS, secrets config.Secrets, manager *acme.Manager) (*Selector, error) {
	s := &Selector{manager: manager}
	var pairs []cryptotls.Certificate
	covered := map[string]bool{}
	for _, named := range settings.Certificates {
		pair, err := parsePair(secrets[named.Cert.Path], secrets[named.Key.Path])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", named.Cert.Path, err)
		}
		pairs, s.parsed = append(pairs, *pair), append(s.parsed, pair)
		for _, name := range certfiles.Names(pair.Leaf) {
			covered[strings.ToLower(name)] = true
		}
	}
	if len(pairs) > 0 {
		s.listed = tls.NewCertificates(pairs)
	}
	if wanted := settings.ACME; wanted != nil {
		s.issuer = acme.Issuer{Directory: wanted.Directory, Email: wanted.Email, Roots: string(secrets[wanted.CA.Path])}
		for _, host := range slices.Sorted(slices.Values(wanted.Hosts)) {
			if _, parent, _ := strings.Cut(host, "."); !covered[host] && !covered["*."+parent] {
				s.Subjects = append(s.Subjects, acme.Subject{Host: host, Issuer: s.issuer})
			}
		}
	}
	return s, nil
}

// GetCertificate fits the field of that name in tls.Config. A name that has no certificate, or none
// yet, gets the first listed one, or else that of the first host that has one.
func (s *Selector) GetCertificate(hello *cryptotls.ClientHelloInfo) (*cryptotls.Certificate, error) {
	host := strings.ToLower(hello.ServerName)
	ours := s.orders(host)
	for i := 0; !ours && s.listed == nil && i < len(s.Subjects); i++ {
		if issued := s.manager.Certificate(s.Subjects[i]); issued != nil {
			return issued, nil
		}
	}
	if ours {
		if issued := s.manager.Certificate(acme.Subject{Host: host, Issuer: s.issuer}); issued != nil {
			return issued, nil
		}
	}
	if s.listed == nil {
		return nil, nil // crypto/tls answers with the alert unrecognized_name
	}
	return s.listed.GetCertificate(hello)
}

// Covers reports whether there is a certificate for the name by now.
func (s *Selector) Covers(name string) bool {
	host := strings.ToLower(name)
	if s.orders(host) {
		return s.manager.Certificate(acme.Subject{Host: host, Issuer: s.issuer}) != nil
	}
	return s.listed != nil && s.listed.Covers(host)
}

// orders reports whether the host's certificate comes from ACME.
func (s *Selector) orders(host string) bool {
	_, found := slices.BinarySearchFunc(s.Subjects, host, func(subject acme.Subject, host string) int {
		return strings.Compare(subject.Host, host)
	})
	return found
}
