package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// callerVariable makes the test binary a client of the run directory that it names.
const callerVariable = "CONTROL_TEST_CALLER"

func TestMain(m *testing.M) {
	if runDir := os.Getenv(callerVariable); runDir != "" {
		status, err := NewClient(context.Background(), runDir).Status()
		fmt.Println(status.PID, err)
		return
	}
	goleak.VerifyTestMain(m)
}

// fake answers with what it was asked, or with its error.
type fake struct {
	Daemon
	err      error
	requests chan any
}

func (f fake) Status() (report.Status, error) { return report.Status{PID: 7}, f.err }
func (f fake) Reload(report.ReloadRequest) (report.ReloadResult, error) {
	return report.ReloadResult{}, f.err
}
func (f fake) Detach(nic string) error { f.requests <- nic; return f.err }
func (f fake) Ban(r report.BanRequest) (report.BanResult, error) {
	request, err := whole(r)
	if err != nil {
		return report.BanResult{}, err
	}
	f.requests <- request
	return report.BanResult{Banned: len(request.Bans), Notes: []string{}}, f.err
}

func serve(t *testing.T, runDir string, daemon Daemon) *Client {
	t.Helper()
	server, err := Listen(runDir)
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- server.Serve(daemon) }()
	t.Cleanup(func() {
		if err := errors.Join(server.Close(), <-served); err != nil {
			t.Error(err)
		}
	})
	return NewClient(t.Context(), runDir)
}

func requireAnswer(t *testing.T, client *Client) {
	t.Helper()
	if status, err := client.Status(); err != nil || status.PID != 7 {
		t.Fatalf("Status() = %+v, %v", status, err)
	}
}

func TestRequestsAndRepliesCrossUnchanged(t *testing.T) {
	daemon := fake{requests: make(chan any, 1)}
	client := serve(t, t.TempDir(), daemon)
	expires := time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)
	request := wholeRequest{
		Bans:      []report.Ban{{Prefix: netip.MustParsePrefix("2001:db8::/64"), Reason: "a\x1b\nb", Expires: &expires}, {}},
		Protected: []netip.Addr{netip.MustParseAddr("198.18.0.2")},
	}
	result, err := client.Ban(report.BanRequest{Bans: report.EachBan(request.Bans...), Protected: request.Protected})
	if want := (report.BanResult{Banned: 2, Notes: []string{}}); err != nil || !reflect.DeepEqual(result, want) {
		t.Fatalf("Ban() = %#v, %v", result, err)
	}
	if got := <-daemon.requests; !reflect.DeepEqual(got, request) {
		t.Errorf("the daemon got %+v, want %+v", got, request)
	}
	if err := client.Detach("lab0"); err != nil || <-daemon.requests != "lab0" {
		t.Errorf("Detach did not carry its NIC: %v", err)
	}
}

func TestErrorsKeepTheirTextAndConfigurationLines(t *testing.T) {
	_, err := serve(t, t.TempDir(), fake{err: errors.New("port 80 is taken")}).Reload(report.ReloadRequest{})
	if _, invalid := errors.AsType[config.Errors](err); invalid || fmt.Sprint(err) != "port 80 is taken" {
		t.Errorf("a plain failure arrived as %#v", err)
	}
	want := config.Errors{{Position: config.Position{File: "a.yaml", Line: 3}, Message: "bad"}}
	_, err = serve(t, t.TempDir(), fake{err: fmt.Errorf("reload: %w", want)}).Reload(report.ReloadRequest{})
	if got, _ := errors.AsType[config.Errors](err); !reflect.DeepEqual(got, want) {
		t.Errorf("an invalid configuration arrived as %#v", err)
	}
}

func TestStaleSocketIsNoDaemonAndIsReplaced(t *testing.T) {
	runDir := t.TempDir()
	stale, err := bind(runDir)
	if err != nil {
		t.Fatal(err)
	}
	stale.Close()
	for _, dir := range []string{runDir, filepath.Join(runDir, "missing")} {
		if _, err := NewClient(t.Context(), dir).Status(); !errors.Is(err, ErrNoDaemon) {
			t.Errorf("%s: got %v, want ErrNoDaemon", dir, err)
		}
	}
	requireAnswer(t, serve(t, runDir, fake{}))
}

func TestSecondDaemonIsRefusedUntilTheFirstCloses(t *testing.T) {
	runDir := t.TempDir()
	t.Run("first", func(t *testing.T) {
		client := serve(t, runDir, fake{})
		if _, err := Listen(runDir); err == nil || !strings.Contains(err.Error(), "already runs") {
			t.Errorf("a second Listen gave %v", err)
		}
		requireAnswer(t, client)
	})
	requireAnswer(t, serve(t, runDir, fake{}))
}

func TestRunDirectoryLongerThanASocketAddress(t *testing.T) {
	requireAnswer(t, serve(t, filepath.Join(t.TempDir(), strings.Repeat("long", 50)), fake{}))
}

func TestOtherUsersAreRefusedEvenIfTheModeIsLoosened(t *testing.T) {
	testhost.RequireRoot(t)
	runDir := t.TempDir()
	serve(t, runDir, fake{})
	chmod := func(path string, mode os.FileMode) {
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
	}
	callAs := func(user uint32, want string) {
		t.Helper()
		caller := exec.Command("/proc/self/exe")
		caller.Env = []string{callerVariable + "=" + runDir}
		caller.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
		if output, err := caller.CombinedOutput(); err != nil || !strings.HasPrefix(string(output), want) {
			t.Errorf("user %d got %q, %v; want %q", user, output, err, want)
		}
	}
	const nobody = 65534
	chmod(filepath.Dir(runDir), 0o755)
	chmod(runDir, 0o755)
	callAs(0, "7 <nil>")
	callAs(nobody, "0 only the daemon's own user")
	chmod(filepath.Join(runDir, socketName), 0o666)
	callAs(nobody, "0 no answer")
}

func TestBadRequestsAreRefused(t *testing.T) {
	runDir := t.TempDir()
	client := serve(t, runDir, fake{requests: make(chan any, 8)})
	answer, err := client.post(banPath, strings.NewReader(`{"bans": [{"prefix": "nonsense"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Close()
	if body, _ := io.ReadAll(answer); !strings.Contains(string(body), `"error":"read the ban request`) {
		t.Errorf("a malformed request got %s", body)
	}
	if _, err := client.post("/v1/unheard-of", nil); err == nil || !strings.Contains(err.Error(), "older version") {
		t.Errorf("an unknown call got %v", err)
	}

	conn, err := withAddress(runDir, func(address string) (net.Conn, error) { return net.Dial("unix", address) })
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: cutwater\r\nConnection: close\r\nContent-Length: %d\r\n\r\n", banPath, maxRequest+1)
	_ = conn.SetDeadline(time.Now().Add(requestTimeout / 2))
	if body, _ := io.ReadAll(conn); !strings.Contains(string(body), "413 ") {
		t.Errorf("an oversized request got %s", body)
	}
	requireAnswer(t, client)
}
