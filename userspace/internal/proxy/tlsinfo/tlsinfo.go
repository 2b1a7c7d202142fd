// Package tlsinfo spells the placeholders that describe a client's TLS session, for templates and the log alike.
package tlsinfo

import (
	"crypto/sha1" //nolint:gosec // applications know certificates by the fingerprint that nginx gives
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

var versionNames = map[uint16]string{
	tls.VersionTLS10: "TLSv1", tls.VersionTLS11: "TLSv1.1", tls.VersionTLS12: "TLSv1.2", tls.VersionTLS13: "TLSv1.3",
}

// cipherNames spares the lists that tls.CipherSuiteName builds for each call.
var cipherNames = func() map[uint16]string {
	names := map[uint16]string{}
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		names[suite.ID] = suite.Name
	}
	return names
}()

// Append adds a placeholder's text, with nothing escaped. The session is nil on a plain connection.
func Append(text []byte, p config.Placeholder, session *tls.ConnectionState) []byte {
	switch {
	case session == nil:
		return text
	case p == config.TLSVersion:
		return append(text, versionNames[session.Version]...)
	case p == config.TLSCipher:
		return append(text, cipherNames[session.CipherSuite]...)
	case p == config.SNI:
		return append(text, session.ServerName...)
	case len(session.VerifiedChains) > 0:
		return appendOfCertificate(text, p, session.VerifiedChains[0][0])
	case p == config.CertificateVerified:
		return append(text, "NONE"...)
	}
	return text
}

// Subject returns that of the client's verified certificate, or nil. The caller must not change it.
func Subject(session *tls.ConnectionState) []byte {
	if session == nil || len(session.VerifiedChains) == 0 {
		return nil
	}
	return match.Subject(session.VerifiedChains[0][0])
}

func appendOfCertificate(text []byte, p config.Placeholder, certificate *x509.Certificate) []byte {
	switch p {
	case config.CertificateVerified:
		return append(text, "SUCCESS"...)
	case config.CertificateSubject:
		return append(text, match.Subject(certificate)...)
	case config.CertificateIssuer:
		return append(text, match.Issuer(certificate)...)
	case config.CertificateSerial:
		return appendSerial(text, certificate)
	case config.CertificateFingerprint:
		digest := sha1.Sum(certificate.Raw) //nolint:gosec // see the import
		return hex.AppendEncode(text, digest[:])
	case config.CertificatePEM:
		return appendEscapedPEM(text, certificate.Raw)
	default:
		return text
	}
}

// appendSerial adds whole bytes in upper-case hexadecimal, as OpenSSL does.
func appendSerial(text []byte, certificate *x509.Certificate) []byte {
	serial := certificate.SerialNumber
	for digit := 2*max((serial.BitLen()+7)/8, 1) - 1; digit >= 0; digit-- {
		var value uint
		for bit := range 4 {
			value |= serial.Bit(4*digit+bit) << bit
		}
		text = append(text, upperHex[value])
	}
	return text
}

const upperHex = "0123456789ABCDEF"

// appendEscapedPEM adds the percent-encoded block, as nginx's $ssl_client_escaped_cert has it.
func appendEscapedPEM(text, der []byte) []byte {
	var line [64]byte
	text = append(text, "-----BEGIN%20CERTIFICATE-----%0A"...)
	for piece := range slices.Chunk(der, base64.StdEncoding.DecodedLen(len(line))) {
		for _, c := range base64.StdEncoding.AppendEncode(line[:0], piece) {
			if c == '+' || c == '/' || c == '=' {
				text = append(text, '%', upperHex[c>>4], upperHex[c&0xf])
			} else {
				text = append(text, c)
			}
		}
		text = append(text, "%0A"...)
	}
	return append(text, "-----END%20CERTIFICATE-----%0A"...)
}
