package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

// writeTree returns the path of c.yaml, in a directory whose name looks like a pattern.
func writeTree(t testing.TB, files map[string]string) string {
	dir := filepath.Join(t.TempDir(), "[etc]")
	for name, text := range files {
		path := filepath.Join(dir, name)
		expect(t, "mkdir", os.MkdirAll(filepath.Dir(path), 0o700), nil)
		expect(t, "write", os.WriteFile(path, []byte(text), 0o600), nil)
	}
	return filepath.Join(dir, "c.yaml")
}

func mustLoad(t *testing.T, files map[string]string) *Config {
	t.Helper()
	config, err := Load(writeTree(t, files), Options{})
	expect(t, "load", err, nil)
	expectToFitSchema(t, config)
	return config
}

var siteFiles = map[string]string{
	"c.yaml": withRoutes("{host: first, respond: {}}", "include: sites/*", "include: [none/*.yaml, 'apps/*/site.yaml']", "respond: {}") +
		"trusted_proxies: {include: proxies.yaml}\nx-unused: [{include: missing.yaml}]",
	"sites/b.yaml":     byteOrderMark + "# two\r\n- {host: b, files: www}\r\n- include: ../more/*.yaml\r\n",
	"sites/a.yaml":     "host: a\nrespond: {}",
	"sites/empty.yaml": "",
	"sites/.#a.yaml":   "an editor's lock",
	"sites/old/z.yaml": "not matched",
	"more/c.yaml":      "{host: c, respond: {}}",
	"apps/d/site.yaml": "{host: d, respond: {}}",
	"apps/e/other":     "not matched",
	"apps/readme":      "not a directory",
	"proxies.yaml":     "[192.0.2.1, 192.0.2.2]",
}

func TestIncludesSpliceInOrderAndKeepTheirOwnPlace(t *testing.T) {
	config := mustLoad(t, siteFiles)
	routes := config.Listeners[0].Routes
	var hosts []string
	for _, route := range routes {
		hosts = append(hosts, route.Match.Hosts...)
	}
	expect(t, "hosts", hosts, []string{"first", "a", "b", "c", "d"})
	expect(t, "position", routes[2].Position, Position{config.Sources.Dir + "/sites/b.yaml", 2})
	expect(t, "root", routes[2].Files.Root, config.Sources.Dir+"/sites/www")
	expect(t, "proxies", len(config.TrustedProxies), 2)
}

func TestIncludesAreRebuiltWithoutTheDisk(t *testing.T) {
	config := mustLoad(t, siteFiles)
	expect(t, "remove", os.RemoveAll(config.Sources.Dir), nil)
	decoded := throughGob(t, config)
	expect(t, "after gob", decoded, config)
	rebuilt, err := Parse(decoded.Sources)
	expect(t, "error", err, nil)
	expect(t, "rebuilt", rebuilt, config)
}

func TestAsMovesIncludesToo(t *testing.T) {
	config, err := Load(writeTree(t, map[string]string{"c.yaml": siteFiles["c.yaml"]}), Options{As: writeTree(t, siteFiles)})
	expect(t, "error", err, nil)
	expect(t, "routes", len(config.Listeners[0].Routes), 6)
}

func TestBadIncludesNameTheirFileAndLine(t *testing.T) {
	deep, wide := map[string]string{}, map[string]string{"a": strings.Repeat("- include: b\n", 40), "b": strings.Repeat("#", 1<<20)}
	for i := range 10 {
		deep[strings.Repeat("a", i+1)] = "include: " + strings.Repeat("a", i+2)
	}
	for want, files := range map[string]map[string]string{
		"c.yaml:4: no such file":        {},
		"c.yaml:4: is a directory":      {"a/b": ""},
		`a:2: did you mean "proxy"?`:    {"a": "- respond: {}\n- proxi: b"},
		"a:1: not valid YAML":           {"a": "{"},
		"a:1: no other key":             {"a": "{include: b, path: /}"},
		"a:1: square brackets":          {"a": "include: 'b['"},
		"a:1: at least one value":       {"a": "{respond: {}, from: {include: 'none/*'}}"},
		"a:1: not printable":            {"a": "include: b*", "b\x1b": ""},
		"b:1: includes itself":          {"a": "routes: {include: b}", "b": "include: ./a"},
		"aaaaaaaa:1: more than 8 deep":  deep,
		"a:32: add up to more than 32 ": wide,
	} {
		files["c.yaml"] = withRoutes("include: a")
		_, err := Load(writeTree(t, files), Options{})
		file, rest, _ := strings.Cut(want, ":")
		expectProblems(t, problemsOf(t, err), rest)
		expect(t, want, filepath.Base(problemsOf(t, err)[0].Position.File), file)
	}
}

func TestAMatchThatCannotBeReadIsNeverSkipped(t *testing.T) {
	for want, create := range map[string]func(path string) error{
		"4: not a regular file": func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"4: no such file":       func(path string) error { return os.Symlink("gone", path) },
		"4: cannot list":        func(path string) error { return os.Symlink("loop", filepath.Dir(path)+"/loop") },
	} {
		main := writeTree(t, map[string]string{"c.yaml": withRoutes("include: [a*, loop/*]")})
		expect(t, "create", create(filepath.Dir(main)+"/a"), nil)
		_, err := Load(main, Options{})
		expectProblems(t, problemsOf(t, err), want)
	}
}

func TestAListMeansTheSameHoweverItIsSplitIntoFiles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.StringMatching(`h[a-z]{1,3}`), 1, 20).Draw(t, "hosts")
		files := map[string][]byte{"c.yaml": []byte(withRoutes("{respond: {}, host: {include: '*/*'}}"))}
		part := 0
		for _, host := range want {
			part += rapid.IntRange(0, 4).Draw(t, "step")
			name := fmt.Sprintf("/etc/%d/%d", part/10, part%10)
			files[name] = fmt.Appendf(files[name], "- %s\n", host)
		}
		config, err := Parse(Sources{Main: "c.yaml", Dir: "/etc", Files: files})
		expect(t, "error", err, nil)
		expect(t, "hosts", config.Listeners[0].Routes[0].Match.Hosts, want)
	})
}

func BenchmarkTenThousandHosts(b *testing.B) {
	const hosts, site = 10_000, "- host: h%d.example.com\n  routes:\n  - {path: /assets, files: www}\n  - proxy: http://192.0.2.1:1%04[1]d\n"
	const main = "listeners: {address: ':443', tls: {acme: {}}, routes: {include: 'sites/*'}}"
	many := map[string]string{"c.yaml": main}
	for i := range hosts {
		many[fmt.Sprint("sites/", i)] = fmt.Sprintf(site, i)
	}
	for name, files := range map[string]map[string]string{"one file": {"c.yaml": main, "sites/all": numbered(site, hosts)}, "a file each": many} {
		path := writeTree(b, files)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				config, err := Load(path, Options{})
				expect(b, "error", err, nil)
				expect(b, "hosts", len(config.Listeners[0].TLS.ACME.Hosts), hosts)
			}
		})
	}
}
