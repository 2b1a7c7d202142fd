package config

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// fataler is what testing and rapid have in common.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func parseString(text string) (*Config, error) {
	return Parse(Sources{Main: "c.yaml", Dir: "/etc/cw", Files: map[string][]byte{"c.yaml": []byte(text)}})
}

func mustParse(t fataler, text string) *Config {
	t.Helper()
	config, err := parseString(text)
	if err != nil {
		t.Fatalf("refused:\n%v\nfile:\n%s", err, text)
	}
	expectToFitSchema(t, config)
	return config
}

func expect[T any](t fataler, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// expectProblems takes each problem as "LINE: part of the message".
func expectProblems(t fataler, got []Problem, want ...string) {
	t.Helper()
	matches := len(got) == len(want)
	for i := 0; matches && i < len(want); i++ {
		line, part, _ := strings.Cut(want[i], ": ")
		matches = fmt.Sprint(got[i].Position.Line) == line && strings.Contains(got[i].Message, part)
	}
	if !matches {
		t.Fatalf("got:\n%v\nwant:\n%s", Errors(got), strings.Join(want, "\n"))
	}
}

func problemsOf(t fataler, err error) Errors {
	t.Helper()
	problems, ok := errors.AsType[Errors](err)
	if !ok {
		t.Fatalf("got %v, want Errors", err)
	}
	return problems
}

func throughGob(t fataler, config *Config) *Config {
	t.Helper()
	var wire bytes.Buffer
	var decoded Config
	if err := errors.Join(gob.NewEncoder(&wire).Encode(config), gob.NewDecoder(&wire).Decode(&decoded)); err != nil {
		t.Fatalf("gob: %v", err)
	}
	return &decoded
}

func at(line int) Position { return Position{"c.yaml", line} }

// withRoutes puts one route on each line, from line 4.
func withRoutes(routes ...string) string {
	return "listeners:\n  - address: :80\n    routes:\n      - " + strings.Join(routes, "\n      - ") + "\n"
}

func fullExample(t testing.TB) string { return readExample(t, "full.yaml") }

func readExample(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEmptyFilesGiveTheDefaults(t *testing.T) {
	for _, text := range []string{"", "\n", "# nothing\n", "---\n", "---\n...\n", byteOrderMark, "{}", "listeners:\nengine:\n", "x-a: 1", "x-a: | # c\n  a\tb\nx-b:\t'a\tb'"} {
		config := mustParse(t, text)
		expect(t, "engine", config.Engine, Engine{Driver: "auto", StopTimeout: 30 * time.Second, DrainTimeout: time.Hour})
		expect(t, "firewall", config.Firewall, Firewall{Abuse: Abuse{BanAfter: 20}, MaxBans: 250_000, SYNCookies: "auto"})
		expect(t, "listeners", config.Listeners, nil)
	}
}

func TestEveryKeyReachesItsField(t *testing.T) {
	config := mustParse(t, fullExample(t))
	expectProblems(t, config.Warnings)
	expect(t, "interfaces", config.Interfaces, []Interface{{at(1), "eth0", "auto"}, {at(1), "eth1", "native"}})
	expect(t, "engine", config.Engine, Engine{4, "epoll", "www", 2 << 30, 50 * time.Microsecond, 0, time.Hour})
	expect(t, "trusted proxies", config.TrustedProxies, []Prefix{
		{at(4), netip.MustParsePrefix("192.0.2.0/24")}, {at(5), netip.MustParsePrefix("::1/128")}})
	expect(t, "firewall", config.Firewall, Firewall{Abuse: Abuse{BanAfter: 20}, MaxBans: 1000, SYNCookies: "auto"})

	web, plain := config.Listeners[0], config.Listeners[1]
	expect(t, "addresses", web.Addresses, []Address{{"tcp", ":443"}, {"tcp6", "[::1]:8443"}, {"unix", "/etc/cw/web.sock"}, {"unix", "@web"}})
	expect(t, "tls", web.TLS, &ListenerTLS{
		Certificates: []Certificate{{File{at(11), "/etc/cw/chain.pem"}, File{at(11), "/keys/key.pem"}}}, ClientCA: File{at(12), "/etc/clients.pem"}})
	expect(t, "timeouts", web.Timeouts, ListenerTimeouts{3 * time.Second, 24 * time.Hour})
	expect(t, "default name", plain.Name, "0.0.0.0:80")
	expect(t, "default timeouts", plain.Timeouts, ListenerTimeouts{10 * time.Second, 75 * time.Second})

	app := Limit{"app", Rate{50, time.Second, 100}, 0, 10 * time.Minute, 5}
	group := Settings{
		MaxBody:         100_000_000,
		Timeouts:        RouteTimeouts{time.Second, time.Minute, time.Minute, time.Hour},
		RequestHeaders:  []HeaderEdit{{Remove, "Proxy", nil, nil, ""}, {Set, "X-Id", Template{{Text: "id-"}, {Placeholder: RequestID}}, nil, ""}},
		ResponseHeaders: []HeaderEdit{{Add, "Vary", Template{{Text: "Origin"}}, []Range{{200, 399}, {404, 404}}, ""}},
		Limits:          []Limit{app},
		WebSocket:       WebSocket{MaxMessage: 16 << 20},
		MaxMessage:      4 << 20,
	}
	expect(t, "group", web.Routes[0].Settings, group)
	expect(t, "hosts", web.Routes[0].Match.Hosts, []string{"app.example.com", "*.example.org"})
	api := group
	api.MaxBody, api.Timeouts = 0, RouteTimeouts{time.Second, 0, 5 * time.Second, 5 * time.Second}
	expect(t, "children", web.Routes[0].Routes, []Route{
		{Position: at(22), Name: "api", StripPrefix: true, AddPrefix: "/v2", Proxy: "api", Settings: api,
			Match: match.Set{Paths: []string{"/api"}, Methods: []string{"GET", "POST"}, From: []netip.Prefix{netip.MustParsePrefix("2001:db8::/32")}}},
		{Position: at(31), Match: match.Set{ExactPaths: []string{"/a b/"}}, Respond: &Respond{Status: 418, Body: "007"}, Settings: group},
		{Position: at(32), Proxy: "http://127.0.0.1:3000", Settings: group},
	})
	expect(t, "redirect", plain.Routes[0].Redirect, &Redirect{Template{{Text: "https://"}, {Placeholder: Host}, {Placeholder: URI}}, 308})
	expect(t, "limits", config.Limits, map[string]Limit{"app": app})
	expect(t, "upstreams", config.Upstreams, map[string]Upstream{
		"api": {at(36), "api",
			[]Server{
				{at(38), "https://App.Internal", 1, false, Negotiate, true, Address{"tcp", "app.internal:443"}, "api.internal", ""},
				{at(39), "http+unix:///run/app.sock", 1, false, HTTP1, false, Address{"unix", "/run/app.sock"}, "", ""}},
			UpstreamTLS{CA: File{at(40), "/etc/cw/ca.pem"}, Certificate: Certificate{File{at(40), "/etc/cw/c.pem"}, File{at(40), "/etc/cw/k.pem"}}},
			RoundRobin, nil, nil, nil, nil, 0, 0, false, 0, Queue{}},
		"http://127.0.0.1:3000": {Position: at(32), Name: "http://127.0.0.1:3000", Balance: RoundRobin,
			Servers: []Server{{at(32), "http://127.0.0.1:3000", 1, false, HTTP1, false, Address{"tcp", "127.0.0.1:3000"}, "", ""}}},
	})
}

func TestSurvivesGobAndItsOwnSources(t *testing.T) {
	for _, text := range []string{
		"", fullExample(t), "listeners: {address: ':80', routes: []}\ninterfaces: []\nupstreams: {}",
		withRoutes(`{respond: {}, request_headers: {set: {A: ""}, remove: []}, limit: []}`),
	} {
		config := mustParse(t, text)
		decoded := throughGob(t, config)
		expect(t, "after gob", decoded, config)
		rebuilt, err := Parse(decoded.Sources)
		expect(t, "error", err, nil)
		expect(t, "rebuilt", rebuilt, config)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := fullExample(t)
	for name, text := range map[string]string{
		"byte-order mark":  byteOrderMark + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"trailing spaces":  strings.ReplaceAll(clean, "\n", "  \n"),
		"trailing tabs":    strings.ReplaceAll(clean, "\n", "\t\n"),
		"comments":         strings.ReplaceAll(clean, "\n", " # naïve: [x\n"),
		"tabs and comment": strings.ReplaceAll(clean, "\n", "\t# x\n"),
		"no last line end": strings.TrimSpace(clean),
		"closing marker":   clean + "---\n# nothing more\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, want := mustParse(t, text), mustParse(t, clean)
			got.Sources = want.Sources
			expect(t, "config", got, want)
		})
	}
}

func TestTabsOnBlankAndCommentLinesMeanNothing(t *testing.T) {
	between := func(lines string) *Config {
		c := mustParse(t, strings.ReplaceAll(fullExample(t), "\n", "\n"+lines+"\n"))
		c.Sources = Sources{}
		return c
	}
	for _, line := range []string{"\t", "  \t ", " \t# a", "\t #\ta", "  # a\tb", "#\t"} {
		expect(t, "the same with "+quote(line), reflect.DeepEqual(between(line), between("")), true)
	}
}

func TestUnquotedAddresses(t *testing.T) {
	config := mustParse(t, "%YAML 1.2\n---\ntrusted_proxies: [::1, 2001:db8::/32, ::ffff:192.0.2.1]\nlisteners:\n- address: [:80, 192.0.2.1:81]\n- address: :82")
	expect(t, "proxies", fmt.Sprint(config.TrustedProxies), "[{c.yaml:3 ::1/128} {c.yaml:3 2001:db8::/32} {c.yaml:3 192.0.2.1/32}]")
	expect(t, "addresses", fmt.Sprint(config.Listeners[0].Addresses, config.Listeners[1].Addresses), "[:80 192.0.2.1:81] [:82]")
	expect(t, "bound", fmt.Sprint(config.Listeners[0].Addresses[0].AddrPorts()), "[0.0.0.0:80 [::]:80]")
}

func TestUnquotedAddressesInAListInsideBraces(t *testing.T) {
	config := mustParse(t, "firewall: {block: [::1, 2001:db8::/32,fe80::1 ,\n  ::/0, 64:ff9b::192.0.2.1, fc00::/7]}\nlisteners: {address: [:80, 192.0.2.1:81]}")
	expect(t, "block", fmt.Sprint(config.Firewall.Block),
		"[{c.yaml:1 ::1/128} {c.yaml:1 2001:db8::/32} {c.yaml:1 fe80::1/128} {c.yaml:2 ::/0} {c.yaml:2 64:ff9b::c000:201/128} {c.yaml:2 fc00::/7}]")
	expect(t, "addresses", fmt.Sprint(config.Listeners[0].Addresses), "[:80 192.0.2.1:81]")
}

func TestAddressesThatDoNotOverlap(t *testing.T) {
	mustParse(t, `listeners: {address: ["0.0.0.0:80", "[::]:80", "192.0.2.1:81", "192.0.2.2:81", "[::]:81", ":82", "unix:a", "unix:@a"]}`)
}

func TestOwnKeysBeatMergedOnesAndEarlierMergesBeatLater(t *testing.T) {
	config := mustParse(t, `
x-a: &a {workers: 1, driver: epoll}
x-b: &b
  workers: 2
  driver: io_uring
  user: &name bee
engine:
  workers: 3
  <<: [*a, *b]
interfaces: *name`)
	expect(t, "engine", config.Engine, Engine{Workers: 3, Driver: "epoll", User: "bee", StopTimeout: 30 * time.Second, DrainTimeout: time.Hour})
	expect(t, "interfaces", config.Interfaces, []Interface{{at(10), "bee", "auto"}})
}

func TestEditsAndLimitsAddUpWithoutLeakingToSiblings(t *testing.T) {
	group := mustParse(t, withRoutes(`
        request_headers: [{remove: [A, B]}, {remove: C}]
        limit: {name: all, requests: 9/s}
        routes:
          - {path: /x, respond: {}, request_headers: {set: {X: [1, 2]}}, limit: [{name: x, requests: 1/m}, {name: all, requests: 9/s}]}
          - {path: /y, respond: {}, request_headers: {add: {Y: 1}}, limit: {name: y, requests: 1/m}}`)).Listeners[0].Routes[0]
	summary := func(route Route) (text string) {
		for _, edit := range route.RequestHeaders {
			text += []string{Set: "=", Add: "+", Remove: "-"}[edit.Operation] + edit.Name
		}
		for _, limit := range route.Limits {
			text += " " + limit.Name
		}
		return text
	}
	expect(t, "routes", []string{summary(group), summary(group.Routes[0]), summary(group.Routes[1])},
		[]string{"-A-B-C all", "-A-B-C=X+X all x", "-A-B-C+Y all y"})
}

func TestUnnamedLimitsKeepTheirNamesAndStayApart(t *testing.T) {
	const login = "{path: /login, respond: {}, limit: 5/m}"
	before := mustParse(t, withRoutes(login)).Listeners[0].Routes[0].Limits[0]
	after := mustParse(t, "# moved\n"+withRoutes(
		"{path: /login, methods: PUT, respond: {}, limit: 5/m}",
		"{path: /login, proxy: 'http://a', limit: [9/s, 5/m, 5/m]}"))
	expect(t, "limit", after.Listeners[0].Routes[1].Limits[1], before)
	expect(t, "distinct limits", len(after.Limits), 4)
	expect(t, "readable", strings.HasPrefix(before.Name, ":80 /login #"), true)
}

func TestWarnings(t *testing.T) {
	route := func(match string) string { return "{respond: {}, " + match + "}" }
	for text, want := range map[string][]string{
		withRoutes(route("name: all"), route("path: /a")):                                                        {"5: the one at c.yaml:4 matches first"},
		withRoutes(route("path: /a/"), route("path: /ab"), route("exact_path: /a/b")):                            {"6: c.yaml:4 matches first"},
		withRoutes(route("host: a"), route("host: b"), route("host: A, methods: GET")):                           {"6: c.yaml:4 matches first"},
		withRoutes(route("from: ::1, compress: on"), route("methods: GET"), route("path: /a"), route("name: x")): nil,
		withRoutes(route("path: /a"), route("path: [/a/b, /c]")):                                                 nil,
		withRoutes("{path: /a/b, routes: [" + route("path: /c") + "," + route("path: /a") + "]}"):                {"4: whole path"},
		"listeners: {address: ':80'}":                                      {"1: no routes"},
		"trusted_proxies:\n- ::1\n- 0.0.0.0/0":                             {"3: any client"},
		"upstreams:\n a:\n  servers: http://a\n  tls: {ca: x, verify: no}": {"2: no route uses", "4: ca has no effect", "4: tls has no effect"},
	} {
		expectProblems(t, mustParse(t, text).Warnings, want...)
	}
}

func TestLoadResolvesPathsBesideTheFileOrAs(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	expect(t, "write", os.WriteFile("c.yaml", []byte("listeners: {address: ':1', tls: {certificates: {cert: a, key: b}}}"), 0o600), nil)
	for as, want := range map[string]string{"": filepath.Join(dir, "a"), "/etc/x/y.yaml": "/etc/x/a"} {
		config, err := Load("c.yaml", Options{As: as})
		expect(t, "error", err, nil)
		expect(t, "file", config.Listeners[0].TLS.Certificates[0].Cert, File{at(1), want})
	}
	for path, want := range map[string]string{"missing": "0: no such file", ".": "0: is a directory", "/dev/zero": "0: limit of 4.0 MiB"} {
		_, err := Load(path, Options{})
		expectProblems(t, problemsOf(t, err), want)
	}
}

func TestQuick(t *testing.T) {
	config, err := Quick(":8080", "https://[::1]/", "eth0")
	expect(t, "error", err, nil)
	expect(t, "interface", config.Interfaces[0].Name, "eth0")
	expect(t, "address", config.Listeners[0].Addresses, []Address{{"tcp", ":8080"}})
	expect(t, "server", config.Upstreams[config.Listeners[0].Routes[0].Proxy].Servers[0].Address, Address{"tcp", "[::1]:443"})
	expect(t, "after gob", throughGob(t, config), config)

	for flag, args := range map[string][3]string{
		"--listen": {"80", "http://a", ""}, "--to": {":80", "a:80", ""}, "--interface": {":80", "http://a", "a/b"},
	} {
		_, err := Quick(args[0], args[1], args[2])
		expect(t, "position", problemsOf(t, err)[0].Position.String(), flag)
	}
}

func TestEveryGuideHasExamplesThatLoad(t *testing.T) {
	const docs = "../../../docs/"
	guides := must.Get(filepath.Glob(docs + "guide/*.md"))
	expect(t, "there are guides", len(guides) > 0, true)
	for _, page := range append(guides, docs+"reference/configuration.md", docs+"../README.md") {
		t.Run(filepath.Base(page), func(t *testing.T) {
			examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(must.Get(os.ReadFile(page)), -1)
			expect(t, "has examples", len(examples) > 0, true)
			for _, example := range examples {
				expectProblems(t, mustParse(t, string(example[1])).Warnings)
			}
		})
	}
}
