package config

import (
	"fmt"
	"strings"
	"testing"
)

func expectRefusals(t *testing.T, cases [][]string) {
	for _, c := range cases {
		t.Run(c[1], func(t *testing.T) {
			_, err := parseString(c[0])
			expectProblems(t, problemsOf(t, err), c[1:]...)
		})
	}
}

func TestBadYAMLNamesItsLine(t *testing.T) {
	expectRefusals(t, [][]string{
		{"engine:\n\tworkers: 1", "2: indented with a tab"},
		{"engine:\n  workers: 1\n  \tdriver: auto", "3: indented with a tab"},
		{"interfaces:\n\t- eth0", "2: indented with a tab"},
		{"engine:\n\u00a0\u00a0workers: 1", "2: no-break spaces"},
		{"\xff\xfee\x00n\x00", "1: save the file as UTF-8"},
		{"engine:\n# caf\xe9", "2: save the file as UTF-8"},
		{"\n\x1b[31m", "2: control character"},
		{"engine: {}\n---\nfirewall: {}", "2: second YAML document"},
		{"engine: {}\r\n\r\n# c\r\nengine: {}\r\n", "4: the first is on line 1"},
		{"x-a: |\n  one\n\n  two\nx-b: 'a\n  b'\nx-c: a\n  b\nx-d: \"a\n\n  b\"\nx-e: >-\n  a\n\n\nnope: 1", "16: unknown key"},
		{"listeners:\n  - address: [::1]:443", `2: in quotes, as in "[::1]:443"`},
		{"trusted_proxies:\n  - ::1\n  - 2001:db8::", "3: put it in quotes"},
		{"engine:\n  workers:4", "2: space after the colon"},
		{"\nengine: {workers: 1", "2: not valid YAML"},
		{"trusted_proxies:\n- 192.0.2.1\t2", "2: tab inside"},
		{"x-a: 1\nx-b: \"a\tb\"", "2: tab inside"},
		{"? a\n: b", "1: explicit YAML keys"},
		{"x-a: &a &b c", "1: one anchor"},
		{"x-a: " + strings.Repeat("<", 257), "1: in a row"},
		{"engine:\n  workers:\u00a01", "2: no-break spaces"},
		{"```yaml\nengine: {}\n```", "1: Markdown fence"},
		{"- a", "1: found a list"},
		{"engine: *gone", `1: no anchor "&gone"`},
		{"x-a: &a [*a]", `1: no anchor "&a"`},
		{"engine:\n  <<: 3", "2: only mappings"},
		{"engine:\n  user: !env USER", "2: tags"},
		{withRoutes("respond: {}\n        host: *.example.com"), `5: put "*.example.com" in quotes`},
		{withRoutes("{redirect: https://a{uri}}"), "4: in quotes"},
		{withRoutes("redirect:\n          to: {uri}"), "5: in quotes"},
	})
}

func TestBadKeysAndValuesNameTheirLines(t *testing.T) {
	expectRefusals(t, [][]string{
		{"listenerz: []\nengine:\n  workers: 0\n  driver: iouring\n  zzz: 1\n  x-a: 1",
			`1: did you mean "listeners"?`, "3: from 1 to 1024", `4: did you mean "io_uring"?`, "5: the choices are workers, driver", "6: unknown key"},
		{"engine: {memory: 512}", "1: less than 32MiB"},
		{"engine:\n  user:\n  busy_poll: 2s\n  stop_timeout: 30", "2: has no value", "3: more than 1s", "4: a number and a unit"},
		{"engine: {workers: [1]}", "1: not a list"},
		{"firewall:\n  max_bans: none", "2: whole number"},
		{"interfaces:\n- eth0\n- name: eth0\n- a b\n- {mode: native}", "3: already used at c.yaml:2", "4: not an interface's name", `5: needs "name"`},
		{"trusted_proxies:\n- fe80::1%eth0\n- 10.0.0.0/33\n- host", "2: zone", "3: not an IP address", "4: not an IP address"},
		{"x-a: &a {addrezz: ':80'}\nlisteners: [*a, *a]", `1: did you mean "address"?`},
		{"listeners:\n- name: a", `2: needs "address"`},
		{"listeners:\n- {name: a, address: ':1'}\n- {name: a, address: ':2', protocol: udp}", "3: already used", "3: unknown value"},
		{"listeners:\n  address:\n  - 80\n  - localhost:80\n  - :0\n  - 'unix:'\n  - unix:/" + strings.Repeat("a", 107),
			`3: write ":443"`, "4: not an IP address", "5: the port", "6: does not name a socket", "7: Linux allows 107"},
		{"listeners:\n- address: :80\n- address: '[::1]:80'\n- address: 0.0.0.0:80", `3: overlaps ":80" at c.yaml:2`, "4: overlaps"},
		{"listeners:\n- address: 192.0.2.1:80\n- address: '[::ffff:192.0.2.1]:80'\n- address: :80", "3: overlaps", "4: overlaps"},
		{"listeners:\n- address: unix:a\n- address: unix:/etc/cw/a", "3: overlaps"},
		{"listeners:\n  address: :1\n  tls:", `3: needs "certificates"`},
		{"listeners:\n  address: :1\n  tls:\n    certificates:\n    - cert: a", `5: needs "key"`},
		{"upstreams:\n  a:\n  b: {servers: []}", `2: needs "servers"`, "3: at least one"},
		{"upstreams:\n  a:\n    servers: [http://a, http://a]\n    tls: {cert: x}", "3: already used", `4: both "cert" and "key"`},
		{"upstreams: {api: {servers: 'http://a'}}\n" + withRoutes("proxy: apy"), `5: did you mean "api"?`},
	})
}

