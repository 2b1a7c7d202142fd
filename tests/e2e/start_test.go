package e2e_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// closed22 is a firewall that closes port 22, on the interfaces that are filled in.
const closed22 = "interfaces: [%s]\nfirewall: {rules: [{protocol: tcp, ports: 22, action: drop}]}\n"

func wantSilence(t *testing.T, e edge, port uint16) {
	t.Helper()
	if err := e.client.Knock(e.port(port), moment); !rig.IsTimeout(err) {
		t.Fatalf("connecting to port %d gave %v, want silence", port, err)
	}
}

var xdpProgram = regexp.MustCompile(`prog/xdp id \d+`)

// programOn names the XDP program that the kernel runs on a NIC, or is "".
func programOn(host rig.Host, nic string) string {
	return xdpProgram.FindString(host.Script("ip link show %s", nic))
}

func reboot(t *testing.T, a *rig.Appliance) {
	t.Helper()
	if a.Daemon != nil && a.Daemon.Running() {
		a.Daemon.Stop(syscall.SIGTERM)
	}
	a.Do("detach", "--all")
	must.Succeed(t, os.RemoveAll(a.PinDir))
}

func tryStart(a *rig.Appliance) rig.Result { return a.Try("run", "-c", a.ConfigFile) }

// launch starts a daemon that need not be ready, and waits for its first answer.
func launch(t *testing.T, a *rig.Appliance) {
	t.Helper()
	a.Launch("-c", a.ConfigFile)
	must.Eventually(t, "the daemon to answer", func() bool { return a.Try("status").Stdout != "" })
}

func awaitReady(a *rig.Appliance) { a.Do("status", "--wait", "30s") }

func TestStartThatFailsLeavesTheFirewall(t *testing.T) {
	t.Parallel()
	for cause, rest := range map[string]string{
		"in use":       `listeners: [{address: ":22"}]`,
		"missing.pem":  `listeners: [{address: ":443", tls: {certificates: [{cert: missing.pem, key: missing.key}]}}]`,
		"no-such-user": "engine: {user: no-such-user}",
		"access_log":   "access_log: {path: missing/access.log}",
		"--run-dir":    "",
		"--state-dir":  "",
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			e := newEdge(t, ipv4)
			e.server.Listen(":22")
			a := e.server.Install()
			a.Configure(closed22+"%s", "lab0", rest)
			arguments := []string{"run", "-c", a.ConfigFile}
			if rest == "" {
				arguments = append(arguments, cause, "/dev/null/unusable")
			}
			result := a.Try(arguments...)
			if result.Status == 0 {
				t.Fatal(result)
			}
			wantText(t, result.Stderr, cause)
			wantSilence(t, e, 22)
		})
	}
}

func TestStartWithoutAUsableFileAppliesTheLastGoodFirewall(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	e.server.Listen(":22")
	e.server.Listen(":23")
	a := e.server.Cutwater(closed22, "lab0")

	// This start fails, so its open port 22 never becomes the last good configuration.
	reboot(t, a)
	a.Configure(`{interfaces: [lab0], listeners: [{address: ":23"}]}`)
	wantFailure(t, tryStart(a), 1, "in use")

	reboot(t, a)
	a.Configure("firewall: [")
	wantFailure(t, tryStart(a), 2, "last good firewall")
	wantSilence(t, e, 22)

	reboot(t, a)
	must.Succeed(t, os.Remove(a.ConfigFile))
	wantFailure(t, tryStart(a), 2, "cannot read")
	wantSilence(t, e, 22)
}

