package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// lockedOut is filtering with a rule that cuts everyone off from port 22.
const lockedOut = filtering + "firewall: {rules: [{name: oops, protocol: tcp, ports: 22, action: drop}]}\n"

// confirmation is what status says of unconfirmed changes.
type confirmation struct {
	ConfirmBy  *time.Time `json:"confirm_by"`
	RolledBack *time.Time `json:"rolled_back"`
	Warnings   []struct{ Code string }
}

func confirmationOf(a *rig.Appliance) confirmation { return rig.Read[confirmation](a, "status") }

func (p confirmation) warns(code string) bool {
	return slices.Contains(p.Warnings, struct{ Code string }{code})
}

func wantRolledBack(t *testing.T, a *rig.Appliance) {
	t.Helper()
	if p := confirmationOf(a); p.RolledBack == nil || p.ConfirmBy != nil || !p.warns("rolled_back") {
		t.Fatalf("status has %+v, want a past rollback", p)
	}
}

// expireWindow shortens an open window, so that no test has to beat a deadline.
func expireWindow(t *testing.T, a *rig.Appliance) {
	t.Helper()
	a.Do("reload", "--confirm-within", "50ms")
	must.Eventually(t, "the rollback", func() bool {
		return strings.Contains(a.Try("status", "--json").Stdout, `"code": "rolled_back"`)
	})
}

func restart(a *rig.Appliance, signal syscall.Signal) {
	a.Daemon.Stop(signal)
	a.Start()
}

// lockOut starts an appliance, and then cuts the client off in a change that awaits confirmation.
func lockOut(t *testing.T, e edge) *rig.Appliance {
	t.Helper()
	e.server.Listen(":22")
	appliance := e.server.Cutwater(filtering)
	appliance.Configure(lockedOut)
	appliance.Do("reload", "--confirm-within", "1h")
	wantDroppedAs(t, "rule", appliance, e.client, e.port(22))
	return appliance
}

// A greeter is an appliance on loopback whose answer comes from an included file.
type greeter struct {
	*rig.Appliance
	t       *testing.T
	host    rig.Host
	address string
}

func newGreeter(t *testing.T, body string) greeter {
	t.Helper()
	host := rig.Loopback(t)
	g := greeter{host.Install(), t, host, rig.FreeAddress()}
	g.Configure("listeners: [{include: site.yaml}]")
	g.write(body)
	g.Start()
	return g
}

func (g greeter) write(body string) {
	rig.WriteFile(g.t, filepath.Dir(g.ConfigFile), "site.yaml", fmt.Sprintf(responding, g.address, body))
}

func (g greeter) try(body string) {
	g.t.Helper()
	g.write(body)
	g.Do("reload", "--confirm-within", "1h")
	g.want(body)
}

func (g greeter) want(body string) {
	g.t.Helper()
	wantBody(g.t, g.host, g.address, body)
}

func TestUnconfirmedLockOutIsRolledBackAndStaysSoAfterAStart(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		appliance := lockOut(t, e)
		if p := confirmationOf(appliance); p.ConfirmBy == nil || time.Until(*p.ConfirmBy) < 50*time.Minute || !p.warns("unconfirmed") {
			t.Errorf("status has %+v, want the deadline", p)
		}
		expireWindow(t, appliance)
		must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
		wantFailure(t, appliance.Try("confirm"), 1, "rolled back")
		wantFailure(t, appliance.Try("reload"), 1, "never confirmed")
		must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))

		restart(appliance, syscall.SIGTERM)
		wantRolledBack(t, appliance)
		must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
	})
}

