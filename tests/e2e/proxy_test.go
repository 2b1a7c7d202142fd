package e2e_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// requireRing asks the kernel, so that a fault in the product cannot pass for a reason to skip.
func requireRing(t *testing.T) {
	t.Helper()
	if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0); errno == unix.EPERM || errno == unix.ENOSYS {
		testhost.Skip(t, "needs io_uring")
	}
}

func TestBodiesCrossWholeWithTLSOnEitherSide(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, certificate := rig.Loopback(t), rig.NewCertificate(t)
		plain, secure := rig.FreeAddress(), rig.FreeAddress()
		echo := host.Serve(func(w http.ResponseWriter, r *http.Request) {
			if body, err := io.ReadAll(r.Body); err == nil {
				_, _ = w.Write(body)
			}
		})
		// The plain listener's upstream is the TLS listener.
		appliance := host.Cutwater(`
engine: {driver: %[1]s}
listeners:
  - {address: "%[2]s", routes: [{proxy: inner}]}
  - {address: "%[3]s", tls: %[4]s, routes: [{proxy: "http://%[5]s"}]}
upstreams:
  inner: {servers: "https://%[3]s", tls: {ca: %[6]s, server_name: %[7]s}}
`, driver, plain, secure, certificate.YAML(), echo, certificate.CertFile, rig.ServerName)
		if got := appliance.Status().Engine.Driver; got != driver {
			t.Fatalf("the driver is %s", got)
		}

		noise := make([]byte, 8<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		for _, conn := range []*rig.Conn{host.Connect(plain, nil), host.Connect(secure, certificate.Client())} {
			for _, size := range []int{1, len(noise), 70_000} {
				body := string(noise[:size])
				for _, framed := range []string{
					fmt.Sprintf("Content-Length: %d\r\n\r\n%s", size, body),
					fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", size, body),
				} {
					must.Succeed(t, check(body)(conn.Exchange("POST / HTTP/1.1\r\nHost: a\r\n"+framed)))
				}
			}
		}
	})
}

func TestUnreachableUpstreamGives502UntilItComesUp(t *testing.T) {
	t.Parallel()
	host, address, origin := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	host.Cutwater(proxying, address, origin)
	if reply, err := host.Get(address, "/"); err != nil || reply.Status != http.StatusBadGateway {
		t.Fatalf("got %d, %v, want 502", reply.Status, err)
	}
	host.Cutwater("listeners:\n"+responding, origin, "hello")
	wantBody(t, host, address, "hello")
}

func TestMalformedRequestGetsItsStatusAndReachesNoUpstream(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	var heads, completed atomic.Int32
	host.Cutwater(proxying, address, host.Serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/good-head" {
			heads.Add(1)
		}
		if _, err := io.ReadAll(r.Body); err == nil {
			completed.Add(1)
			hello(w, r)
		}
	}))

	const post = "POST / HTTP/1.1\r\nHost: a\r\n"
	const chunked = "POST /good-head HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
	for _, bad := range []struct {
		name, request string
		status        int
	}{
		{"not HTTP", "hello there\r\n\r\n", 400},
		{"no host", "GET / HTTP/1.1\r\n\r\n", 400},
		{"two hosts", post + "Host: b\r\n\r\n", 400},
		{"a length with chunks", post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400},
		{"two lengths", post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400},
		{"a signed length", post + "Content-Length: +1\r\n\r\na", 400},
		{"a space before the colon", post + "Content-Length : 1\r\n\r\na", 400},
		{"a folded line", post + "A: b\r\n c\r\n\r\n", 400},
		{"a bare CR", post + "A: b\rC: d\r\n\r\n", 400},
		{"a NUL", post + "A: b\x00\r\n\r\n", 400},
		{"a bad chunk size", chunked + "1\r\na\r\nzz\r\n\r\n", 400},
		{"a bare LF among chunks", chunked + "1\na\r\n0\r\n\r\n", 400},
		{"a long line", rig.Request("/" + strings.Repeat("a", 9<<10)), 414},
		{"many headers", post + strings.Repeat("A: b\r\n", 101) + "\r\n", 431},
		{"large headers", post + "A: " + strings.Repeat("b", 65<<10) + "\r\n\r\n", 431},
	} {
		conn := host.Connect(address, nil)
		// What follows a request with unclear framing must never be taken for another.
		if reply, err := conn.Exchange(bad.request + rig.Request("/smuggled")); err != nil || reply.Status != bad.status {
			t.Errorf("%s: got %d, %v, want %d", bad.name, reply.Status, err, bad.status)
		} else if err := conn.AwaitClose(rig.Patience); err != nil {
			t.Errorf("%s: %v", bad.name, err)
		}
	}
	for _, path := range []string{"/a/../b", "/a/%2e%2E/b", "/a%2f..%2fb", "/%2e/a"} {
		if reply, err := host.Get(address, path); err != nil || reply.Status != http.StatusBadRequest {
			t.Errorf("%s: got %d, %v, want 400", path, reply.Status, err)
		}
	}

	wantBody(t, host, address, "hello")
	if heads.Load() != 1 || completed.Load() != 1 {
		t.Errorf("the origin saw %d heads and %d whole requests, want only the good one", heads.Load(), completed.Load())
	}
}
