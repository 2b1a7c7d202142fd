package config

import "testing"

// Stricter parsers refuse these or read them otherwise, and a stored last good configuration may hold them.
func TestLooseSpellingsKeepTheirMeaning(t *testing.T) {
	for loose, strict := range map[string]string{
		"{engine:{workers:4}}":           "engine: {workers: 4}",
		"access_log:\n  {path: -}":       "access_log: '-'",
		"trusted_proxies:\n  [fe80::]":   "\ntrusted_proxies: 'fe80::'",
		"trusted_headers:\n[A]# comment": "trusted_headers: A",
		"client_header: |-\n  A  \nx-b:": "client_header: A",
	} {
		got, err := parseString(loose)
		expect(t, loose, err, nil)
		want := mustParse(t, strict)
		got.Sources = want.Sources
		expect(t, loose, got, want)
	}
}
