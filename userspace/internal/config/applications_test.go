package config

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func firstRoute(t *testing.T, route string) Route {
	t.Helper()
	return mustParse(t, withRoutes(route)).Listeners[0].Routes[0]
}

func TestFilesInBothForms(t *testing.T) {
	for text, want := range map[string]Files{
		"files: www":                    {FileTree: FileTree{Root: "/etc/cw/www"}, Index: []Index{{Name: "index.html"}}},
		"files: {root: /, index: none}": {FileTree: FileTree{Root: "/"}},
		"{path: /a, strip_prefix: yes, add_prefix: /b, files: {root: /w, index: [a, b], otherwise: 'http://a'}}": {FileTree: FileTree{Root: "/w"}, Index: []Index{{Name: "a"}, {Name: "b"}}, Otherwise: "http://a"},
	} {
		expect(t, text, *firstRoute(t, text).Files, want)
	}
}

func TestARegexpNarrowsARouteAndSoShadowsNothing(t *testing.T) {
	config := mustParse(t, withRoutes(`{path_regex: ['\.php$', ^/a], respond: {}}`, "respond: {}"))
	expect(t, "patterns", config.Listeners[0].Routes[0].Match.PathRegexps, []string{`\.php$`, "^/a"})
	expectProblems(t, config.Warnings)
}

func TestForwardAuthSplitsItsURL(t *testing.T) {
	for url, want := range map[string]ForwardAuth{
		"http://127.0.0.1:9091/verify?rd=https://a/": {Upstream: "http://127.0.0.1:9091", Target: "/verify?rd=https://a/", Host: "127.0.0.1:9091"},
		"https://auth.example":                       {Upstream: "https://auth.example", Target: "/", Host: "auth.example"},
		"http://[::1]?a":                             {Upstream: "http://[::1]", Target: "/?a", Host: "[::1]"},
		"http+unix:///run/a.sock:/oauth2/auth":       {Upstream: "http+unix:///run/a.sock", Target: "/oauth2/auth", Host: "localhost"},
	} {
		config := mustParse(t, withRoutes("{respond: {}, forward_auth: '"+url+"'}"))
		expect(t, url, *config.Listeners[0].Routes[0].Auth[0].Forward, want)
		expect(t, "servers", len(config.Upstreams[want.Upstream].Servers), 1)
		expectProblems(t, config.Warnings)
	}
}

func TestAuthenticationAndErrorPagesAddUpAndSwitchesOverride(t *testing.T) {
	children := firstRoute(t, `forward_auth: {url: 'http://a/v', copy_headers: Remote-User}
        errors: all.html
        compress: true
        access_log: none
        routes:
          - {path: /a, respond: {}, basic_auth: {file: p, realm: Staff only}, errors: {statuses: [502, 503-504], file: down.html}, compress: no, access_log: on}
          - {respond: {}}`).Routes
	forward := Auth{Forward: &ForwardAuth{"http://a", "/v", "a", nil, []string{"Remote-User"}, nil}}
	all := ErrorPage{Statuses: []Range{{400, 599}}, File: File{at(5), "/etc/cw/all.html"}}
	expect(t, "auth", children[0].Auth, []Auth{forward, {Basic: &BasicAuth{File{at(9), "/etc/cw/p"}, "Staff only"}}})
	expect(t, "pages", children[0].Errors, []ErrorPage{{Statuses: []Range{{502, 502}, {503, 504}}, File: File{at(9), "/etc/cw/down.html"}}, all})
	expect(t, "sibling's auth", children[1].Auth, []Auth{forward})
	expect(t, "sibling's pages", children[1].Errors, []ErrorPage{all})
	expect(t, "switches", []bool{children[0].Compress, children[0].NoAccessLog, children[1].Compress, children[1].NoAccessLog}, []bool{false, false, true, true})
}

