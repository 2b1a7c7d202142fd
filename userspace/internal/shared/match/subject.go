package match

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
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

// Subject spells a certificate's subject as RFC 2253 does. The caller must not change the result.
func Subject(certificate *x509.Certificate) []byte {
	subjects.RLock()
	subject, found := subjects.byEncoding[string(certificate.RawSubject)]
	subjects.RUnlock()
	if found {
		return subject
	}
	subject = []byte(spellName(certificate.RawSubject, &certificate.Subject))

	subjects.Lock()
	defer subjects.Unlock()
	if subjects.size > maxSubjectBytes {
		clear(subjects.byEncoding)
		subjects.size = 0
	}
	subjects.byEncoding[string(certificate.RawSubject)] = subject
	subjects.size += len(certificate.RawSubject) + len(subject)
	return subject
}

// Issuer spells a certificate's issuer as Subject would.
func Issuer(certificate *x509.Certificate) string {
	return spellName(certificate.RawIssuer, &certificate.Issuer)
}

// spellName goes by the encoding, because pkix.Name puts attributes in an order of its own and keeps
// only the last of several common names.
func spellName(encoded []byte, parsed *pkix.Name) string {
	var names pkix.RDNSequence
	if _, err := asn1.Unmarshal(encoded, &names); err != nil {
		return parsed.String()
	}
	return names.String()
}