func TestRestartLoopKeepsTheProgramAndAnOperatorsDetach(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]string{"invalid": "nonsense: 1", "failing late": "engine: {user: no-such-user}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEdge(t, ipv4)
			e.server.Script("ip link add late0 type veth peer late1")
			a := e.server.Cutwater(closed22, "lab0, late0")
			reboot(t, a)
			e.server.Script("ip link delete late0")
			a.Configure(closed22+fault, "lab0, late0")
			tryStart(a)
			first := programOn(e.server, "lab0")
			if tryStart(a); first == "" || programOn(e.server, "lab0") != first {
				t.Fatalf("the program was %q, and is now %q", first, programOn(e.server, "lab0"))
			}

			e.server.Script("ip link add late0 type veth peer late1")
			if tryStart(a); programOn(e.server, "late0") == "" {
				t.Fatal("an interface that has appeared is not filtered")
			}

			a.Do("detach", "--all")
			if wantText(t, tryStart(a).Stderr, "nothing is filtered"); programOn(e.server, "lab0") != "" {
				t.Fatal("a restart has undone detach --all")
			}
			a.Configure(closed22, "lab0")
			a.Start()
			wantSilence(t, e, 22)
		})
	}
}

func TestDetachAllWorksDuringAStartThatFails(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	e.server.Listen(":22")
	a := e.server.Install()
	a.Configure(closed22+`listeners: [{address: ":22"}]`, "lab0")
	a.Launch("-c", a.ConfigFile)
	must.Eventually(t, "lab0 to be filtered", func() bool { return programOn(e.server, "lab0") != "" })
	a.Do("detach", "--all") // while the start waits for the port
	wantFailure(t, a.Daemon.Wait(), 1, "in use")
	must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
}

func TestStartThatAppliesTwiceStillWarnsOfLostState(t *testing.T) {
	t.Parallel()
	a := newEdge(t, ipv4).server.Cutwater(`{interfaces: [lab0], listeners: [{address: ":80", also: ":8000"}]}`)
	a.Do("ban", ipv4.client.String())
	a.Daemon.Stop(syscall.SIGTERM)
	must.Succeed(t, os.RemoveAll(a.StateDir))
	a.Start()
	wantText(t, a.Do("status").Stdout, "recovered from the kernel")
}

func TestSecondStartLeavesTheDaemonsFirewallAlone(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	a := e.server.Cutwater(closed22, "lab0")
	program := programOn(e.server, "lab0")
	a.Configure("{}")
	wantFailure(t, tryStart(a), 1, "already")
	wantFailure(t, a.Try("run", "-c", a.ConfigFile, "--run-dir", rig.TempDir(t)), 1, "state directory")
	a.Do("run", "--early", "-c", a.ConfigFile)
	if now := programOn(e.server, "lab0"); now != program {
		t.Errorf("the program was %q, and is now %q", program, now)
	}
}

func TestInterfaceThatComesLateIsAwaited(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	a := e.server.Install()
	a.Configure(closed22, "late0, lab0")
	launch(t, a)
	wantSilence(t, e, 22)
	wantText(t, a.Try("status").Stdout, "not ready", "absent (waiting)", "late0 does not exist")

	a.Do("reload")
	a.Do("upgrade")
	a.Configure(closed22, "late0, lab0, typo0")
	wantFailure(t, a.Try("reload"), 1, "typo0")

	e.server.Script("ip link add late0 type veth peer late1")
	awaitReady(a)
	if programOn(e.server, "late0") == "" {
		t.Error("late0 is not filtered")
	}
}

func TestInterfaceThatIsOccupiedIsTriedUntilDetached(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	e.server.Script("ip link add late0 type veth peer late1")
	rival, a := e.server.Install(), e.server.Install()
	rival.Do("attach", "late0")
	rival.Do("attach", "late1")
	a.Configure(closed22, "late0, late1, lab0")
	launch(t, a)
	wantSilence(t, e, 22)
	wantText(t, a.Try("status", "--json").Stdout, `"waiting": `, "another XDP program")

	a.Do("detach", "late1")
	rival.Do("detach", "--all")
	must.Eventually(t, "late0 to be filtered", func() bool { return !strings.Contains(a.Try("status").Stdout, "waiting") })
	if programOn(e.server, "late0") == "" || programOn(e.server, "late1") != "" {
		t.Error("want late0 filtered, and late1 left as the operator had it")
	}
}

