package web

import (
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
)

func TestExistsChoosesByWhatIsOnTheDisk(t *testing.T) {
	top := site(t, "outside", "www/a b.php", "www/d/x", "www/.hidden")
	root := filepath.Join(top, "www")
	e := startEdge(t, `
  - {exists: {root: %[1]q, path: /.down}, respond: {status: 503}}
  - {exists: {root: %[1]q, kind: folder}, respond: {body: folder}}
  - {not: {exists: %[1]q}, respond: {body: missing}}
  - {exists: {root: %[1]q, kind: file}, respond: {body: file}}`, root)
	c := e.dial()
	for target, want := range map[string]string{
		"/": "folder", "/d": "folder", "/d/": "folder", "/a%20b.php?q": "file", "/.hidden": "file",
		"/d/x/": "missing", "/d/x/y": "missing", "/outside": "missing", "/%2e%2e/outside": "400",
	} {
		expect(t, target, c.get(target).gist(), want)
	}
	down := filepath.Join(root, ".down")
	expect(t, "switching off", os.WriteFile(down, nil, 0o600), nil)
	expect(t, "explained", e.explain("a", "GET /").Status, http.StatusServiceUnavailable)
	expect(t, "while off", c.get("/").StatusCode, http.StatusServiceUnavailable)
	expect(t, "switching on", os.Remove(down), nil)
	expect(t, "afterwards", c.get("/").StatusCode, http.StatusOK)
}

func TestAFileThatCannotBeTestedChoosesNoRoute(t *testing.T) {
	root := site(t, "closed/down")
	closed := filepath.Join(root, "closed")
	l, route := startEdge(t, "[{not: {exists: {root: %q, path: /down}}, respond: {}}]", closed).firstRoute()
	route.action = actionFunc(func(*exchange) { t.Error("the route was taken") })
	expect(t, "closing", os.Chmod(closed, 0), nil)
	defer func() { _ = os.Chmod(closed, 0o700) }()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = syscall.Setfsuid(65534) // root may search any folder
	defer func() { _ = syscall.Setfsuid(os.Geteuid()) }()
	w := new(recorder)
	l.Serve(w, streamTo("example.com", "/"))
	expect(t, "status", w.status, http.StatusInternalServerError)
}
