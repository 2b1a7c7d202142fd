package web

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

// site makes a root whose files each hold their own name.
func site(t *testing.T, names ...string) string {
	root := t.TempDir()
	for _, name := range names {
		path := filepath.Join(root, name)
		expect(t, "making "+name, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(name), 0o600)), nil)
	}
	return root
}

// gist is a 200's body, a redirect's location, or else the status.
func (a answer) gist() string {
	if a.StatusCode == http.StatusOK {
		return a.body
	}
	return strings.TrimSpace(a.Status[:3] + " " + a.Header.Get("Location"))
}

func TestFilesServeOnlyVisibleRegularFilesInsideTheRoot(t *testing.T) {
	root := site(t, "a.txt", "é b.txt", "index.html", ".env", ".git/config", "d/.secret", ".well-known/x", ".well-known/.y", "odd/index.html/z")
	outside := site(t, "secret")
	expect(t, "making odd files", errors.Join(
		os.Symlink("a.txt", root+"/inner"),
		os.Symlink(outside+"/secret", root+"/absolute"),
		os.Symlink(must.Get(filepath.Rel(root, outside)), root+"/relative"),
		os.Symlink("loop", root+"/loop"),
		syscall.Mkfifo(root+"/fifo", 0o600),
		syscall.Mkfifo(root+"/a.txt.gz", 0o600),
		syscall.Mknod(root+"/socket", syscall.S_IFSOCK|0o600, 0),
	), nil)
	c := startEdge(t, "[{files: {root: %q}}]", root).dial()
	for target, want := range map[string]string{
		"/a.txt?q=/.x": "a.txt", "//%61.txt": "a.txt", "/%C3%A9%20b.txt": "é b.txt", "/": "index.html",
		"/inner": "a.txt", "/.well-known/x": ".well-known/x", "/d/../a.txt": "400", "/d%5c%2e%2e/a.txt": "400",
	} {
		expect(t, target, c.get(target, "Accept-Encoding: gzip").gist(), want)
	}
	for _, target := range []string{
		"/none", "/.env", "/%2eenv", "/.git/config", "/d/.secret", "/d%5c.secret", "/.well-known/.y", "/absolute",
		"/relative/secret", "/loop", "/fifo", "/fifo/x", "/socket", "/d", "/d/", "/odd/", "/a.txt/", "/a.txt/x", "/%2561.txt",
		"/" + strings.Repeat("n", 300),
	} {
		expect(t, target, c.get(target).gist(), "404")
	}
	refused := c.ask("a", "DELETE /a.txt")
	expect(t, "DELETE", refused.gist()+" "+refused.Header.Get("Allow"), "405 GET, HEAD")
}

func TestTheRootMayAppearLateAndBeSwapped(t *testing.T) {
	current := filepath.Join(t.TempDir(), "current")
	c := startEdge(t, "[{files: {root: %q}}]", current).dial()
	expect(t, "with no root", c.get("/old").gist(), "404")
	expect(t, "making a FIFO", syscall.Mkfifo(current, 0o600), nil)
	expect(t, "with a FIFO for a root", c.get("/old").gist(), "404")
	for _, release := range []string{"old", "new"} {
		expect(t, "deploying", errors.Join(os.Symlink(site(t, release), current+"~"), os.Rename(current+"~", current)), nil)
		expect(t, "the release", c.get("/"+release).gist(), release)
	}
	expect(t, "the old release", c.get("/old").gist(), "404")
}

func TestFoldersGetTheirIndexAndTheirSlash(t *testing.T) {
	root := site(t, "second", "both/first", "both/second", "evil.example/second", "a?\r\nb/second")
	c := startEdge(t, `[{path: /in, strip_prefix: true, files: {root: %[1]q, index: [first, second]}},
    {path: /to, strip_prefix: true, add_prefix: /both, files: {root: %[1]q, index: [first]}},
    {files: {root: %[1]q, index: [first, second]}}]`, root).dial()
	for target, want := range map[string]string{
		"/": "second", "/both/": "both/first", "/both?a=%20b": "301 /both/?a=%20b", "/a%3F%0D%0Ab": "301 /a%3F%0D%0Ab/",
		"//evil.example": "301 /evil.example/", "/%2fevil.example": "301 /evil.example/", `/\evil.example`: "301 /evil.example/",
		"/in": "301 /in/", "/in/": "second", "/in/both": "301 /in/both/", "/%69n//both/second": "both/second",
		"/to": "301 /to/", "/to/": "both/first", "/to/second": "both/second",
	} {
		expect(t, target, c.get(target).gist(), want)
	}
}

