package config

import (
	"testing"
	"time"
)

func TestHTTPVersionNarrowsWhatEachSchemeSpeaks(t *testing.T) {
	for version, want := range map[string][]string{
		"auto": {HTTP1, Negotiate},
		"1.1":  {HTTP1, HTTP1}, `"1.1"`: {HTTP1, HTTP1},
		"2": {H2C, HTTP2}, `"2"`: {H2C, HTTP2}, "2.0": {H2C, HTTP2},
	} {
		servers := mustParse(t, "upstreams: {a: {servers: ['http://a', 'https://a'], http_version: "+version+"}}").Upstreams["a"].Servers
		expect(t, version, []string{servers[0].Protocol, servers[1].Protocol}, want)
	}
}

func TestIdleTimeoutIsATimeOrNone(t *testing.T) {
	upstreams := mustParse(t, "upstreams: {a: {servers: 'http://a', idle_timeout: 4s}, b: {servers: 'http://a', idle_timeout: none}}").Upstreams
	expect(t, "timeout", upstreams["a"].IdleTimeout, 4*time.Second)
	expect(t, "unpooled", []bool{upstreams["a"].Unpooled, upstreams["b"].Unpooled}, []bool{false, true})
}

func TestMaxRequestsBringsAQueueExceptForRPC(t *testing.T) {
	for settings, want := range map[string]Queue{
		"servers: 'http://a'":                                          {},
		"servers: 'http://a', max_requests: 2":                         {1000, 10 * time.Second},
		"servers: 'tcp://a:1', max_requests: 2, queue: {length: 5}":    {5, 10 * time.Second},
		"servers: 'http://a', max_requests: 2, queue: {timeout: none}": {1000, 0},
		"servers: 'http://a', max_requests: 2, queue: none":            {},
		"servers: 'rpc://a:1', max_requests: 2":                        {},
	} {
		expect(t, settings, mustParse(t, "upstreams: {a: {"+settings+"}}").Upstreams["a"].Queue, want)
	}
}

func TestBadConnectionSettingsAreRefused(t *testing.T) {
	const servers = "upstreams:\n a:\n  servers: "
	expectRefusals(t, [][]string{
		{servers + "http://a\n  idle_timeout: 0s\n  http_version: 1.0", "4: ambiguous", "5: 1.1"},
		{servers + "http://a\n  queue: {length: 5}", "4: beyond max_requests"},
		{servers + "http://a\n  max_requests: 1\n  queue: {length: 0}", "5: 100"},
		{servers + "rpc://a:1\n  max_requests: 1\n  queue: {length: 5}", "5: do not wait"},
		{servers + "h2c://a\n  http_version: 1.1", "3: h2c is HTTP/2"},
		{servers + "https://a\n  http_version: 2\n  proxy_protocol: v2", "3: many clients"},
		{servers + "tcp://a:1\n  idle_timeout: 1s\n  http_version: 2", "4: only HTTP servers", "5: only HTTP servers"},
	})
}

func TestFastCGIKeepsNoPoolUnlessAsked(t *testing.T) {
	upstreams := mustParse(t, `
listeners: {address: ":80", routes: {proxy: "fastcgi://a:9000"}}
upstreams: {a: {servers: "fastcgi+unix:///s", health: /ping}, b: {servers: "fastcgi://a:9000", idle_timeout: 5s}}`).Upstreams
	expect(t, "unpooled", []bool{upstreams["fastcgi://a:9000"].Unpooled, upstreams["a"].Unpooled, upstreams["b"].Unpooled}, []bool{true, true, false})
}

func TestTheKeysThatChooseAServer(t *testing.T) {
	upstreams := mustParse(t, `
upstreams:
  a: {servers: [{url: "https+unix:///s", weight: 0}, {url: "https://b", backup: true}], hash: "{path}", sticky: server,
      retry_on: [404, 502-504], tls: {server_name: "{host}"}}
  b: {servers: "http://a", hash: "{client}", sticky: none, retry_on: none}`).Upstreams
	a, b := upstreams["a"], upstreams["b"]
	expect(t, "servers", []any{a.Servers[0].Weight, a.Servers[1].Backup, a.Servers[1].ServerName, a.TLS.FollowsHost}, []any{0, true, "b", true})
	expect(t, "a", []any{a.Balance, a.HashKey, a.Sticky, a.RetryOn}, []any{Hash, Template{{Placeholder: Path}}, &Sticky{Cookie: "server"}, []Range{{404, 404}, {502, 504}}})
	expect(t, "b", []any{b.Balance, b.HashKey, b.Sticky, b.RetryOn}, []any{Hash, Template(nil), (*Sticky)(nil), []Range(nil)})
}

func TestBadWaysToChooseAServerAreRefused(t *testing.T) {
	const servers = "upstreams:\n a:\n  servers: "
	expectRefusals(t, [][]string{
		{servers + "http://a\n  hash: '{uri}'\n  balance: least_requests", "4: only balance: hash"},
		{servers + "http://a\n  hash: user\n  sticky: 'a b'\n  retry_on: 200", "4: no placeholder", "5: cookie's name", "6: 400"},
		{servers + "tcp+tls://a:1\n  hash: '{uri}'\n  sticky: a\n  retry_on: 502\n  tls: {server_name: '{host}'}",
			"4: only HTTP", "5: only HTTP", "6: only HTTP", "7: only HTTP"},
		{servers + "https://a\n  tls: {server_name: '{host}.internal'}", "4: the only placeholder"},
		{servers + "https+unix:///s\n  health: /\n  tls: {server_name: '{host}'}", "5: set health.host"},
		{servers + "fastcgi://a", "3: needs a port"},
		{servers + "[fastcgi://a:1, http://a]", "3: an upstream of its own"},
		{servers + "fastcgi://a:1\n  proxy_protocol: v1\n  http_version: 2", "3: REMOTE_ADDR", "5: speak FastCGI"},
	})
}