func TestUnconfirmedLockOutThatFailsHalfWayIsStillRolledBack(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	e.server.Listen(":22")
	appliance := e.server.Cutwater(filtering)
	supervisor, engine := appliance.Daemon.PID, appliance.Status().Engine.PID

	// A stopped engine holds the reload up once the firewall has changed.
	must.Succeed(t, syscall.Kill(engine, syscall.SIGSTOP))
	appliance.Configure(lockedOut)
	result := make(chan rig.Result, 1)
	go func() { result <- appliance.Try("reload", "--confirm-within", "1h") }()
	must.Eventually(t, "the lock-out", func() bool { return silence(e.client, e.port(22)) == nil && appliance.Stats().Drops["rule"] > 0 })
	appliance.Try("status") // It waits for the firewall's change to end.

	// The reload now fails, and with no descriptors so does its way back.
	var ample unix.Rlimit
	must.Succeed(t, unix.Prlimit(supervisor, unix.RLIMIT_NOFILE, nil, &ample))
	must.Succeed(t, unix.Prlimit(supervisor, unix.RLIMIT_NOFILE, &unix.Rlimit{Max: ample.Max}, nil))
	must.Succeed(t, syscall.Kill(engine, syscall.SIGKILL))
	wantFailure(t, <-result, 1, "too many open files")
	must.Succeed(t, unix.Prlimit(supervisor, unix.RLIMIT_NOFILE, &ample, nil))

	must.Eventually(t, "the rollback", func() bool { return e.client.Knock(e.port(22), 100*time.Millisecond) == nil })
}

func TestUnconfirmedProgramIsNotLeftPinnedByAStopOrPutBackByAttach(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := lockOut(t, e)
	appliance.Do("ban", ipv4.bystander.String())
	appliance.Daemon.Stop(syscall.SIGTERM)
	must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
	wantDropped(t, appliance, e.bystander, e.port(22))

	wantText(t, appliance.Do("attach", "lab0", "-c", appliance.ConfigFile).Stderr, "never confirmed")
	must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
}

func TestUnconfirmedProgramOfAKilledDaemonIsReplaced(t *testing.T) {
	t.Parallel()
	for name, mend := range map[string]func(*testing.T, *rig.Appliance){
		"by a start": func(t *testing.T, a *rig.Appliance) {
			a.Start()
			wantRolledBack(t, a)
		},
		"by a start that fails": func(t *testing.T, a *rig.Appliance) {
			a.Configure("firewall: [")
			wantFailure(t, a.Try("run", "-c", a.ConfigFile), 2)
		},
		"by attach": func(_ *testing.T, a *rig.Appliance) { a.Do("attach", "lab0") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEdge(t, ipv4)
			appliance := lockOut(t, e)
			appliance.Daemon.Stop(syscall.SIGKILL)
			wantDroppedAs(t, "rule", appliance, e.client, e.port(22))
			mend(t, appliance)
			must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
		})
	}
}

func TestUnconfirmedIncludedFileIsPassedOverUntilEditedOrForced(t *testing.T) {
	t.Parallel()
	g := newGreeter(t, "old")
	g.try("bad")
	for range 2 {
		restart(g.Appliance, syscall.SIGKILL)
		g.want("old")
		wantText(t, g.Daemon.Result().Stderr, "never confirmed")
	}
	g.Daemon.Signal(syscall.SIGHUP)
	must.Eventually(t, "the signal's refusal", func() bool { return strings.Contains(g.Daemon.Result().Stderr, "reload failed") })
	g.want("old")

	g.write("edited")
	restart(g.Appliance, syscall.SIGKILL)
	g.want("edited")

	g.write("bad")
	restart(g.Appliance, syscall.SIGKILL)
	wantFailure(t, g.Try("reload"), 1, "never confirmed", "--confirm-within", "--force")
	g.want("edited")
	g.Do("reload", "--force")
	restart(g.Appliance, syscall.SIGKILL)
	g.want("bad")
}

func TestConfirmedChangeStaysAndIsTheNextWayBack(t *testing.T) {
	t.Parallel()
	g := newGreeter(t, "old")
	wantFailure(t, g.Try("confirm"), 1, "nothing awaits")
	wantFailure(t, g.Try("reload", "--confirm-within", "0s"), 2, "24h")
	g.try("new")
	g.Do("confirm")
	if p := confirmationOf(g.Appliance); p.ConfirmBy != nil || p.RolledBack != nil {
		t.Errorf("status has %+v after confirm", p)
	}
	g.try("newer")
	restart(g.Appliance, syscall.SIGKILL)
	g.want("new")
}

