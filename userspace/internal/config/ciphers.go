package config

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// cipherSuites has, by OpenSSL's names, all that crypto/tls has below TLS 1.3, but for RC4 (RFC 7465).
var cipherSuites = map[string]uint16{
	"ECDHE-ECDSA-AES128-GCM-SHA256": tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
	"ECDHE-ECDSA-AES256-GCM-SHA384": tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
	"ECDHE-ECDSA-CHACHA20-POLY1305": tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	"ECDHE-ECDSA-AES128-SHA":        tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA,
	"ECDHE-ECDSA-AES256-SHA":        tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA,
	"ECDHE-ECDSA-AES128-SHA256":     tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256,
	"ECDHE-RSA-AES128-GCM-SHA256":   tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	"ECDHE-RSA-AES256-GCM-SHA384":   tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	"ECDHE-RSA-CHACHA20-POLY1305":   tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	"ECDHE-RSA-AES128-SHA":          tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA,
	"ECDHE-RSA-AES256-SHA":          tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA,
	"ECDHE-RSA-AES128-SHA256":       tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256,
	"ECDHE-RSA-DES-CBC3-SHA":        tls.TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA,
	"AES128-GCM-SHA256":             tls.TLS_RSA_WITH_AES_128_GCM_SHA256,
	"AES256-GCM-SHA384":             tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
	"AES128-SHA":                    tls.TLS_RSA_WITH_AES_128_CBC_SHA,
	"AES256-SHA":                    tls.TLS_RSA_WITH_AES_256_CBC_SHA,
	"AES128-SHA256":                 tls.TLS_RSA_WITH_AES_128_CBC_SHA256,
	"DES-CBC3-SHA":                  tls.TLS_RSA_WITH_3DES_EDE_CBC_SHA,
}

// knownSuites describes the suites of crypto/tls, by IANA's names.
var knownSuites = slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites())

// SupportsCipher reports whether tls.ciphers takes a name, which may be OpenSSL's or IANA's.
// It takes none of TLS 1.3's, which are always on.
func SupportsCipher(name string) bool { return findCipher(name) != nil }

func findCipher(name string) *tls.CipherSuite {
	name = strings.ToUpper(name)
	for _, suite := range knownSuites {
		if suite.ID == cipherSuites[name] || suite.Name == name && slices.Contains(slices.Collect(maps.Values(cipherSuites)), suite.ID) {
			return suite
		}
	}
	return nil
}

// parseCiphers reads one name, or several with colons between them, as OpenSSL writes a list.
func parseCiphers(text string) ([]*tls.CipherSuite, error) {
	var suites []*tls.CipherSuite
	for name := range strings.SplitSeq(text, ":") {
		suite := findCipher(name)
		if suite == nil {
			return nil, unsupportedCipher(name)
		}
		suites = append(suites, suite)
	}
	return suites, nil
}

func unsupportedCipher(name string) error {
	upper := strings.ToUpper(name)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(upper, part) })
	}
	switch {
	case strings.HasPrefix(upper, "TLS_AES_") || strings.HasPrefix(upper, "TLS_CHACHA20_"):
		return fmt.Errorf("%s is a cipher of TLS 1.3, whose ciphers are fixed; list only those for TLS 1.2 and below", quote(name))
	case has("!", "+", "@") || strings.HasPrefix(name, "-") || !has("-", "_"):
		return fmt.Errorf(`%s is not one cipher's name, and OpenSSL's groups and operators are not read; "openssl ciphers" expands them`, quote(name))
	case strings.HasPrefix(strings.TrimPrefix(upper, "TLS_"), "DHE") || has("RC4", "CCM", "ARIA", "CAMELLIA", "PSK", "NULL", "AES256-SHA384", "AES256-SHA256", "256_CBC_SHA384", "256_CBC_SHA256"):
		return fmt.Errorf("%s is not supported; remove it, since there is no DHE, PSK, CCM, ARIA, Camellia, RC4, or AES-256-CBC with SHA-2", quote(name))
	}
	names := slices.Sorted(maps.Keys(cipherSuites))
	if has("_") {
		for i, name := range names {
			names[i] = tls.CipherSuiteName(cipherSuites[name])
		}
	}
	return fmt.Errorf("%s is not a supported cipher; %s", quote(name), suggest(name, names))
}