func TestEarlyFilterFollowsInterfacesUntilTheDaemonServes(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	e.server.Listen(":23")
	e.server.Script("ip link add late0 type veth peer late1")
	a := e.server.Cutwater(closed22, "lab0, late0")
	a.Configure(strings.Replace(closed22, "22,", "23,", 1), "lab0, late0")
	a.Do("reload", "--confirm-within", "1h")
	a.Daemon.Stop(syscall.SIGKILL)
	reboot(t, a)
	e.server.Script("ip link delete late0")

	early := e.server.Start(a.CommandLine("run", "--early", "-c", a.ConfigFile)...)
	must.Eventually(t, "lab0 to be filtered", func() bool { return programOn(e.server, "lab0") != "" })
	wantSilence(t, e, 22)
	must.Succeed(t, e.client.Knock(e.port(23), rig.Patience))
	a.Do("ban", ipv4.bystander.String())

	e.server.Script("ip link add late0 type veth peer late1")
	must.Eventually(t, "late0 to be filtered", func() bool { return programOn(e.server, "late0") != "" })
	a.Do("bans") // it waits for the lock
	a.Start()
	wantFailure(t, early.Wait(), 0)
	wantDropped(t, a, e.bystander, e.port(23))
}

func TestRenamedInterfaceStaysFilteredUnderItsNewName(t *testing.T) {
	t.Parallel()
	const scoped = "interfaces: [%[1]s]\nfirewall: {rules: [{interfaces: %[1]s, protocol: tcp, ports: 22, action: drop}]}\n"
	e := newEdge(t, ipv4)
	e.server.Listen(":22")
	a := e.server.Cutwater(scoped, "lab0")
	e.server.Script("ip link set lab0 down; ip link set lab0 name wan0; ip link set wan0 up")
	wantRenamed := func() {
		t.Helper()
		wantText(t, a.Do("status").Stdout, "wan0 ", "(renamed from lab0)", "lab0 is now called wan0")
		wantText(t, a.Do("stats").Stdout, "\nwan0 ")
		wantDroppedAs(t, "rule", a, e.client, e.port(22))
	}
	wantRenamed()
	a.Do("reload")
	wantRenamed()
	restart(a, syscall.SIGTERM)
	wantRenamed()

	a.Configure(scoped, "wan0")
	a.Do("reload")
	if text := a.Do("status").Stdout; strings.Contains(text, "lab0") {
		t.Errorf("the old name is still in:\n%s", text)
	}
	wantDroppedAs(t, "rule", a, e.client, e.port(22))

	// Another interface takes the name, and both are filtered.
	e.server.Script("ip link set wan0 down; ip link set wan0 name old0; ip link add wan0 type veth peer wan1")
	must.Eventually(t, "the new wan0 to be filtered", func() bool { return programOn(e.server, "wan0") != "" })
	if wantText(t, a.Do("status").Stdout, "old0 ", "wan0 "); programOn(e.server, "old0") == "" {
		t.Error("the interface that lost its name is open")
	}
}

func TestAddressThatIsElsewhereIsBound(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		floating, bits := "198.19.9.9", "/32"
		if e.family.server.Is6() {
			floating, bits = "[2001:db8:9::9]", "/128 nodad"
		}
		a := e.server.Cutwater("metrics: %q\nlisteners:\n"+responding, floating+":9100", floating+":80", "hello")
		wantText(t, a.Do("status").Stdout, "does not have the address", floating+":80", floating+":9100")
		e.server.Script("ip address add %s%s dev lab0", strings.Trim(floating, "[]"), bits)
		must.Eventually(t, "the warning to end", func() bool { return !strings.Contains(a.Do("status").Stdout, "does not have") })
		wantBody(t, e.server, floating+":80", "hello")
	})
}

