package config

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

func streamsExample(t testing.TB) string { return readExample(t, "streams.yaml") }

// withRoutesOn is withRoutes for a listener of some protocol.
func withRoutesOn(protocol string, routes ...string) string {
	return withRoutes(routes...) + "    protocol: " + protocol + "\n"
}

func TestStreamKeysReachTheirFields(t *testing.T) {
	config := mustParse(t, streamsExample(t))
	expectProblems(t, config.Warnings)
	expect(t, "after gob", throughGob(t, config), config)
	web, tcp, rpc := config.Listeners[0], config.Listeners[1], config.Listeners[2]
	expect(t, "protocols", []string{web.Protocol, tcp.Protocol, rpc.Protocol}, []string{ProtocolHTTP, ProtocolTCP, ProtocolRPC})

	expect(t, "targets", web.Routes[0].Connect.Allow, []ConnectTarget{
		{Host: "*.example.com", Ports: Range{443, 443}},
		{Host: "*", Ports: Range{8000, 8999}},
		{Prefix: netip.MustParsePrefix("192.0.2.0/24"), Ports: Range{1, 65535}},
		{Prefix: netip.MustParsePrefix("2001:db8::/32"), Ports: Range{22, 22}},
		{Prefix: netip.MustParsePrefix("192.0.2.1/32"), Ports: Range{1, 1}},
	})
	live, short, proxied := web.Routes[1].Routes[0], web.Routes[1].Routes[1], web.Routes[1].Routes[2]
	expect(t, "hub", live.Hub, &Hub{File{at(8), "/etc/cw/hub.token"}, 7, []string{"https://app.example", "http://[::1]:443", "*"}})
	expect(t, "short hub", short.Hub, &Hub{File{at(9), "/etc/cw/hub.token"}, 100, nil})
	expect(t, "files", config.Files(), []File{live.Hub.PublishToken})
	rate := Rate{5, time.Second, 9}
	expect(t, "websocket limits", []WebSocket{web.Routes[0].WebSocket, live.WebSocket, short.WebSocket, proxied.WebSocket},
		[]WebSocket{{MaxMessage: 16 << 20}, {1024, rate}, {MaxMessage: 1024}, {Messages: rate}})

	expect(t, "sni", tcp.Routes[0].Match.SNI, []string{"db.example.com", "b.example.com"})
	expect(t, "ACME hosts", tcp.TLS.ACME.Hosts, []string{"b.example.com", "c.example.com", "db.example.com"})
	expect(t, "tcp servers", config.Upstreams["db"].Servers, []Server{
		{at(24), "tcp://a:5432", 1, false, ProtocolTCP, false, Address{"tcp", "a:5432"}, "", ""},
		{at(24), "tcp+tls+unix:///db", 1, false, ProtocolTCP, true, Address{"unix", "/db"}, "db", ""},
	})

	expect(t, "methods", rpc.Routes[0].Match.RPCMethods, []match.RPCMethods{{First: 0, Last: 0}, {First: 2, Last: 1<<32 - 1}})
	expect(t, "rpc sizes", []int64{rpc.Routes[0].Routes[0].MaxMessage, rpc.Routes[1].MaxMessage}, []int64{16 << 20, 4 << 20})
	expect(t, "rpc server", config.Upstreams["rpc+tls://a:1"].Servers, []Server{{at(20), "rpc+tls://a:1", 1, false, ProtocolRPC, true, Address{"tcp", "a:1"}, "a", ""}})
}

func TestKeysOfAnotherProtocolAreRefusedOnce(t *testing.T) {
	for key, owners := range routeKeys {
		for _, protocol := range []string{ProtocolHTTP, ProtocolTCP, ProtocolRPC} {
			_, err := parseString(withRoutesOn(protocol, "routes:\n        - proxy: "+exampleServer(protocol)+"\n          "+key+": a"))
			if !slices.Contains(owners, protocol) {
				expectProblems(t, problemsOf(t, err), fmt.Sprintf("6: %q is for %s listeners", key, owners[0]))
			} else if err != nil && (strings.Contains(err.Error(), "unknown key") || strings.Contains(err.Error(), " is for ")) {
				t.Errorf("%s does not know %s: %v", protocol, key, err)
			}
		}
	}
}