func TestFileTypesGoByTheName(t *testing.T) {
	types := map[string]string{
		"a.JS": "text/javascript; charset=utf-8", "a.woff2": "font/woff2", "a.wasm": "application/wasm",
		"<html>": "application/octet-stream",
	}
	for name, want := range types {
		c := startEdge(t, "[{files: {root: %q, index: [%q]}}]", site(t, name), name).dial()
		expect(t, name, c.get("/").Header.Get("Content-Type"), want)
	}
}

func TestFileConditionsAndRanges(t *testing.T) {
	const name, then, before = "0123456789abcdefghij", "Sun, 09 Sep 2001 01:46:40 GMT", "Sun, 09 Sep 2001 01:46:39 GMT"
	root := site(t, name)
	touch := func(nanoseconds int64) {
		expect(t, "touching", os.Chtimes(filepath.Join(root, name), time.Time{}, time.Unix(1e9, nanoseconds)), nil)
	}
	touch(0)
	c := startEdge(t, "[{files: {root: %q}}]", root).dial()
	first := c.get("/" + name)
	tag := first.Header.Get("ETag")
	expect(t, "Last-Modified", first.Header.Get("Last-Modified"), then)
	for fields, want := range map[string]string{
		"If-None-Match: \"x\"\r\nIf-None-Match: W/" + tag:    "304",
		"If-None-Match: \"x\"\r\nIf-Modified-Since: " + then: "200 " + name,
		"If-Modified-Since: " + then:                         "304",
		"If-Modified-Since: " + before:                       "200 " + name,
		"If-Match: \"x\"":                                    "412 412 Precondition Failed",
		"If-Unmodified-Since: " + before:                     "412 412 Precondition Failed",
		"Range: bytes=2-4":                                   "206 bytes 2-4/20 234",
		"Range: bytes=-2":                                    "206 bytes 18-19/20 ij",
		"Range: bytes=20-":                                   "416 bytes */20 416 Requested Range Not Satisfiable",
		"Range: bytes=-0":                                    "200 " + name,
		"Range: bytes=0-0":                                   "206 bytes 0-0/20 0",
		"Range: pages=1-2":                                   "200 " + name,
		"Range: bytes=1-1" + strings.Repeat(",1-1", 16):      "200 " + name,
		"Range: bytes=1-" + strings.Repeat("0", 1024) + "1":  "200 " + name,
		"Range: bytes=19-\r\nIf-Range: " + tag:               "206 bytes 19-19/20 j",
		"Range: bytes=19-\r\nIf-Range: " + then:              "206 bytes 19-19/20 j",
		"Range: bytes=19-\r\nIf-Range: \"x\"":                "200 " + name,
	} {
		got := c.get("/"+name, fields)
		words := strings.Fields(got.Status[:4] + got.Header.Get("Content-Range") + " " + got.body)
		expect(t, fields, strings.Join(words, " "), want)
	}

	several := c.get("/"+name, "Range: bytes=0-1,5-6")
	_, parameters, _ := mime.ParseMediaType(several.Header.Get("Content-Type"))
	parts := multipart.NewReader(strings.NewReader(several.body), parameters["boundary"])
	for _, want := range []string{"01", "56"} {
		expect(t, "a part", string(must.Get(io.ReadAll(must.Get(parts.NextPart())))), want)
	}

	c.send("HEAD /" + name + " HTTP/1.1\r\nHost: a\r\nRange: bytes=0-1\r\n\r\n")
	expect(t, "HEAD's length", must.Get(http.ReadResponse(c.in, &http.Request{Method: http.MethodHead})).ContentLength, 20)
	touch(5e8)
	expect(t, "after a change within the second", c.get("/"+name, "If-None-Match: "+tag).gist(), name)
	expect(t, "emptying", os.Truncate(filepath.Join(root, name), 0), nil)
	expect(t, "the end of an empty file", c.get("/"+name, "Range: bytes=-2").StatusCode, 200)
}

