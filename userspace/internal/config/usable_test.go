package config

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyWhatNeedsABadFileDoesWithoutIt(t *testing.T) {
	const good, bad = "{cert: cert, key: key}", "{cert: gone, key: key}"
	for name, test := range map[string]struct {
		listener, rest string
		stopped        bool
		certificates   int
	}{
		"one certificate of two":  {listener: "tls: {certificates: [" + bad + ", " + good + "]}", certificates: 1},
		"the only certificate":    {listener: "tls: {certificates: [" + bad + "]}", stopped: true},
		"a key of another":        {listener: "tls: {certificates: [{cert: cert, key: other-key}]}", stopped: true},
		"a certificate with ACME": {listener: `tls: {acme: {}, certificates: [` + bad + `]}, routes: [{host: [a.test, "*.b.test"], proxy: "http://a"}]`},
		"a wildcard with none":    {listener: `tls: {acme: {}, certificates: [` + good + `]}, routes: [{host: [a.test, "*.b.test"], proxy: "http://a"}]`, stopped: true},
		"the client CA":           {listener: "tls: {certificates: [" + good + "], client_ca: key}", stopped: true},
		"a group's passwords":     {listener: `routes: [{basic_auth: {file: gone}, routes: [{proxy: "http://a"}]}]`, stopped: true},
		"a token":                 {listener: "routes: [{hub: {publish_token_file: gone}}]", stopped: true},
		"a fallback's CA": {
			listener: "routes: [{files: {root: /srv, otherwise: a}}]", rest: "upstreams: {a: {servers: https://a, tls: {ca: gone}}}", stopped: true,
		},
		"an unused upstream's CA": {listener: `routes: [{proxy: "http://b"}]`, rest: "upstreams: {a: {servers: https://a, tls: {ca: gone}}}"},
		"a feed's CA":             {listener: `routes: [{proxy: "http://b"}]`, rest: "firewall: {feeds: [{source: https://a/list, ca: gone}]}"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			cert, key := newPair(t)
			_, otherKey := newPair(t)
			text := "listeners:\n  - {address: ':443', " + test.listener + "}\n  - {address: ':444', tls: {certificates: [" + good + "]}}\n" + test.rest
			for name, content := range map[string]string{"cert": cert, "key": key, "other-key": otherKey, "c.yaml": text} {
				expect(t, "write", os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600), nil)
			}
			written, err := Load(filepath.Join(dir, "c.yaml"), Options{})
			expect(t, "load", err, nil)

			part, secrets, faults := written.Usable(nil)
			first := part.Listeners[0]
			expect(t, "has faults", len(faults) > 0, true)
			expect(t, "stopped", len(first.Addresses) == 0, test.stopped)
			if first.TLS != nil {
				expect(t, "certificates", len(first.TLS.Certificates), test.certificates)
			}
			expect(t, "the other listener", part.Listeners[1], written.Listeners[1])
			expect(t, "files", len(secrets), len(part.Files()))
			again, _ := Parse(written.Sources)
			expect(t, "the original", written, again)
		})
	}
}