func TestBadStreamsNameTheirLines(t *testing.T) {
	tcp := func(keys string) string { return withRoutesOn("tcp", "{proxy: 'tcp://a:1', "+keys+"}") }
	rpc := func(keys string) string { return withRoutesOn("rpc", "{proxy: 'rpc://a:1', "+keys+"}") }
	hub := func(keys string) string { return withRoutes("hub: {publish_token_file: a, " + keys + "}") }
	allow := func(target string) string { return withRoutes("connect: {allow: '" + target + "'}") }
	expectRefusals(t, [][]string{
		{withRoutesOn("tcpp", "{sni: a, proxy: 'tcp://a:1'}"), `5: did you mean "tcp"?`},
		{withRoutesOn("tcp", "sni: a"), "4: needs one of proxy, routes"},
		{withRoutesOn("tcp", "respond: {}"), "4: is for http listeners"},
		{tcp("host: a"), "4: use sni"},
		{tcp("zzzzzz: a"), "4: the choices are name, from, sni, not, timeouts"},
		{tcp("sni: 192.0.2.1"), "4: addresses and ports"},
		{tcp("sni: 'a:443'"), "4: addresses and ports"},
		{tcp("sni: '*'"), "4: first label"},
		{tcp("timeouts: {response: 1s}"), "4: protocol is tcp"},
		{tcp("name: a") + "    timeouts: {idle: 1s}", "6: stall"},
		{tcp("name: a") + "    tls: {acme: {}}", `6: a "sni"`},
		{rpc("name: a") + "    tls: {acme: {}}", `6: use "certificates"`},
		{rpc("rpc_methods: 4294967296"), "4: within 0-4294967295"},
		{rpc("max_message: 16777217"), "4: to 16MiB"},
		{rpc("max_message: none"), "4: to 16MiB"},
		{rpc("max_message: 0"), "4: to 16MiB"},

		{withRoutes("proxy: tcp://a:1"), "4: speaks tcp, and http is needed"},
		{withRoutes("{respond: {}, forward_auth: 'rpc://a:1/b'}"), "4: speaks rpc"},
		{withRoutes("files: {root: a, otherwise: 'tcp://a:1'}"), "4: speaks tcp"},
		{withRoutesOn("rpc", "proxy: a") + "upstreams: {a: {servers: 'h2c://a'}}", "4: speaks http, and rpc is needed"},
		{withRoutesOn("tcp", "proxy: a") + "upstreams: {a: {servers: 'tcp://a'}}", "6: needs a port"},
		{withRoutesOn("tcp", "proxy: a:1"), "4: such as tcp://"},
		{"upstreams:\n  a:\n    servers:\n    - tcp://a:1\n    - rpc://a:1", "5: an upstream of its own"},
		{"upstreams:\n  a:\n    servers: tcp://a:1\n    health: /up", "4: only HTTP servers"},
		{"upstreams:\n  a:\n    servers: rpc://a:1\n    proxy_protocol: v1", "3: many clients on one connection"},

		{withRoutes("{respond: {}, websocket: {max_message: 0}}"), "4: ambiguous"},
		{withRoutes("{respond: {}, websocket: {messages: 5}}"), "4: not a rate"},
		{withRoutes("hub: {}"), `4: needs "publish_token_file"`},
		{hub("history: 10001"), "4: from 0 to 10000"},
		{hub("origins: app.example"), "4: not an origin"},
		{hub("origins: 'https://a/b'"), "4: not an origin"},
		{hub("origins: 'https://u@a'"), "4: not an origin"},
		{hub("origins: 'https://*.a'"), "4: not an origin"},
		{hub("origins: 'https://a:0'"), "4: the port"},
		{withRoutes("connect: {}"), `4: needs "allow"`},
		{withRoutes("connect: {allow: []}"), "4: at least one"},
		{withRoutes("{path: /a, connect: 'a:1'}"), "4: has no path"},
		{withRoutes("{methods: GET, connect: 'a:1'}"), "4: CONNECT"},
		{allow("example.com"), "4: not a host with ports"},
		{allow("https://a"), "4: not a host with ports"},
		{allow("::1:22"), "4: not a host with ports"},
		{allow("a:0"), "4: the port"},
		{allow("a.*:1"), "4: first label"},
		{allow("10.0.0.0/33:1"), "4: not an IP address"},
		{allow("[fe80::1%eth0]:1"), "4: zone"},
	})
}

func TestShadowedStreamRoutesAreWarnedOf(t *testing.T) {
	const to = "proxy: 'tcp://a:1'}"
	config := mustParse(t, withRoutesOn("tcp", "{sni: a, "+to, "{sni: b, "+to, "{sni: a, "+to, "{"+to, "{sni: c, "+to))
	expectProblems(t, config.Warnings, "6: c.yaml:4", "8: c.yaml:7")
}

func TestQuickListensForItsServersProtocol(t *testing.T) {
	for to, want := range map[string]string{"h2c://a": ProtocolHTTP, "tcp://a:1": ProtocolTCP, "rpc+unix:///a": ProtocolRPC} {
		config, err := Quick(":80", to, "")
		expect(t, "error", err, nil)
		expect(t, to, config.Listeners[0].Protocol, want)
	}
}

func TestTokensAreReadAsPeopleSaveThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	config := mustParse(t, withRoutes("hub: "+path))
	read := func(content string) (Secrets, error) {
		expect(t, "write", os.WriteFile(path, []byte(content), 0o600), nil)
		return config.ReadSecrets()
	}
	for _, content := range []string{"s3cret", "s3cret\n", byteOrderMark + " s3cret\r\n\r\n"} {
		secrets, err := read(content)
		expect(t, "error", err, nil)
		expect(t, "token", string(config.Listeners[0].Routes[0].Hub.Token(secrets)), "s3cret")
	}
	for content, want := range map[string]string{
		"": "no token", byteOrderMark + " \n": "no token",
		"s3cret\nother": "one line", "\xff\xfes\x003\x00": "UTF-8",
		strings.Repeat("s3cret", 1000): "longer than 4096",
	} {
		_, err := read(content)
		expectProblems(t, problemsOf(t, err), "4: "+want)
		expect(t, "shows the token", strings.Contains(err.Error(), "s3cret"), false)
	}
}

func TestConnectTargetsReadBackTheirParts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.IntRange(1, 65535).Draw(t, "first")
		ports := Range{first, rapid.IntRange(first, 65535).Draw(t, "last")}
		name := rapid.StringMatching(`\*|(\*\.)?[a-z]{1,9}(\.[a-z0-9]{1,9}){0,2}`).Draw(t, "name")
		addr := netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 15: rapid.Byte().Draw(t, "host")})
		prefix := netip.PrefixFrom(addr, rapid.IntRange(0, 128).Draw(t, "bits"))
		for text, want := range map[string]ConnectTarget{
			fmt.Sprintf("%s:%v", strings.ToUpper(name), ports): {Host: name, Ports: ports},
			fmt.Sprintf("[%v]:%v", prefix, ports):              {Prefix: prefix.Masked(), Ports: ports},
		} {
			got, err := parseConnectTarget(text)
			expect(t, "error", err, nil)
			expect(t, text, got, want)
		}
	})
}