func TestPrecompressedSiblings(t *testing.T) {
	root := site(t, "a.css", "a.css.br", "a.css.zst", "a.css.gz", "plain.css", "orphan.css.gz")
	c := startEdge(t, "[{files: {root: %q}}]", root).dial()
	tags := map[string]bool{}
	for accepted, want := range map[string]string{
		"gzip, zstd, br": "br a.css.br", "gzip, zstd": "zstd a.css.zst", "br;q=0, GZIP": "gzip a.css.gz", "deflate": " a.css",
	} {
		accept := "Accept-Encoding: " + accepted
		got := c.get("/a.css", accept)
		expect(t, accepted, got.Header.Get("Content-Encoding")+" "+got.body, want)
		expect(t, "the type", got.Header.Get("Content-Type"), "text/css; charset=utf-8")
		expect(t, "the length", got.ContentLength, int64(len(got.body)))
		expect(t, "Vary", got.Header.Get("Vary"), "Accept-Encoding")
		again := c.get("/a.css", accept, "If-None-Match: "+got.Header.Get("ETag"))
		expect(t, "revalidating", again.gist()+" "+again.Header.Get("Vary"), "304 Accept-Encoding")
		tags[got.Header.Get("ETag")] = true
	}
	expect(t, "distinct tags", len(tags), 4)
	const accept = "Accept-Encoding: gzip"
	expect(t, "a range", c.get("/a.css", accept, "Range: bytes=-3").body, ".gz")
	expect(t, "several ranges", c.get("/a.css", accept, "Range: bytes=0-0,2-2").gist(), "a.css.gz")
	expect(t, "a refusal's coding", c.get("/a.css", accept, `If-Match: "x"`).Header.Get("Content-Encoding"), "")
	expect(t, "Vary with no sibling", c.get("/plain.css", accept).Header.Get("Vary"), "")
	expect(t, "a sibling alone", c.get("/orphan.css", accept).gist(), "404")
}

func TestOtherwiseGetsTheRequestUntouched(t *testing.T) {
	app := origin(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Method+" "+r.RequestURI+" "+r.Header.Get("Range")+string(must.Get(io.ReadAll(r.Body))))
	})
	c := startEdge(t, "[{path: /s, strip_prefix: true, add_prefix: /p, files: {root: %q, otherwise: %q}}]", site(t, "p/a", "p/d/b", "p/.env"), app).dial()
	expect(t, "a file", c.get("/s/a").gist(), "p/a")
	for _, target := range []string{"/s//%6eone?q", "/s/d", "/s/d/", "/s/.env", "/s"} {
		expect(t, target, c.get(target, "Range: bytes=1-").gist(), "GET "+target+" bytes=1-")
	}
	c.send("POST /s/a HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nform")
	expect(t, "POST", c.answer().gist(), "POST /s/a form")
}

func TestRouteSettingsApplyToFiles(t *testing.T) {
	text := strings.Repeat("all work and no play ", 10000)
	root := filepath.Dir(writeFile(t, "a.txt", []byte(text)))
	c := startEdge(t, "[{compress: true, response_headers: {set: {Mark: m}}, errors: [{statuses: [404], file: %q}], files: {root: %q}}]",
		writeFile(t, "404.html", []byte("gone")), root).dial()
	got := c.get("/a.txt", "Accept-Encoding: gzip")
	expect(t, "the field", got.Header.Get("Mark"), "m")
	expect(t, "the text survives", string(must.Get(io.ReadAll(must.Get(gzip.NewReader(strings.NewReader(got.body)))))) == text, true)
	expect(t, "revalidating", c.get("/a.txt", "Accept-Encoding: gzip", "If-None-Match: "+got.Header.Get("ETag")).gist(), "304")
	expect(t, "a range", c.get("/a.txt", "Accept-Encoding: gzip", "Range: bytes=0-4999").body, text[:5000])
	expect(t, "the page", c.get("/none").body, "gone")
}

func TestALargeFileAndItsRangesArriveWhole(t *testing.T) {
	content := make([]byte, 12<<20)
	must.Get(rand.NewChaCha8([32]byte{}).Read(content))
	c := startEdge(t, "[{files: {root: %q}}]"+metricsOn, filepath.Dir(writeFile(t, "big", content))).dial()
	for field, want := range map[string][]byte{"A: b": content, "Range: bytes=5-9000004": content[5:9000005], "Range: bytes=-70000": content[len(content)-70000:]} {
		c.send("GET /big HTTP/1.1\r\nHost: a\r\n" + field + "\r\n\r\n")
		expect(t, field, bytes.Equal(must.Get(io.ReadAll(c.head().Body)), want), true)
	}
}