func TestListenerWhosePortIsTakenWaits(t *testing.T) {
	t.Parallel()
	const listeners = `metrics: ":9100"
listeners:
  - {address: [":80", ":81"], also: ":8000", routes: [{respond: {status: 200, body: %s}}]}
  - {address: ":82", routes: [{respond: {status: 200, body: other}}]}
`
	e := newEdge(t, ipv4)
	holders := []interface{ Close() error }{e.server.Listen(":80"), e.server.Listen(":9100")}
	a := e.server.Install()
	a.Configure(listeners, "one")
	launch(t, a)
	wantBody(t, e.client, e.port(81), "one")
	wantText(t, a.Try("status").Stdout, "not ready", ":80 (waiting)", "cannot listen on :80", "cannot listen on :9100")
	wantText(t, a.Try("status", "--json").Stdout, `"waiting": "`+a.ConfigFile+":3: cannot listen on :80")

	a.Configure(listeners, "two")
	a.Do("reload")
	a.Do("upgrade")
	a.Configure(listeners, "three")
	expireWindow(t, a)
	wantBody(t, e.client, e.port(81), "two")
	e.server.Listen(":83")
	a.Configure(listeners+`  - {address: ":83"}`, "four")
	wantFailure(t, a.Try("reload"), 1, ":83")

	for _, holder := range holders {
		must.Succeed(t, holder.Close())
	}
	awaitReady(a)
	wantBody(t, e.client, e.port(80), "two")
	wantBody(t, e.client, e.port(8000), "two")
	must.Succeed(t, e.client.Knock(e.port(9100), rig.Patience))
}

func TestListenerWithAFileMissingWaitsAndNeverServesUnguarded(t *testing.T) {
	t.Parallel()
	const listeners = `listeners:
  - {address: ":80", routes: [{respond: {status: 200, body: %s}%s}]}
  - {address: ":81", routes: [{basic_auth: {file: late.htpasswd}, respond: {status: 200, body: secret}}]}
  - {address: ":82", routes: [{proxy: app}]}
  - {address: ":443", tls: {certificates: [{cert: late.pem, key: %[4]s}, {cert: %[3]s, key: %[4]s}]}, routes: [{respond: {status: 200, body: some}}]}
  - {address: ":444", tls: {certificates: [{cert: late.pem, key: %[4]s}]}, routes: [{respond: {status: 200, body: late}}]}
  - {address: ":445", tls: {certificates: [{cert: %[3]s, key: %[4]s}], client_ca: late.pem}}
upstreams: {app: {servers: ["https://127.0.0.1:444"], tls: {ca: late.pem}}}
`
	e, certificate := newEdge(t, ipv4), rig.NewCertificate(t)
	a := e.server.Install()
	configure := func(body, more string) { a.Configure(listeners, body, more, certificate.CertFile, certificate.KeyFile) }
	configure("one", "")
	launch(t, a)
	a.Do("upgrade")
	configure("two", "")
	a.Do("reload")
	configure("three", ", basic_auth: {file: late.htpasswd}")
	wantFailure(t, a.Try("reload"), 2, "late.htpasswd")

	wantBody(t, e.client, e.port(80), "two")
	wantBodyOn(t, e.client.Connect(e.port(443), certificate.Client()), "some")
	for _, port := range []uint16{81, 82, 444, 445} {
		if err := e.client.Knock(e.port(port), rig.Patience); err == nil {
			t.Errorf("port %d accepts", port)
		}
	}
	wantText(t, a.Try("status").Stdout, ":81 (waiting)", "late.htpasswd: no such file", "late.pem is left out")

	content, err := os.ReadFile(certificate.CertFile)
	must.Succeed(t, err)
	rig.WriteFile(t, filepath.Dir(a.ConfigFile), "late.pem", string(content))
	rig.WriteFile(t, filepath.Dir(a.ConfigFile), "late.htpasswd", "user:$2y$05$"+strings.Repeat("a", 53)+"\n")
	awaitReady(a)
	wantBodyOn(t, e.client.Connect(e.port(444), certificate.Client()), "late")
	if reply, err := e.client.Get(e.port(81), "/"); err != nil || reply.Status != 401 {
		t.Errorf("got %d, %v, want a password asked for", reply.Status, err)
	}
	if text := a.Do("status").Stdout; strings.Contains(text, "left out") {
		t.Errorf("a warning has outlived its cause:\n%s", text)
	}
}