func TestUpstreamsTakeWeightsProtocolsAndProbes(t *testing.T) {
	upstreams := mustParse(t, `upstreams:
  a: {servers: [{url: 'h2c://a', weight: 3}, 'h2c+unix:///s'], balance: hash, health: {}}
  b: {servers: 'https://b', proxy_protocol: v2, health: {path: '/up?a=1', every: 1s, timeout: 3s, fails: 5, passes: 1}}`).Upstreams
	a, b := upstreams["a"], upstreams["b"]
	expect(t, "servers", a.Servers, []Server{
		{at(2), "h2c://a", 3, false, H2C, false, Address{"tcp", "a:80"}, "", ""}, {at(2), "h2c+unix:///s", 1, false, H2C, false, Address{"unix", "/s"}, "", ""}})
	expect(t, "balance", []string{a.Balance, b.Balance}, []string{Hash, RoundRobin})
	expect(t, "health", []Health{*a.Health, *b.Health}, []Health{{"", "", 2 * time.Second, 2 * time.Second, 3, 2}, {"/up?a=1", "", time.Second, 3 * time.Second, 5, 1}})
	expect(t, "version", b.ProxyProtocol, 2)
	expect(t, "a connection with a PROXY header is never multiplexed", b.Servers[0].Protocol, HTTP1)
}

func TestAccessLogAndAbuse(t *testing.T) {
	for text, want := range map[string]AccessLog{
		"":                  {Format: "combined"},
		"access_log: off":   {at(1), "", "combined", nil, nil},
		"access_log: log/a": {at(1), "/etc/cw/log/a", "combined", nil, nil},
		"access_log: {path: '-', format: json, redact: token}": {at(1), "-", "json", nil, []string{"token"}},
	} {
		expect(t, text, mustParse(t, text).AccessLog, want)
	}
	expect(t, "abuse", mustParse(t, "firewall: {abuse: {ban: 1m}}").Firewall.Abuse, Abuse{time.Minute, 20})
	expect(t, "abuse", mustParse(t, "firewall: {abuse: {ban: 1m, ban_after: 3}}").Firewall.Abuse, Abuse{time.Minute, 3})
}

func TestProxyProtocolNeedsSomeoneToTrust(t *testing.T) {
	const listener = "listeners: {address: ':80', proxy_protocol: true}\n"
	for _, text := range []string{
		listener + "trusted_proxies: 192.0.2.1",
		listener + "firewall: {feeds: {source: cdn.txt, action: trust}}",
		strings.Replace(listener, ":80", "unix:/a", 1),
	} {
		expect(t, text, mustParse(t, text).Listeners[0].ProxyProtocol, true)
	}
	expectRefusals(t, [][]string{{listener + "firewall: {feeds: bad.txt}", `1: under "trusted_proxies"`}})
}

func TestACMETakesTheExactNamesOfAllRoutes(t *testing.T) {
	tls := mustParse(t, withRoutes("{host: [B.example, '*.example', 192.0.2.1], respond: {}}", "routes: {host: [a.example, b.example], respond: {}}")+
		"    tls: {acme: {email: ops@example.com, ca: ca.pem}}").Listeners[0].TLS
	expect(t, "acme", *tls.ACME, ACME{at(6), "ops@example.com", letsEncrypt, File{at(6), "/etc/cw/ca.pem"}, []string{"a.example", "b.example"}})
}

