package match

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"sync"

	"github.com/cutwater/cutwater/protocols/message"
)

// maxSubjectBytes bounds the memory of subjects.
const maxSubjectBytes = 1 << 20

// subjects saves spelling a subject for each request. Only verified certificates get in.
var subjects = struct {
	sync.RWMutex
	byEncoding map[string][]byte
	size       int
}{byEncoding: map[string][]byte{}}

func verifiedSubject(peer *message.Peer) (subject []byte, verified bool) {
	if peer == nil || peer.TLS == nil || len(peer.TLS.VerifiedChains) == 0 {
		return nil, false
	}
	return Subject(peer.TLS.VerifiedChains[0][0]), true
}

// Subject spells a certificate's subject in OpenSSL's form of RFC 2253. The caller must not change the result.
func Subject(certificate *x509.Certificate) []byte {
	return cachedName(certificate.RawSubject, &certificate.Subject)
}

// Issuer is Subject for the certificate's issuer.
func Issuer(certificate *x509.Certificate) []byte {
	return cachedName(certificate.RawIssuer, &certificate.Issuer)
}

func cachedName(encoded []byte, parsed *pkix.Name) []byte {
	subjects.RLock()
	name, found := subjects.byEncoding[string(encoded)]
	subjects.RUnlock()
	if found {
		return name
	}
	name = []byte(spellName(encoded, parsed))

	subjects.Lock()
	defer subjects.Unlock()
	if subjects.size > maxSubjectBytes {
		clear(subjects.byEncoding)
		subjects.size = 0
	}
	subjects.byEncoding[string(encoded)] = name
	subjects.size += len(encoded) + len(name)
	return name
}