func TestUnconfirmedChangeIsNotConfirmedByAnotherReload(t *testing.T) {
	t.Parallel()
	g := newGreeter(t, "old")
	g.try("first")
	deadline := *confirmationOf(g.Appliance).ConfirmBy

	g.Do("reload")
	g.write("second")
	g.Do("reload")
	g.write("first")
	wantFailure(t, g.Try("reload"), 1, "never confirmed")
	g.write("third")
	g.Daemon.Signal(syscall.SIGHUP)
	must.Eventually(t, "the signal's reload", func() bool { return check("third")(g.host.Get(g.address, "/")) == nil })
	if now := confirmationOf(g.Appliance).ConfirmBy; now == nil || !now.Equal(deadline) {
		t.Fatalf("the deadline moved from %v to %v", deadline, now)
	}
	expireWindow(t, g.Appliance)
	g.want("old")
	g.write("second")
	restart(g.Appliance, syscall.SIGKILL)
	g.want("old")

	g.try("first")
	g.write("old")
	g.Do("reload")
	if p := confirmationOf(g.Appliance); p.ConfirmBy != nil {
		t.Errorf("the confirmed file is back, and status has %+v", p)
	}
}

func TestUnconfirmedChangeThatCannotBeRecordedIsNotApplied(t *testing.T) {
	t.Parallel()
	g := newGreeter(t, "old")
	must.Succeed(t, os.Mkdir(filepath.Join(g.StateDir, "unconfirmed.json.new"), 0o700))
	g.write("new")
	wantFailure(t, g.Try("reload", "--confirm-within", "1h"), 1, "not applied")
	g.want("old")
}

func TestUnconfirmedRecordThatCannotBeReadTrustsNoFile(t *testing.T) {
	t.Parallel()
	g := newGreeter(t, "old")
	g.try("new")
	g.Daemon.Stop(syscall.SIGKILL)
	rig.WriteFile(t, g.StateDir, "unconfirmed.json", `{"version": 2}`)
	g.Start()
	g.want("old")
	wantFailure(t, g.Try("reload"), 1, "not known")
	g.Do("reload", "--force")
	g.write("newer")
	restart(g.Appliance, syscall.SIGKILL)
	g.want("newer")
}

func TestRollbackNeedsNoFileOfTheOldConfiguration(t *testing.T) {
	t.Parallel()
	host, address, certificate := rig.Loopback(t), rig.FreeAddress(), rig.NewCertificate(t)
	dir := rig.TempDir(t)
	appliance := host.Cutwater(`
listeners: [{address: "%s", tls: %s, routes: [{respond: {status: 200, body: old}}]}]
firewall: {feeds: [{name: bad, source: "%s"}]}
access_log: {path: %s/access.log}
`, address, certificate.YAML(), rig.WriteFile(t, dir, "bad.txt", "198.19.0.7\n"), dir)
	appliance.Configure("listeners:\n"+responding, address, "new")
	appliance.Do("reload", "--confirm-within", "1h")
	wantBody(t, host, address, "new")
	for _, gone := range []string{dir, certificate.CertFile, certificate.KeyFile} {
		must.Succeed(t, os.RemoveAll(gone))
	}

	expireWindow(t, appliance)
	wantBodyOn(t, host.Connect(address, certificate.Client()), "old")
	if why := appliance.Why("198.19.0.7"); why.Reason != "list" {
		t.Errorf("why is %+v, want the old feed", why)
	}
}

func TestRollbackOfTheFirewallWaitsForNoPortAndNoNIC(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	e.server.Listen(":22")
	e.server.Script("ip link add spare0 type veth peer name spare1")
	appliance := e.server.Cutwater("interfaces: [spare0, lab0]\nlisteners:\n"+responding, ":81", "old")
	appliance.Configure(lockedOut)
	appliance.Do("reload", "--confirm-within", "1h")
	wantDroppedAs(t, "rule", appliance, e.client, e.port(22))
	e.server.Script("ip link del spare0")
	squatter := e.server.Listen(":81")

	appliance.Do("reload", "--confirm-within", "50ms")
	must.Eventually(t, "the rollback to fail", func() bool { return confirmationOf(appliance).warns("rollback_failed") })
	must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
	wantFailure(t, appliance.Try("confirm"), 1, "too late")

	squatter.Close()
	must.Eventually(t, "the old listener", func() bool { return check("old")(e.client.Get(e.port(81), "/")) == nil })
}
