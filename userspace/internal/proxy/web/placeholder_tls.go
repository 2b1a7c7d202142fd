package web

import (
	"crypto/sha1" //nolint:gosec // applications know certificates by the fingerprint that nginx gives
	"crypto/tls"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

var inUnreserved = charsetOf(unreserved)

// appendOfTLS spells each fact as nginx does. The session is nil on a plain connection.
func appendOfTLS(text []byte, p config.Placeholder, session *tls.ConnectionState) []byte {
	switch {
	case session == nil:
		return text
	case p == config.TLSVersion:
		return append(append(text, "TLSv"...), strings.TrimSuffix(strings.TrimPrefix(tls.VersionName(session.Version), "TLS "), ".0")...)
	case p == config.TLSCipher:
		return append(text, tls.CipherSuiteName(session.CipherSuite)...)
	case p == config.SNI:
		return append(text, session.ServerName...)
	case len(session.PeerCertificates) == 0 && p == config.CertificateVerified:
		return append(text, "NONE"...)
	case len(session.PeerCertificates) == 0:
		return text
	}
	switch certificate := session.PeerCertificates[0]; p { // the handshake fails unless it is verified
	case config.CertificateVerified:
		return append(text, "SUCCESS"...)
	case config.CertificateSubject:
		return append(text, match.Subject(certificate)...)
	case config.CertificateIssuer:
		return append(text, match.Issuer(certificate)...)
	case config.CertificateSerial:
		return fmt.Appendf(text, "%X", certificate.SerialNumber.Bytes())
	case config.CertificateFingerprint:
		digest := sha1.Sum(certificate.Raw) //nolint:gosec // see the import
		return hex.AppendEncode(text, digest[:])
	case config.CertificatePEM:
		block := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
		return escapeFrom(append(text, block...), len(text), &inUnreserved)
	default:
		return text
	}
}