func TestBadApplicationKeys(t *testing.T) {
	cases := [][]string{
		{withRoutes("respond: {}") + "    tls: {acme: {}}", "5: has no name"},
		{withRoutes("{host: a, respond: {}}") + "    tls:\n      acme:\n        email: ops\n        directory: http://a", "7: not an address", "8: https URL"},
		{"upstreams:\n a:\n  proxy_protocol: v1\n  servers:\n  - h2c://a\n  - {url: 'http://a', weight: -1}", "5: many clients", "6: from 0 to 1000"},
		{"upstreams:\n a:\n  servers: http://a\n  balance: least_conn\n  proxy_protocol: true\n  health:\n   path: up\n   every: 0s",
			"4: least_requests", "5: v1, v2", "7: start it with a slash", "8: less than 10ms"},
		{"access_log:\n format: common", `1: needs "path"`, "2: combined"},
		{"access_log: true", "1: takes the log's path"},
		{"firewall: {abuse: {ban_after: 3}}", `1: needs "ban"`},
		{withRoutes("files: {index: a}"), `4: needs "root"`},
		{withRoutes("files: {root: /, index: ../a}"), "4: no slash"},
		{withRoutes("files: {root: /, index: {reroute: true}}"), `4: needs "name"`},
		{withRoutes("files: {root: /, fallback: index.html}"), "4: must start with a slash"},
		{withRoutes("files: {root: /, fallback: /app/}"), "4: must name a file"},
		{withRoutes("files: {root: /, try: '/a?b'}"), "4: no query"},
		{withRoutes("files: {root: /, path: /a/..}"), "4: no query"},
		{withRoutes("files: {root: /, path: /100%}"), "4: as %25"},
		{withRoutes("files: {root: /, try: /a, path: /b}"), "4: cannot be combined"},
		{withRoutes("files: {root: /, try: [" + strings.Repeat("/a,", maxTried) + "/b]}"), "4: more than 32"},
		{withRoutes("files: {root: /, symlinks: all}"), "4: unknown value"},
		{withRoutes("files: {root: /, types: {.js: a/b}}"), "4: with no dot"},
		{withRoutes("files: {root: /, types: {js: script}}"), "4: not a media type"},
		{withRoutes("files: {root: /, types: {js: a/b, JS: a/c}}"), "4: has a type already"},
		{withRoutes("files: {root: /, otherwise: {proxy: app}}"), "4: no upstream is named"},
		{withRoutes("files: {root: /, otherwise: app}"), "4: no upstream is named"},
	}
	for key, want := range map[string]string{
		"path_regex: '^/(?!a)'":                               "no look-around",
		"path_regex: ''":                                      "takes a regular expression",
		"forward_auth: auth":                                  "takes a URL",
		"forward_auth: http://a/b c":                          "percent-encode",
		"forward_auth: http://u:p@a/":                         "cannot hold a user",
		"forward_auth: none":                                  "cannot be lifted",
		"basic_auth: off":                                     "cannot be lifted",
		"basic_auth:":                                         `needs "file"`,
		`basic_auth: {file: a, realm: 'a"b'}`:                 "not a realm",
		"errors: {statuses: 200, file: a.html}":               "within 400-599",
		"access_log: /var/log/a":                              "top level",
		"forward_auth: {url: 'http://a', copy_headers: Host}": "cannot be copied",
		"forward_auth: {url: 'http://a', copy_headers: Content-Length}": "frames the message",
	} {
		cases = append(cases, []string{withRoutes("respond: {}\n        " + key), "5: " + want})
	}
	expectRefusals(t, cases)
}

func TestPasswordFilesAndPagesAreReadAndChecked(t *testing.T) {
	good := "ann:$2y$05$" + strings.Repeat("a", 53) + "\n"
	files := map[string]string{"users": good, "down.html": "down",
		"c.yaml": withRoutes("basic_auth: users\n        routes: {errors: down.html, routes: {respond: {}}}")}
	config := mustLoad(t, files)
	secrets, err := config.ReadSecrets()
	expect(t, "error", err, nil)
	expect(t, "counts", []int{len(config.Files()), len(secrets)}, []int{2, 2})
	for _, file := range config.Files() {
		expect(t, file.Path, string(secrets[file.Path]), files[filepath.Base(file.Path)])
	}

	files["users"] += "bob:$apr1$salt$digest\n"
	delete(files, "down.html")
	_, err = mustLoad(t, files).ReadSecrets()
	expectProblems(t, problemsOf(t, err), `4: users: line 2: the password of "bob"`, "5: no such file")
}

func TestAWildcardBesideACMENeedsAListedCertificate(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{"*.A.example", "b.example"}}
	cert, err := x509.CreateCertificate(nil, template, template, public, private)
	expect(t, "error", err, nil)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	expect(t, "error", err, nil)
	_, err = mustLoad(t, map[string]string{
		"pair": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})) + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"c.yaml": withRoutes("{host: ['*.a.example', c.example], respond: {}}", "{host: '*.b.example', respond: {}}") +
			"    tls: {acme: {}, certificates: {cert: pair, key: pair}}",
	}).ReadSecrets()
	expectProblems(t, problemsOf(t, err), `5: wildcard "*.b.example"`)
}
