package proxy

import (
	"crypto/rsa"
	"crypto/tls"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// The suites of TLS 1.2 that HTTP/2 allows (RFC 9113, section 9.2.2). crypto/tls prefers them to all others.
var (
	modernRSASuites = []uint16{
		tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
		tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	}
	modernECDSASuites = []uint16{
		tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
		tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	}
	modernSuites = slices.Concat(modernECDSASuites, modernRSASuites)
)

// legacySuites are the best that TLS 1.0 and 1.1 have.
var legacySuites = []uint16{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA,
	tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA,
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA,
	tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA,
}

// ecdheCurves are those that crypto/tls has for TLS 1.2.
var ecdheCurves = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}

func cipherSuites(settings *config.ListenerTLS) []uint16 {
	switch least, _ := settings.Versions(); {
	case len(settings.Ciphers) > 0:
		return settings.Ciphers
	case least < tls.VersionTLS12:
		return slices.Concat(modernSuites, legacySuites)
	}
	return modernSuites
}

// alwaysSuitsHTTP2 need not look at versions, since no modern suite works below TLS 1.2.
func alwaysSuitsHTTP2(settings *tls.Config) bool {
	return !slices.ContainsFunc(settings.CipherSuites, func(suite uint16) bool { return !slices.Contains(modernSuites, suite) })
}

// willSuitHTTP2 foresees the version and the suite, since crypto/tls settles ALPN without regard to either.
func willSuitHTTP2(settings *tls.Config, hello *tls.ClientHelloInfo) bool {
	shares := func(version uint16) bool {
		return version <= settings.MaxVersion && slices.Contains(hello.SupportedVersions, version)
	}
	if shares(tls.VersionTLS13) {
		return true
	}
	hasCurve := slices.ContainsFunc(ecdheCurves, func(curve tls.CurveID) bool { return slices.Contains(hello.SupportedCurves, curve) })
	certificate, _ := settings.GetCertificate(hello) // the handshake asks again, and reports any error
	if !shares(tls.VersionTLS12) || !hasCurve || certificate == nil {
		return false
	}
	suites := modernECDSASuites
	if _, isRSA := certificate.PrivateKey.(*rsa.PrivateKey); isRSA {
		suites = modernRSASuites
	}
	return slices.ContainsFunc(suites, func(suite uint16) bool {
		return slices.Contains(settings.CipherSuites, suite) && slices.Contains(hello.CipherSuites, suite)
	})
}