func TestAFileThatShrinksAbortsItsReply(t *testing.T) {
	// A compressed reply has no length that could give the loss away.
	for _, accepted := range []string{"identity", "gzip"} {
		path := writeFile(t, "big.txt", nil)
		expect(t, "growing", os.Truncate(path, 1<<36), nil)
		c := startEdge(t, "[{compress: true, files: {root: %q}}]", filepath.Dir(path)).dial()
		c.send("GET /big.txt HTTP/1.1\r\nHost: a\r\nAccept-Encoding: " + accepted + "\r\n\r\n")
		head := c.head()
		expect(t, "shrinking", os.Truncate(path, 0), nil)
		if _, err := io.Copy(io.Discard, head.Body); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: the body ended with %v", accepted, err)
		}
	}
}

func TestAnUnreadableFileIsForbiddenAndNotLeftToTheUpstream(t *testing.T) {
	root := site(t, "open", "closed")
	expect(t, "setting modes", errors.Join(os.Chmod(filepath.Dir(root), 0o755), os.Chmod(root, 0o755),
		os.Chmod(root+"/open", 0o644), os.Chmod(root+"/closed", 0)), nil)
	handler := startEdge(t, "[{files: {root: %q, otherwise: %q}}]", root, deadOrigin(t)).table.Load().Handler(0)

	// Root may read anything, so this thread opens files as nobody. For other users nothing changes.
	const nobody = 65534
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = syscall.Setfsuid(nobody)
	defer func() { _ = syscall.Setfsuid(os.Geteuid()) }()
	for target, want := range map[string]int{"/open": http.StatusOK, "/closed": http.StatusForbidden} {
		w := new(recorder)
		handler.Serve(w, streamTo("a", target))
		expect(t, target, w.status, want)
	}
}

func TestFilesHidePHPSourceAndWhatHideNames(t *testing.T) {
	source := []string{"index.php", "wp-config.PHP", "a.php.gz", "a.php~", "a.php.bak.gz", "d/a.phtml", "a.inc", "a.php74", "a.php.1", "a.php.save.2", "a.php.dpkg-old"}
	public := []string{"php.js", "prism.php.min.js", "a.php.html", "a.gz", "lib.php/a.css", "dump.SQL", "vendor/a.js"}
	c := startEdge(t, `
  - {host: open, files: {root: %[1]q, hide: none}}
  - {host: strict, files: {root: %[1]q, hide: ["*.sql", Vendor]}}
  - {host: mixed, files: {root: %[1]q, otherwise: %[2]q}}
  - files: {root: %[1]q, index: index.php}`, site(t, append(source, public...)...), origin(t, mirror)).dial()
	for _, name := range source {
		expect(t, name, c.get("/"+name).gist(), "404")
		expect(t, name+" beside other patterns", c.ask("strict", "GET /"+name).gist(), "404")
		expect(t, name+" with an upstream", c.ask("mixed", "GET /"+name).gist(), "/"+name)
		expect(t, name+" with hide: none", c.ask("open", "GET /"+name).gist(), name)
	}
	for _, name := range public {
		expect(t, name, c.get("/"+name).gist(), name)
	}
	for _, target := range []string{"/", "/index.php/", "/index.php/.", "/index.ph%70"} {
		expect(t, target, c.get(target).gist(), "404")
	}
	expect(t, "a hidden name", c.ask("strict", "GET /dump.SQL").gist(), "404")
	expect(t, "a hidden folder", c.ask("strict", "GET /vendor/a.js").gist(), "404")
}

func TestASiblingOlderThanItsFileIsIgnored(t *testing.T) {
	root := site(t, "a.js", "a.js.gz")
	c := startEdge(t, "[{files: %q}]", root).dial()
	written := time.Unix(1_700_000_000, 500_000_000)
	expect(t, "dating the file", os.Chtimes(root+"/a.js", written, written), nil)
	for lead, want := range map[time.Duration]string{
		-time.Hour: "a.js", -time.Millisecond: "a.js", -500 * time.Millisecond: "a.js.gz", 0: "a.js.gz", time.Hour: "a.js.gz",
	} {
		expect(t, "dating the sibling", os.Chtimes(root+"/a.js.gz", written, written.Add(lead)), nil)
		expect(t, lead.String(), c.get("/a.js", "Accept-Encoding: gzip").body, want)
	}
}
