package config

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/schema"
)

// tlsVersions are in the order of their numbers, from tls.VersionTLS10 up.
var tlsVersions = []string{"1.0", "1.1", "1.2", "1.3"}

func (d *decoder) decodeListenerTLS(n *node, listener Listener) *ListenerTLS {
	if n == nil {
		return nil
	}
	var settings ListenerTLS
	s := n.section()
	certificates := s.get("certificates")
	settings.ACME = decodeACME(s.get("acme"), listener)
	if settings.ACME == nil && certificates == nil {
		s.lacks(`"certificates" or "acme"`)
	}
	list := certificates.filledList
	if settings.ACME != nil {
		list = certificates.list
	}
	for _, item := range list() {
		pair := item.section()
		settings.Certificates = append(settings.Certificates, Certificate{decodeFile(pair.require("cert")), decodeFile(pair.require("key"))})
		pair.finish()
	}
	unknownNames, _ := parse(s.get("unknown_names"), oneOf("first", "refuse"))
	settings.RefusesUnknownNames = unknownNames == "refuse"
	decodeClientAuth(s, &settings)
	d.decodeTLSVersions(s, &settings)
	d.decodeCiphers(s.get("ciphers"), &settings)
	s.finish()
	return &settings
}

func decodeClientAuth(s *section, settings *ListenerTLS) {
	authorities, mode := s.get("client_ca"), s.get("client_auth")
	settings.ClientCA = decodeFile(authorities)
	text, ok := parse(mode, oneOf("require", "optional"))
	if ok && authorities == nil {
		mode.fail(`needs "client_ca", the authorities to verify clients against`)
	}
	settings.ClientAuthOptional = text == "optional"
}

func (d *decoder) decodeTLSVersions(s *section, settings *ListenerTLS) {
	lowest, highest := s.get("min_version"), s.get("max_version")
	read(lowest, &settings.MinVersion, parseTLSVersion)
	read(highest, &settings.MaxVersion, parseTLSVersion)
	switch least, most := settings.Versions(); {
	case most < least:
		highest.fail("%s is below min_version, which is %s", tls.VersionName(most), tls.VersionName(least))
	case least < tls.VersionTLS12:
		d.warn(lowest.position, "min_version: %s is deprecated (RFC 8996), and has only weak ciphers; keep it only for clients that have nothing newer", tls.VersionName(least))
	}
}

func parseTLSVersion(text string) (uint16, error) {
	if !slices.Contains(tlsVersions, text) {
		return 0, expecting(fmt.Errorf("%s is not a version of TLS; the choices are %s", quote(text), strings.Join(tlsVersions, ", ")), schema.Enum(tlsVersions...))
	}
	return tls.VersionTLS10 + uint16(slices.Index(tlsVersions, text)), nil
}

func (d *decoder) decodeCiphers(n *node, settings *ListenerTLS) {
	var versions []uint16 // that have a cipher
	var weak []string
	for _, suite := range slices.Concat(parseList(n, parseCiphers)...) {
		if slices.Contains(settings.Ciphers, suite.ID) {
			continue
		}
		settings.Ciphers, versions = append(settings.Ciphers, suite.ID), append(versions, suite.SupportedVersions...)
		if suite.Insecure {
			weak = append(weak, suite.Name)
		}
	}
	switch least, most := settings.Versions(); {
	case len(settings.Ciphers) == 0:
	case least == tls.VersionTLS13:
		d.warn(n.position, "ciphers: has no effect, since min_version is 1.3, whose ciphers are fixed")
	case most < tls.VersionTLS12 && !slices.Contains(versions, most):
		n.fail("all of these need TLS 1.2, which max_version rules out")
	case !slices.Contains(versions, least):
		d.warn(n.position, "ciphers: all of these need TLS 1.2, so no client can use %s; add one such as ECDHE-RSA-AES128-SHA", tls.VersionName(least))
	case len(weak) > 0:
		d.warn(n.position, "ciphers: these lack forward secrecy or have known attacks: %s", strings.Join(weak, ", "))
	}
}
