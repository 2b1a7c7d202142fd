package web

import (
	"errors"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

func expectGists(t *testing.T, c *wire, want map[string]string) {
	t.Helper()
	for line, gist := range want {
		if strings.HasPrefix(line, "/") {
			line = "GET " + line
		}
		expect(t, line, c.ask("a", line).gist(), gist)
	}
}

func TestTheFallbackAnswersForMissingAndHiddenFilesAlike(t *testing.T) {
	root := site(t, "index.html", "a.js", ".env", "a.php", "d/index.html", "bare/a", "sub/page")
	expect(t, "linking", os.Symlink(site(t, "secret")+"/secret", root+"/out"), nil)
	c := startEdge(t, `
  - {path: /short, strip_prefix: true, files: {root: %[1]q, fallback: /index.html}}
  - {path: /long, strip_prefix: true, add_prefix: /sub, files: {root: %[1]q, fallback: /long/page}}
  - {path: /dot, files: {root: %[1]q, fallback: /.env}}
  - {path: /source, files: {root: %[1]q, fallback: /a.php}}
  - {path: /folder, files: {root: %[1]q, fallback: /d}}
  - {path: /gone, files: {root: %[1]q, fallback: /none, otherwise: {respond: {body: rest}}}}
  - files: {root: %[1]q, fallback: /index.html}`, root).dial()
	expectGists(t, c, map[string]string{
		"/a.js": "a.js", "/users/7?a": "index.html", "/.env": "index.html", "/a.php": "index.html", "/out": "index.html",
		"/bare": "index.html", "/bare/": "index.html", "/d": "301 /d/", "/d/": "d/index.html", "POST /users/7": "405",
		"/short/x/y": "index.html", "/short/a.js": "a.js", "/long/x": "sub/page",
		"/dot": "404", "/source": "404", "/folder": "404", "/gone": "rest", "POST /gone": "rest",
	})
}

func TestTheFallbackIsNeverTakenForTheMissingFile(t *testing.T) {
	root := site(t, "index.html", "old.js")
	c := startEdge(t, "[{files: {root: %q, fallback: /index.html}}]", root).dial()
	fields := func(a answer) string {
		return a.Header.Get("Cache-Control") + "|" + a.Header.Get("Accept-Ranges")
	}
	old := c.get("/old.js")
	expect(t, "a real file's fields", fields(old), "|bytes")
	expect(t, "removing", os.Remove(root+"/old.js"), nil)
	for _, field := range []string{"If-Modified-Since: " + time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), "If-None-Match: " + old.Header.Get("ETag"), "Range: bytes=2-"} {
		got := c.get("/old.js", field)
		expect(t, field, got.gist()+" "+fields(got)+got.Header.Get("Last-Modified"), "index.html no-cache|")
	}
	again := c.get("/old.js", "If-None-Match: "+c.get("/old.js").Header.Get("ETag"))
	expect(t, "revalidating", again.gist()+" "+fields(again), "304 no-cache|")
	expect(t, "the same file by its name", fields(c.get("/index.html")), "|bytes")
}

func TestTryTakesTheFirstPathOfTheRightKind(t *testing.T) {
	root := site(t, "a", "a.html", "b.html", "b/index.html", "d/index.html", "100% ?.html", "q/x", "q/.x", "last", "in/own")
	c := startEdge(t, `
  - {path: /file, strip_prefix: true, files: {root: %[1]q, try: "{current_path}"}}
  - {path: /in, strip_prefix: true, files: {root: %[1]q, try: ["{current_path}.html", "{current_path}/", /in/own, /last]}}
  - {path: /pick, files: {root: %[1]q, try: ["/q/{query.f}", /d/]}}
  - files: {root: %[1]q, try: ["{current_path}", "{current_path}.html", "{current_path}/"]}`, root).dial()
	expectGists(t, c, map[string]string{
		"/a": "a", "/b": "b.html", "/b/": "b/index.html", "/d?x": "301 /d/?x", "/d/": "d/index.html", "/100%25%20%3F": "100% ?.html",
		"/none": "404", "/a/": "404", "/q": "404", "POST /a": "405",
		"/file/a": "a", "/file/d": "404", "/file/d/": "404",
		"/in/a": "a.html", "/in/d": "301 /in/d/", "/in/none": "last",
		"/pick?f=x": "q/x", "/pick?f=.x": "d/index.html", "/pick?f=../a": "d/index.html", "/pick?f=x%00": "d/index.html", "/pick": "d/index.html",
	})
}

func TestAnotherPathThanTheRequestsPassesItsOwnGuards(t *testing.T) {
	root := site(t, "secret.html", "denied.html", "open.html", "app/index.html")
	c := startEdge(t, `
  - {exact_path: [/secret.html, /absent.html, /index.html, /shut/index.html], allow: [198.18.0.1], files: %[1]q}
  - {exact_path: /denied.html, respond: {status: 410}}
  - {path: /falls, files: {root: %[1]q, fallback: /secret.html}}
  - {path: /chosen, files: {root: %[1]q, path: /secret.html}}
  - {path: [/app, /shut], strip_prefix: true, add_prefix: /app, files: {root: %[1]q, fallback: /index.html}}
  - files: {root: %[1]q, try: "{current_path}.html"}`, root).dial()
	expectGists(t, c, map[string]string{
		"/open": "open.html", "/secret": "403", "/denied": "410", "/absent": "404", "/falls": "403", "/chosen": "secret.html",
		"/app/x": "app/index.html", "/shut/x": "403",
	})
}

