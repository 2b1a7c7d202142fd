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
