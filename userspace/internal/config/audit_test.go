package config

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

// audited spells out the words that the cases below abbreviate. The first route is on line 4.
func audited(t *testing.T, routes ...string) *Config {
	t.Helper()
	return mustParse(t, strings.NewReplacer(
		"APP", "proxy: 'http://app'", "OTHER", "proxy: 'http://other'", "OFFICE", "from: 198.18.0.0/24",
		"REFUSE", "respond: {status: 403}", "TUNNEL", "connect: 'a.test:443'",
	).Replace(withRoutes(routes...)))
}

func TestAFromThatKeepsNobodyOutBecomesAllow(t *testing.T) {
	for _, routes := range [][]string{
		{"{path: /admin, OFFICE, APP}", "{APP}"},
		{"{path: /admin, name: staff, OFFICE, APP}", "{path: /, proxy: 'http://app:80/'}"},
		{"{path: /admin, OFFICE, APP, limit: 5/s, basic_auth: f}", "{APP, limit: 5/s, basic_auth: f}"},
		{"{path: /admin, OFFICE, APP}", "{path: /static, files: /srv}", "{path_regex: '^/api/v[12]/', OTHER}", "{APP}"},
		{"{host: a, path: /admin, OFFICE, APP}", "{host: b, OTHER}", "{host: [a, c], routes: [{path: /x, OTHER}, {APP}]}"},
		{"{host: [a, b], path: /admin, OFFICE, APP}", "{host: a, APP}", "{host: b, APP}"},
		{"{path: /admin, OFFICE, routes: [{path: /admin/x, APP}, {APP}]}", "{APP}"},
		{"{path: /admin, OFFICE, files: /srv}", "{files: /srv}"},
		{"{OFFICE, TUNNEL}", "{APP}", "{TUNNEL}"},
		{"{path: /admin, OFFICE, APP}", "{from: 198.19.0.0/16, REFUSE}", "{APP}"},
	} {
		config := audited(t, routes...)
		expectProblems(t, config.Mended, `4: write "allow" in its place`)
		route := config.Listeners[0].Routes[0]
		expect(t, fmt.Sprint(routes, ": from"), len(route.Match.From), 0)
		for _, each := range append(route.Routes, route) {
			expect(t, "the office", each.Allows(netip.MustParseAddr("198.18.0.9")), true)
			expect(t, "an outsider", each.Allows(netip.MustParseAddr("198.18.1.9")), false)
		}
	}
}

func TestAFromWithAnEffectStays(t *testing.T) {
	for _, routes := range [][]string{
		{"{path: /admin, OFFICE, APP}"},
		{"{path: /admin, OFFICE, APP}", "{OTHER}"},
		{"{path: /admin, OFFICE, APP}", "{path: /admin, REFUSE}", "{APP}"},
		{"{path: /admin, OFFICE, APP}", "{methods: POST, REFUSE}", "{APP}"},
		{"{path: /admin, OFFICE, APP}", "{path: /admin, basic_auth: f, APP}", "{APP}"},
		{"{path: /admin, OFFICE, strip_prefix: true, APP}", "{path: /, strip_prefix: true, APP}"},
		{"{OFFICE, APP}", "{APP, limit: 5/s}"},
		{"{OFFICE, APP}", "{path: /admin, REFUSE}", "{APP}"},
		{"{OFFICE, APP}", "{path: /public, APP}"},
		{"{OFFICE, APP, access_log: none}", "{APP}"},
		{"{OFFICE, routes: [{path: /public, APP}]}", "{APP}"},
		{"{OFFICE, routes: [{path: /beta, OTHER}, {APP}]}", "{APP}"},
		{"{OFFICE, REFUSE}", "{REFUSE}"},
		{"{OFFICE, APP}", "{from: 198.18.0.0/16, REFUSE}", "{APP}"},
		{"{host: a, routes: [{path: /admin, OFFICE, APP}]}", "{APP}"},
	} {
		config := audited(t, routes...)
		if len(config.Mended) > 0 {
			t.Errorf("%s: %v", routes, config.Mended)
		}
	}
}

func TestEachOfSeveralOfficesStillGetsIn(t *testing.T) {
	config := audited(t, "{path: /admin, OFFICE, APP}", "{path: /admin, from: 198.18.1.0/24, APP}", "{APP}")
	expectProblems(t, config.Mended, "5: the route at c.yaml:6")
	expect(t, "the first route's from", len(config.Listeners[0].Routes[0].Match.From), 1)
}

