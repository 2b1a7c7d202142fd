package web

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestAScriptIsGuardedByEveryPathThatNamesIt(t *testing.T) {
	c := startEdge(t, `
  - {path: /admin, allow: 198.18.0.0/24, respond: {}}
  - {path_regex: '^/uploads/.*\.php$', files: %[1]q}
  - {path_regex: "^/en/(.*)", rewrite: "/{1}", php: {root: %[1]q, server: %[2]q}}
  - php: {root: %[1]q, server: %[2]q}`, site(t, "index.php", "a.php", "uploads/evil.php"), "fastcgi+unix://"+t.TempDir()+"/none").dial()
	const runs = http.StatusBadGateway // the server is asked, and is not there
	for target, status := range map[string]int{
		"/en/a.php": runs, "/index.php/open": runs, "/a.php/admin": runs,
		"/index.php/admin/users": 403, "/uploads/evil.php/x": 404, "/en/uploads/evil.php": 404,
	} {
		expect(t, target, c.get(target).StatusCode, status)
	}
}

func TestNoScriptRunsOnPartOfABody(t *testing.T) {
	e := startEdge(t, `[{proxy: "fastcgi+unix://%s/none"}]`, t.TempDir())
	c := e.dial()
	c.send("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 2000000\r\n\r\npart")
	must.Succeed(t, c.Conn.(*net.TCPConn).CloseWrite())
	rest, _ := c.rest()
	expect(t, "the server was asked", strings.Contains(rest, " 502 "), false)
}

func TestALinkGivesNoSourceAway(t *testing.T) {
	root := site(t, "a.php", "b.txt")
	for name, target := range map[string]string{"index.html": "c.txt", "c.txt": "a.php", "d.txt": "b.txt"} {
		must.Succeed(t, os.Symlink(target, filepath.Join(root, name)))
	}
	c := startEdge(t, `[{php: {root: %q, server: "fastcgi://127.0.0.1:1"}}]`, root).dial()
	for target, status := range map[string]int{"/": 404, "/c.txt": 404, "/d.txt": 200} {
		expect(t, target, c.get(target).StatusCode, status)
	}
}