func TestPathNamesTheFileAndNeverLeavesTheRoot(t *testing.T) {
	base := site(t, "secret", "root/a b", "root/.env", "root/d/index.html")
	c := startEdge(t, `
  - {exact_path: [/, /one], files: {root: %[1]q, path: /a%%20b}}
  - {path_regex: "^/img(.*)", files: {root: %[1]q, path: "/{1}"}}`, base+"/root").dial()
	expectGists(t, c, map[string]string{
		"/": "root/a b", "/one": "root/a b", "/img/a%20b": "root/a b", "/imga%20b": "root/a b", "/img/a%2520b": "404", "/img/d": "301 /img/d/", "/img/d/": "root/d/index.html",
		"/img../secret": "404", "/img.env": "404", "/img/a%20b/": "404",
	})
}

func TestAnIndexMayBeRoutedAgain(t *testing.T) {
	root := site(t, "a b/index.php", "both/index.html", "both/index.php", "late/index.php", "late/last.html", "odd/index.php/x")
	c := startEdge(t, `
  - {path_regex: '\.php$', respond: {template: "{method} {current_path}{?current_query}"}}
  - {path: /in, strip_prefix: true, files: &site {root: %[1]q, index: [index.html, {name: index.php, reroute: true}, last.html]}}
  - {path: /tried, files: {root: %[1]q, try: /late/, index: {name: index.php, reroute: true}}}
  - files: *site`, root).dial()
	expectGists(t, c, map[string]string{
		"/a%20b/?q": "GET /a b/index.php?q", "POST /late/": "POST /late/index.php", "/late": "301 /late/", "/in/late/": "GET /in/late/index.php",
		"/both/": "both/index.html", "POST /both/": "405", "/odd/": "404", "/tried": "GET /late/index.php",
	})
}

func TestANestedRouteTakesWhatNoFileAnswers(t *testing.T) {
	c := startEdge(t, `
  - {path: /shut, files: {root: %[1]q, otherwise: {allow: [198.18.0.1], respond: {}}}}
  - files: {root: %[1]q, otherwise: {rewrite: "/front?p={current_path}", proxy: %[2]q}}`, site(t, "a", "shut/a"), origin(t, mirror)).dial()
	expectGists(t, c, map[string]string{"/a": "a", "/b": "/front?p=/b", "POST /a": "/front?p=/a", "/shut/a": "shut/a", "/shut/b": "403"})
}

func TestBrowseListsWhatCanBeServed(t *testing.T) {
	root := site(t, "b", "<i> & c", "z/a", ".env", "a.php", "dump.sql", ".git/a", "indexed/index.html")
	expect(t, "making odd files", errors.Join(os.Symlink(root+"/z", root+"/inner"), os.Symlink(site(t, "secret"), root+"/out"), syscall.Mkfifo(root+"/fifo", 0o600)), nil)
	c := startEdge(t, `
  - {path: /any, strip_prefix: true, files: {root: %[1]q, browse: true, symlinks: any}}
  - files: {root: %[1]q, browse: true, hide: "*.sql"}`, root).dial()
	for target, want := range map[string]string{
		"/": "indexed/ inner/ z/ %3Ci%3E%20%26%20c b", "/z/": "../ a", "/inner/": "../ a", "/any/out/": "../ secret",
		"/any/": "../ indexed/ inner/ out/ z/ %3Ci%3E%20%26%20c b dump.sql",
	} {
		got := c.get(target)
		var links []string
		for _, link := range regexp.MustCompile(`href="([^"]*)"`).FindAllStringSubmatch(got.body, -1) {
			links = append(links, link[1])
		}
		expect(t, target, strings.Join(links, " "), want)
		expect(t, "the type", got.Header.Get("Content-Type"), "text/html; charset=utf-8")
	}
	expectGists(t, c, map[string]string{
		"/z": "301 /z/", "/any": "301 /any/", "/indexed/": "indexed/index.html", "/.git/": "404", "/out/": "404", "/b/": "404", "/fifo/": "404", "POST /z/": "405",
	})
}

func TestTypesComeBeforeTheTableAndTheDefaultAfterIt(t *testing.T) {
	c := startEdge(t, `[{files: {root: %q, types: {JS: text/x-own, "*": text/x-rest}}}]`, site(t, "a.Js", "a.png", "a.unheard-of", "a")).dial()
	for target, want := range map[string]string{"/a.Js": "text/x-own", "/a.png": "image/png", "/a.unheard-of": "text/x-rest", "/a": "text/x-rest"} {
		expect(t, target, c.get(target).Header.Get("Content-Type"), want)
	}
}

func TestA404ForALinkOutOfTheRootNamesTheWayOutInTheLog(t *testing.T) {
	root, e, lines := site(t), startEdge(t, "[{respond: {}}]"), make(logLines, 1)
	expect(t, "linking", os.Symlink(site(t, "far"), root+"/out"), nil)
	e.router.shared.Logger = slog.New(slog.NewTextHandler(lines, nil))
	e.load("[{files: %q}]", root)
	e.listen("tcp", "127.0.0.1:0")
	expect(t, "the reply", e.dial().get("/out/far").gist(), "404")
	expect(t, "lines", len(lines), 1)
	if len(lines) > 0 {
		expect(t, "the advice", strings.Contains(<-lines, "`symlinks: any`"), true)
	}
}
