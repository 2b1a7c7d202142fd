package rig

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cutwater/cutwater/internal/testhost"
)

// Program returns the path of an outside program. Without it, a test skips and
// a benchmark row fails.
func Program(t T, name string) string {
	t.Helper()
	if test, ok := t.(testing.TB); ok {
		return testhost.RequireProgram(test, name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		path, err = exec.LookPath(filepath.Join("/usr/sbin", name))
	}
	if err != nil {
		t.Fatalf("needs %s installed", name)
	}
	return path
}

// StartServer starts a program and waits until it accepts at the address.
func (h Host) StartServer(address string, commandLine ...string) *Process {
	h.t.Helper()
	return h.Start(commandLine...).await(address+" to accept", func() bool { return h.Knock(address, Patience) == nil })
}

// Nginx starts nginx with one worker and these directives in its http block,
// and waits until it accepts at the address.
func (h Host) Nginx(address, directives string) *Process {
	h.t.Helper()
	return h.NginxWith(address, NginxHTTP(directives))
}

// NginxHTTP is an http block with these directives, which needs no folder of the machine's.
func NginxHTTP(directives string) string {
	return fmt.Sprintf(`
http {
	access_log off;
	client_body_temp_path body; proxy_temp_path proxy;
	fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
	%s
}`, directives)
}

// NginxWith is Nginx for directives of the top level. One worker is nginx's default.
func (h Host) NginxWith(address, directives string) *Process {
	h.t.Helper()
	dir := TempDir(h.t)
	// The directives come first, since load_module must.
	file := WriteFile(h.t, dir, "nginx.conf", directives+`
daemon off;
pid nginx.pid;
worker_rlimit_nofile 16384;
events { worker_connections 16000; }
`)
	if h.nginx == "" {
		h.nginx = Program(h.t, "nginx")
	}
	return h.StartServer(address, h.nginx, "-p", dir, "-c", file, "-e", "stderr")
}