func TestAFromThatKeepsNobodyOutOfATCPListener(t *testing.T) {
	config := mustParse(t, "listeners:\n- address: ':1'\n  protocol: tcp\n  routes:\n"+
		"  - {sni: db.test, from: 198.18.0.0/24, proxy: 'tcp://a:1'}\n  - {proxy: 'tcp://a:1'}")
	expectProblems(t, config.Mended, "5: keeps nobody out")
}

func TestRoutesThatNoRequestReaches(t *testing.T) {
	for _, c := range []struct{ routes, want []string }{
		{[]string{"{host: [a, b], APP}", "{host: a, path: /x, APP}"}, []string{"5: c.yaml:4 matches first"}},
		{[]string{"{host: '*.a.test', APP}", "{host: x.a.test, APP}", "{host: x.y.a.test, APP}"}, []string{"5: c.yaml:4 matches first"}},
		{[]string{"{host: a, APP}", "{host: b, APP}", "{host: [a, b], APP}", "{host: [a, c], APP}"}, []string{"6: matches first"}},
		{[]string{"{methods: GET, APP}", "{methods: HEAD, APP}", "{methods: POST, APP}"}, []string{"5: matches first"}},
		{[]string{"{from: 198.18.0.0/16, APP}", "{OFFICE, OTHER}"}, []string{"5: matches first"}},
		{[]string{`{path_regex: '\.php$', APP}`, "{exact_path: /a.php, OTHER}"}, []string{"5: matches first"}},
		{[]string{"{path: /a, APP}", "{host: a, routes: [{path: /a/b, APP}, {APP}]}"}, []string{"5: c.yaml:4 matches first"}},
		{[]string{"{host: a, routes: [{host: b, APP}]}"}, []string{"4: its group rules out"}},
		{[]string{"{REFUSE}", "{TUNNEL}"}, []string{"5: matches first"}},
		{[]string{"{APP}", "{routes: [{TUNNEL}]}"}, nil},
		{[]string{"{APP}", "{basic_auth: f, routes: [{OFFICE, TUNNEL}, {REFUSE}]}"}, nil},
		{[]string{"{TUNNEL}", "{APP}"}, nil},
	} {
		expectProblems(t, audited(t, c.routes...).Warnings, c.want...)
	}
}

func TestHabitsFromNginx(t *testing.T) {
	for route, want := range map[string][]string{
		"{path: /api, proxy: 'http://x:1/'}":                                 {`4: "strip_prefix: true"`},
		"{path: /api, routes: [{proxy: 'http://x:1/'}]}":                     {"4: strips no prefix"},
		"{path: /api, strip_prefix: true, proxy: 'http://x:1/'}":             nil,
		"{path: /, proxy: 'http://x:1/'}":                                    nil,
		"{path_regex: '^/a/(.*)', redirect: '/b/$1'}":                        {"4: $1 is sent as it stands"},
		"{redirect: 'https://$host$request_uri'}":                            {"4: write {host}", "4: write {uri}"},
		"{APP, request_headers: {set: {X-Ip: $remote_addr}}}":                {"4: write {client}"},
		"{APP, response_headers: {add: {X-Origin: [a, $http_origin]}}}":      {"4: $http_origin"},
		"{APP, add_prefix: /$1}":                                             {"4: $1"},
		"{APP, request_headers: {set: {X-Price: 'US$ 5, $select, $hosts'}}}": nil,
	} {
		expectProblems(t, audited(t, route).Warnings, want...)
	}
}

func TestForwardingAndGuardKeys(t *testing.T) {
	expect(t, "the default", mustParse(t, "trusted_headers: none").Forwarding, Forwarding{ClientHeader: "X-Forwarded-For"})
	for text, want := range map[string]string{
		"client_header: 'X Real'":                      "1: not one header's name",
		"trusted_headers: [X-Forwarded-*]":             "1: not one header's name",
		"trusted_headers: Content-Length":              "1: part of the protocol",
		withRoutes("{respond: {}, allow: []}"):         "4: allow",
		withRoutes("{respond: {}, allow: none}"):       "4: cannot be lifted",
		withRoutes("{files: {root: /a, hide: [a/b]}}"): "4: with no slash",
	} {
		_, err := Parse(Sources{Main: "c.yaml", Dir: "/", Files: map[string][]byte{"c.yaml": []byte(text)}})
		expectProblems(t, problemsOf(t, err), want)
	}
}
