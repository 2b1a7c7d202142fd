package fastcgi

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/protocols/message"
)

const phpScript = `<?php
if (isset($_GET['die'])) { echo 'start'; flush(); exec('kill -9 ' . getmypid()); }
if (isset($_GET['late'])) { fastcgi_finish_request(); usleep(200000); echo "A: b\n\nprivate"; flush(); exit; }
error_log('a warning');
http_response_code(202);
echo strlen($_SERVER['HTTP_A']), ' ', strlen($_SERVER['HTTP_B']), ' ', hash('sha256', file_get_contents('php://input'));`

func startPHP(t *testing.T) (address net.Addr, script Param) {
	program, dir := testhost.RequireProgram(t, testhost.PHPFPM()), t.TempDir()
	socket, settings, file := filepath.Join(dir, "s"), filepath.Join(dir, "fpm.conf"), filepath.Join(dir, "a.php")
	must.Succeed(t, os.WriteFile(file, []byte(phpScript), 0o600))
	must.Succeed(t, os.WriteFile(settings, fmt.Appendf(nil, "error_log=%s/log\n[test]\nlisten=%s\npm=static\npm.max_children=1\n", dir, socket), 0o600))
	fpm := exec.Command(program, "-n", "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", settings, "-d", "log_errors=1")
	fpm.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	must.Succeed(t, fpm.Start())
	t.Cleanup(func() {
		must.Succeed(t, fpm.Process.Signal(syscall.SIGTERM))
		must.Succeed(t, fpm.Wait())
	})
	must.Eventually(t, "php-fpm to listen", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	return &net.UnixAddr{Net: "unix", Name: socket}, Param{Name: "SCRIPT_FILENAME", Value: []byte(file)}
}

func TestLateOutputIsNotTheNextReply(t *testing.T) {
	address, script := startPHP(t)
	client := dial(t, address, Options{KeepConn: true})
	call(client, newRequest("GET", "/?late"), script)
	if got := call(client, newRequest("GET", "/", "A", "a", "B", "bb"), script); got.status != 202 || !strings.HasPrefix(got.body, "1 2 ") {
		t.Errorf("got %+v", got)
	}
}

func TestPHPFPM(t *testing.T) {
	address, script := startPHP(t)
	var warnings string
	options := Options{KeepConn: true, Stderr: func(_ *message.Request, text []byte) { warnings = string(text) }}
	client := dial(t, address, options)
	for _, size := range []int{5, 3 << 20} {
		body := strings.Repeat("x", size)
		r := newPost(strings.NewReader(body), size, true)
		r.Header.Add("A", strings.Repeat("a", 40_000)) // Together they are over one record.
		r.Header.Add("B", strings.Repeat("b", 40_000))
		warnings = ""
		got := call(client, r, script)
		if want := fmt.Sprintf("40000 40000 %x", sha256.Sum256([]byte(body))); got.status != 202 || got.body != want || got.err != nil {
			t.Fatalf("%d bytes: got %+v", size, got)
		}
		if !strings.Contains(warnings, "a warning") || !client.Reusable() {
			t.Fatalf("%d bytes: the error output is %q; reusable: %t", size, warnings, client.Reusable())
		}
	}
	if got := call(client, newRequest("GET", "/?die"), script); got.body != "start" || got.err == nil {
		t.Errorf("from a child that was killed: got %+v", got)
	}
}
