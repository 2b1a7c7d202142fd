package config

import (
	"crypto/tls"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func withTLS(keys string) string {
	return "listeners: {address: ':443', routes: {respond: {}}, tls: {certificates: {cert: c, key: k}, " + keys + "}}"
}

func TestTLSKeysReachTheirFields(t *testing.T) {
	config := mustParse(t, withTLS(`min_version: 1.2, max_version: "1.2", unknown_names: refuse, client_ca: ca, client_auth: optional,
  ciphers: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, "ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-AES128-GCM-SHA256"]`))
	expectProblems(t, config.Warnings)
	got := *config.Listeners[0].TLS
	got.Certificates, got.ClientCA = nil, File{}
	expect(t, "tls", got, ListenerTLS{
		ClientAuthOptional: true, RefusesUnknownNames: true, MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12,
		Ciphers: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256},
	})
}

func TestDoubtfulTLSIsWarnedOf(t *testing.T) {
	for keys, want := range map[string][]string{
		"min_version: 1.0":                               {"1: TLS 1.0 is deprecated"},
		"min_version: 1.3, ciphers: AES128-SHA":          {"1: has no effect"},
		"ciphers: AES128-SHA":                            {"1: TLS_RSA_WITH_AES_128_CBC_SHA"},
		"min_version: 1.1,\n ciphers: AES128-GCM-SHA256": {"1: deprecated", "2: no client can use TLS 1.1"},
	} {
		expectProblems(t, mustParse(t, withTLS(keys)).Warnings, want...)
	}
}

func TestBadTLSAndRequestLinesAreRefused(t *testing.T) {
	expectRefusals(t, [][]string{
		{withTLS("min_version: TLSv1.2"), "1: the choices are 1.0, 1.1, 1.2, 1.3"},
		{withTLS("max_version: 1.1"), "1: below min_version"},
		{withTLS("client_auth: optional"), `1: needs "client_ca"`},
		{withTLS("ciphers: []"), "1: at least one"},
		{withTLS("ciphers: TLS_AES_128_GCM_SHA256"), "1: TLS 1.3, whose ciphers are fixed"},
		{withTLS("ciphers: 'HIGH:!aNULL'"), "1: groups and operators"},
		{withTLS("ciphers: DHE-RSA-AES128-GCM-SHA256"), "1: there is no DHE"},
		{withTLS("ciphers: TLS_RSA_WITH_RC4_128_SHA"), "1: is not supported"},
		{withTLS("ciphers: ECDHE-RSA-AES128-GCM-SHA265"), `1: did you mean "ECDHE-RSA-AES128-GCM-SHA256"`},
		{withTLS("min_version: 1.0, max_version: 1.1, ciphers: AES128-GCM-SHA256"), "1: max_version rules out"},
		{"listeners: {address: ':80', max_request_line: 1023}", "1: from 1KiB to 64KiB"},
		{"listeners: {address: ':80', protocol: tcp, max_request_line: 8KiB}", "1: is for http listeners"},
	})
}

func TestEveryCipherOfGoHasBothNames(t *testing.T) {
	for _, suite := range knownSuites {
		usable := slices.Contains(suite.SupportedVersions, tls.VersionTLS12) && !strings.Contains(suite.Name, "RC4")
		expect(t, suite.Name, SupportsCipher(suite.Name), usable)
	}
	rapid.Check(t, func(t *rapid.T) {
		suite := rapid.SampledFrom(knownSuites).Draw(t, "suite")
		for name, id := range cipherSuites {
			if id == suite.ID {
				both, err := parseCiphers(strings.ToLower(name) + ":" + suite.Name)
				expect(t, "error", err, nil)
				expect(t, name, both, []*tls.CipherSuite{suite, suite})
			}
		}
	})
}

func FuzzCiphers(f *testing.F) {
	f.Add("AES128-SHA:TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")
	f.Add("HIGH::!aNULL")
	f.Fuzz(func(t *testing.T, text string) {
		suites, err := parseCiphers(text)
		if err == nil && len(suites) != strings.Count(text, ":")+1 {
			t.Fatalf("%q gave %d ciphers", text, len(suites))
		}
	})
}