func TestBadRoutes(t *testing.T) {
	var cases [][]string
	for route, want := range map[string]string{
		"{path: /a}":                                       "needs one of proxy, respond, redirect, files, php, hub, connect, reroute, routes",
		"{proxi: a}":                                       `did you mean "proxy"?`,
		"{proxy: 'http://a', respond: {}}":                 "a route does one thing",
		"{routes: []}":                                     "at least one",
		"proxy: localhost:3000":                            "write a URL",
		"proxy: http://a/b":                                "use add_prefix",
		"proxy: http://user:secret@a":                      "cannot hold a user",
		"proxy: ftp://a":                                   "unknown scheme",
		"proxy: http://a:99999":                            "the port",
		"proxy: http://::1:80":                             "brackets",
		"proxy: http://:80":                                "not a host name",
		"proxy: https+unix:///a":                           "tls.server_name",
		"respond: {status: 101}":                           "from 200 to 599",
		"respond: {status: 204, body: a}":                  "cannot have one",
		"redirect: {to: /, status: 200}":                   "301, 302",
		"redirect: /{url}":                                 `did you mean "{uri}"?`,
		"redirect: /{uri":                                  "never closed",
		"{proxy: 'http://a', strip_prefix: true}":          "what to strip",
		"{proxy: 'http://a', add_prefix: /a b}":            "percent-encode",
		"{add_prefix: /a, routes: {respond: {}}}":          "not inherited",
		"{limit: 1/s, routes: {respond: {}, limit: none}}": "cannot lift",
	} {
		cases = append(cases, []string{withRoutes(route), "4: " + want})
	}
	for key, want := range map[string]string{
		"from: []":                             "at least one",
		"from:":                                "at least one",
		"host: a.*.com":                        "first label",
		"host: '*'":                            "first label",
		"host: https://a":                      "leave out the scheme",
		"host: bücher.example":                 "xn--",
		"host: a.example, b.example":           "not a host name",
		"path: api":                            "start with a slash",
		"path: /a/*":                           "no wildcards",
		"path: /a/%2e%2e/b":                    `".." segment`,
		"exact_path: /a?b":                     "query",
		"methods: GET POST":                    "not a method",
		"max_body: 0":                          "ambiguous",
		"max_body: 10m":                        "not a size",
		"max_body: 1,5MB":                      "not a size",
		"timeouts: {stall: 0s}":                "ambiguous",
		"limit: 0.5/s":                         "not a rate",
		"limit: {name: a}":                     `needs "requests"`,
		"limit: {concurrent: 0}":               "from 1",
		"limit: {requests: 1/s, ban_after: 3}": `needs "ban"`,
		"limit: [{name: a, requests: 1/s}, {name: a, requests: 2/s}]": "other settings at c.yaml:5",
		"limit: [" + strings.Repeat("1/s, ", 17) + "]":                "at most 16",
		`request_headers: {set: {A: "a\r\nB: b"}}`:                    "line break",
		"request_headers: {set: {A B: a}}":                            "not a header's name",
		"request_headers: {set: {content-length: 1}}":                 "frames the message",
		"response_headers: {remove: Transfer-Encoding}":               "frames the message",
		"request_headers: {remove: Host}":                             "can only be set",
		"request_headers: {set: {Host: [a, b]}}":                      "can only be set",
		"request_headers: {remove: A, statuses: 200}":                 `unknown key "statuses"`,
		"response_headers: {remove: A, statuses: 399-200}":            "rising range",
	} {
		cases = append(cases, []string{withRoutes("respond: {}\n        " + key), "5: " + want})
	}
	expectRefusals(t, cases)
}

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestBounds(t *testing.T) {
	laughs, chain := "x-0: &a0 [a, a]\n", "x-0: &a0 [a]\n"
	for i := range 70 {
		laughs += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		chain += fmt.Sprintf("x-%d: &a%[1]d [*a%d]\n", i+1, i)
	}
	expectRefusals(t, [][]string{
		{strings.Repeat("#", maxFileSize+1), "0: limit of 4.0 MiB"},
		{laughs, "19: larger than 16 MiB"},
		{chain, "64: nested more than 64"},
		{"x-a: " + strings.Repeat("[", 10_000), "1: nested more than 64"},
		{strings.Repeat("- ", 10_000), "1: nested more than 64"},
		{"x-" + strings.Repeat("a", 600) + ": 1", "1: longer than 512"},
		{numbered("x-%d: 1\n", 10_001), "10001: more than 10000 keys"},
		{"x-a:\n" + strings.Repeat("-\n", 2000), "1002: have no value"},
		{numbered("x-%d:\n", 2000), "1001: have no value"},
		{"x-a: {" + numbered("k%d,", 2000) + "}", "1: have no value"},
		{withRoutes("{request_headers: {set: {A: " + strings.Repeat("a", 100_000) + "}}, routes: [" + strings.Repeat("{respond: {}},", 700) + "]}"),
			"4: inherit more than 64 MiB"},
	})

	_, err := parseString(numbered("k%d: 1\n", 1000))
	expectProblems(t, problemsOf(t, err)[maxProblems:], "0: too many errors")
}

func TestLargeFilesWithinTheBounds(t *testing.T) {
	const sites = 3000
	config := mustParse(t, "listeners:\n- address: :80\n  routes:\n"+
		numbered("  - host: h%d\n    routes:\n    - {proxy: u%[1]d, limit: 1/s}\n", sites)+
		"upstreams:\n"+numbered("  u%d:\n    servers:\n    - http://a\n", sites))
	expect(t, "sizes", []int{len(config.Listeners[0].Routes), len(config.Upstreams), len(config.Limits)}, []int{sites, sites, sites})
}
