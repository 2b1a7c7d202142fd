package e2e_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	gorilla "github.com/gorilla/websocket"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// An upgradable is an appliance that was started from a path of its own, at first a symbolic link.
type upgradable struct {
	*rig.Appliance
	t    *testing.T
	path string
}

func startUpgradable(t *testing.T, host rig.Host, yamlFormat string, arguments ...any) upgradable {
	t.Helper()
	u := upgradable{host.Install(), t, filepath.Join(rig.TempDir(t), "cutwater")}
	must.Succeed(t, os.Symlink(rig.Binary, u.path))
	u.Configure(yamlFormat, arguments...)
	u.Daemon = host.Start(append([]string{u.path}, u.CommandLine("run", "-c", u.ConfigFile)[1:]...)...)
	t.Cleanup(func() {
		if log := u.Daemon.Result().Stderr; strings.Contains(log, "DATA RACE") {
			t.Errorf("the daemon logged a data race")
		}
	})
	u.Do("status", "--wait", rig.Patience.String())
	return u
}

// copyProgram leaves the writing to a child: a program that any process holds open for writing cannot be run.
func copyProgram(t *testing.T, from, to, mode string) {
	t.Helper()
	wantFailure(t, rig.Loopback(t).Run(rig.Program(t, "install"), "-m", mode, from, to), 0)
}

// install replaces the binary as a package manager does.
func (u upgradable) install(from string) {
	u.t.Helper()
	copyProgram(u.t, from, u.path+".new", "755")
	must.Succeed(u.t, os.Rename(u.path+".new", u.path))
}

func (u upgradable) installText(text string) {
	u.t.Helper()
	u.install(rig.WriteFile(u.t, filepath.Dir(u.path), "text", text))
}

// wantRunning checks the file behind the supervisor and, if this user may look, behind its engine.
func (u upgradable) wantRunning(path string) {
	u.t.Helper()
	want, err := os.Stat(path)
	must.Succeed(u.t, err)
	status := u.Status()
	if status.PID != u.Daemon.PID {
		u.t.Errorf("process %d answers, want %d", status.PID, u.Daemon.PID)
	}
	for _, pid := range []int{status.PID, status.Engine.PID} {
		if got, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid)); !os.SameFile(got, want) && (pid == status.PID || !os.IsPermission(err)) {
			u.t.Errorf("process %d does not run %s (error: %v)", pid, path, err)
		}
	}
}

// awaitOneEngine counts zombies too.
func awaitOneEngine(t *testing.T, appliance *rig.Appliance) {
	t.Helper()
	must.Eventually(t, "the old engines to be reaped", func() bool { return len(appliance.Daemon.Tree()) == 2 })
}

// repeatHello makes requests on new connections, since an upgrade ends lasting ones.
func repeatHello(t *testing.T, from rig.Host, address string) (stop func()) {
	t.Helper()
	return repeat(t, func() error { return check("hello")(from.Get(address, "/")) })
}

func TestUpgradeRunsTheBinaryOnDiskInTheSameProcess(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	u := startUpgradable(t, host, proxying, address, host.Serve(hello))
	stopAsking := repeat(t, func() error {
		if result := u.Try("bans"); result.Status != 0 {
			return fmt.Errorf("%v", result)
		}
		return nil
	})
	u.install(rig.Binary)

	// Until the upgrade, a replacement engine is the supervisor's own version.
	engine := u.Status().Engine.PID
	must.Succeed(t, syscall.Kill(engine, syscall.SIGKILL))
	awaitExit(t, engine)
	u.Do("status", "--wait", rig.Patience.String())
	u.wantRunning(rig.Binary)

	stop := repeatHello(t, host, address)
	version := u.Status().Version
	wantText(t, u.Do("upgrade").Stdout, "upgraded from "+version+" to "+version)
	u.wantRunning(u.path)
	u.install(rig.Binary)
	if got := rig.Read[struct{ From, To string }](u.Appliance, "upgrade"); got.From != version || got.To != version {
		t.Errorf("got %+v, want %s twice", got, version)
	}
	u.wantRunning(u.path)
	stop()
	stopAsking()
	awaitOneEngine(t, u.Appliance)
	wantFailure(t, u.Try("run", "-c", u.ConfigFile), 1, "already")
}

func TestUpgradesLeaveNoDescriptorBehind(t *testing.T) {
	t.Parallel()
	appliance := newEdge(t, ipv4).server.Cutwater(claiming+"interfaces: lab0\n", ":8000", "")
	count := func(pid int) int {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		must.Succeed(t, err)
		return len(open)
	}
	status := appliance.Status()
	supervisor, engine := count(status.PID), count(status.Engine.PID)
	for range 3 {
		appliance.Do("upgrade")
	}
	awaitOneEngine(t, appliance)
	status = appliance.Status()
	// The first count may include the connection on which status was asked.
	must.Eventually(t, "the descriptors to be as few as before", func() bool {
		return count(status.PID) <= supervisor && count(status.Engine.PID) <= engine
	})
}

func TestMetricsAndTheAccessLogGoOnAcrossUpgrade(t *testing.T) {
	t.Parallel()
	host, address, metrics := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	log := filepath.Join(rig.TempDir(t), "access.log")
	appliance := host.Cutwater(proxying+"metrics: {address: %q}\naccess_log: {path: %q}", address, host.Serve(hello), metrics, log)
	stop := repeat(t, func() error {
		reply, err := host.Get(metrics, "/metrics")
		// The old engine sends its last scrapes on to the new one.
		if err == nil && reply.Status != http.StatusTemporaryRedirect && !strings.Contains(reply.Body, "cutwater_") {
			err = fmt.Errorf("got %d %.100q", reply.Status, reply.Body)
		}
		return err
	})
	const upgrades = 3
	for range upgrades {
		lasting := host.Connect(address, nil)
		wantBodyOn(t, lasting, "hello")
		appliance.Do("upgrade")
		wantBodyOn(t, lasting, "hello")
		lasting.Close()
	}
	stop()
	appliance.Daemon.Stop(syscall.SIGTERM)
	if lines, err := os.ReadFile(log); err != nil || strings.Count(string(lines), "\n") != 2*upgrades {
		t.Errorf("want %d lines, got %s, %v", 2*upgrades, lines, err)
	}
}

func TestUpgradeKeepsAUnixListener(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		socket := filepath.Join(rig.TempDir(t), "web.sock")
		appliance := rig.Loopback(t).Cutwater("engine: {driver: %s}\nlisteners:\n"+responding, driver, "unix:"+socket, "hello")
		stop := repeat(t, func() error {
			conn, err := net.Dial("unix", socket)
			if err != nil {
				return err
			}
			defer conn.Close()
			return check("hello")((&rig.Conn{Conn: conn, Reader: bufio.NewReader(conn)}).Get("/"))
		})
		appliance.Do("upgrade")
		awaitOneEngine(t, appliance)
		stop()
		appliance.Daemon.Stop(syscall.SIGTERM)
		if _, err := os.Stat(socket); !os.IsNotExist(err) {
			t.Errorf("the socket's file outlives the daemon (error: %v)", err)
		}
	})
}

func TestUpgradeKeepsFeedsInForceAndFollowsThem(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	server, file := newFeedServer(t, e.server, ipv4.client), newListFile(t, stranger)
	appliance := e.server.Cutwater(filtering+`firewall: {feeds: [{name: far, source: "%s", carve_outs: false}, {name: near, source: "%s", carve_outs: false}]}`, server.URL, file.path)
	awaitVerdict(t, appliance, ipv4.client, "drop")
	server.publish("<html>Try again later</html>") // so only the stored copy has the client
	stop := repeat(t, func() error { return silence(e.client, e.port(80)) })
	appliance.Do("upgrade")
	stop()
	wantBody(t, e.bystander, e.port(80), "hello")

	file.replace(stranger, ipv4.bystander)
	awaitVerdict(t, appliance, ipv4.bystander, "drop")
	server.publish(otherStranger)
	appliance.Do("feeds", "refresh", "far")
	wantBody(t, e.client, e.port(80), "hello")
}

func TestSessionsResumeAcrossUpgrade(t *testing.T) {
	t.Parallel()
	host, address, certificate := rig.Loopback(t), rig.FreeAddress(), rig.NewCertificate(t)
	appliance := host.Cutwater(`listeners: [{address: "%s", tls: %s, routes: [{respond: {status: 200, body: hello}}]}]`, address, certificate.YAML())
	var clients []*tls.Config
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		client := certificate.Client()
		client.MaxVersion, client.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
		conn := host.Connect(address, client)
		wantBodyOn(t, conn, "hello")
		conn.Close()
		clients = append(clients, client)
	}
	appliance.Do("upgrade")
	appliance.Do("upgrade")
	awaitOneEngine(t, appliance)
	for _, client := range clients {
		conn := host.Connect(address, client)
		wantBodyOn(t, conn, "hello")
		if state := conn.Conn.(*tls.Conn).ConnectionState(); !state.DidResume {
			t.Errorf("a %s session did not resume", tls.VersionName(state.Version))
		}
	}
}

func TestUpgradeTellsHubSubscribersToReconnect(t *testing.T) {
	t.Parallel()
	site := startHub(t, `[{hub: {publish_token_file: TOKEN}}]`)
	subscriber := site.socket("/news")
	site.Do("upgrade")
	site.wantClosed(subscriber, gorilla.CloseServiceRestart)
	subscriber = site.socket("/news")
	site.publish("/news", "again")
	site.wantMessage(subscriber, "again")
}

// trickle is a reply that never ends.
func trickle(w http.ResponseWriter, r *http.Request) {
	for ; r.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
		_, _ = io.WriteString(w, "more")
		_ = http.NewResponseController(w).Flush()
	}
}

// follow opens a stream, and returns a channel that gets the time of its end.
func follow(t *testing.T, host rig.Host, address string) <-chan time.Time {
	t.Helper()
	conn := host.Connect(address, nil)
	must.Succeed(t, conn.Send(rig.Request("/")))
	must.Succeed(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err := conn.Read(make([]byte, 1))
	must.Succeed(t, err)
	must.Succeed(t, conn.SetDeadline(time.Time{}))
	ended := make(chan time.Time, 1)
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		ended <- time.Now()
	}()
	return ended
}

func wantEndAfter(t *testing.T, ended <-chan time.Time, earliest time.Time) {
	t.Helper()
	select {
	case at := <-ended:
		if at.Before(earliest) {
			t.Errorf("the stream ended %v too soon", earliest.Sub(at))
		}
	case <-time.After(rig.Patience):
		t.Fatal("the stream goes on")
	}
}

func TestStreamOutlivesAnUpgradeUntilTheDrainTimeout(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.AsOrdinaryUser().Cutwater(proxying+"engine: {drain_timeout: 2s}", address, host.Serve(trickle))
	ended := follow(t, host, address)
	earliest := time.Now().Add(2 * time.Second)
	appliance.Do("upgrade")
	wantEndAfter(t, ended, earliest)
	awaitOneEngine(t, appliance)
}

func TestBanReachesAnEngineThatAReloadReplaced(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	origin := e.server.Serve(trickle)
	appliance := e.server.Cutwater(proxying, ":80", origin)
	ended := follow(t, e.client, e.port(80))
	appliance.Configure(proxying+"engine: {driver: epoll}", ":80", origin)
	appliance.Do("reload")
	if processes := appliance.Daemon.Tree(); len(processes) != 3 {
		t.Fatalf("there are %d processes, want two engines and their supervisor", len(processes))
	}
	earliest := time.Now()
	appliance.Do("ban", e.family.client.String())
	wantEndAfter(t, ended, earliest)
	awaitOneEngine(t, appliance)
}

func TestStopEndsTheEnginesOfEveryUpgrade(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Cutwater(proxying+"engine: {stop_timeout: 1s}", address, host.Serve(trickle))
	var streams []<-chan time.Time
	for range 3 {
		streams = append(streams, follow(t, host, address))
		appliance.Do("upgrade")
	}
	processes := appliance.Daemon.Tree()
	if len(processes) < 4 {
		t.Fatalf("there are only %d processes", len(processes))
	}
	earliest := time.Now().Add(time.Second)
	wantFailure(t, appliance.Daemon.Stop(syscall.SIGTERM), 0)
	for _, process := range processes {
		if syscall.Kill(process.PID, 0) == nil {
			t.Errorf("process %d outlives the daemon", process.PID)
		}
	}
	for _, ended := range streams {
		wantEndAfter(t, ended, earliest)
	}
}

func TestFailedUpgradeLeavesTheOldEngineServing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil  func(upgradable)
		status int
		says   string
	}{
		"missing":      {func(u upgradable) { os.Remove(u.path) }, 1, "no new binary"},
		"no program":   {func(u upgradable) { u.installText("\x7fELF, cut short") }, 1, "exec format error"},
		"another one":  {func(u upgradable) { u.installText("#!/bin/sh\n") }, 1, "not a cutwater"},
		"failing":      {func(u upgradable) { u.installText("#!/bin/sh\necho out of order >&2; exit 3\n") }, 1, "out of order"},
		"hanging":      {func(u upgradable) { u.installText("#!/bin/sh\nsleep 100\n") }, 1, "did not answer"},
		"invalid file": {func(u upgradable) { u.Configure("\nlistenerz: []") }, 2, "cutwater.yaml:2: "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, address := rig.Loopback(t), rig.FreeAddress()
			u := startUpgradable(t, host, proxying, address, host.Serve(hello))
			engine, lasting := u.Status().Engine.PID, host.Connect(address, nil)
			wantBodyOn(t, lasting, "hello")
			c.spoil(u)
			wantFailure(t, u.Try("upgrade"), c.status, c.says)
			u.wantRunning(rig.Binary)
			if now := u.Status().Engine.PID; now != engine {
				t.Errorf("the engine was process %d and is now %d", engine, now)
			}
			wantBodyOn(t, lasting, "hello")
			wantBody(t, host, address, "hello")
			awaitOneEngine(t, u.Appliance)
		})
	}
}

func TestBinaryThatFailsAfterItsRehearsalHandsBack(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	u := startUpgradable(t, e.server, claiming+"interfaces: lab0\n", ":8000", "")
	stop := repeatHello(t, e.client, e.port(8000))
	private := filepath.Join(filepath.Dir(u.path), "private") // the engine's user cannot run it
	copyProgram(t, rig.Binary, private, "700")

	u.install(private)
	must.Succeed(t, os.Chmod(u.path, 0o700))
	wantFailure(t, u.Try("upgrade"), 1, "rehearsal", "cannot start the engine")

	for script, says := range map[string]string{
		`[ "$CUTWATER_REHEARSAL" ] || exec ` + private + ` "$@"`: "cannot start the engine",
		`chmod -x "$0"`: "permission denied",
	} {
		u.installText("#!/bin/sh\n" + script + "\nexec " + rig.Binary + ` "$@"`)
		wantFailure(t, u.Try("upgrade"), 1, "could not take over", says, "old version still serves")
		u.wantRunning(rig.Binary)
	}

	u.install(rig.Binary)
	u.Do("upgrade")
	u.wantRunning(u.path)
	stop()
	awaitOneEngine(t, u.Appliance)
}

func TestUpgradeLeavesNoGapInAlsoOrInFiltering(t *testing.T) {
	eachBlock(t, func(t *testing.T, b block) {
		appliance := b.server.Cutwater(claiming+"interfaces: lab0\nengine: {workers: 2}\n", b.claim("8000"), "")
		appliance.Do("ban", b.family.bystander.String())
		stops := []func(){
			repeatHello(t, b.client, b.at(7, 8000)),
			repeat(t, func() error { return silence(b.bystander, b.port(80)) }),
		}
		for range 2 {
			before := appliance.Stats().Packets.Received
			appliance.Do("upgrade")
			if after := appliance.Stats().Packets.Received; after < before {
				t.Errorf("the count of packets went from %d to %d", before, after)
			}
		}
		// The next binary meets the maps as those of another version.
		layout := filepath.Join(appliance.PinDir, "current", "layout")
		must.Succeed(t, errors.Join(os.Remove(layout), os.Symlink("0", layout)))
		appliance.Do("upgrade")
		if version, err := os.Readlink(layout); err != nil || version == "0" {
			t.Errorf("the layout is %q, %v", version, err)
		}
		for _, stop := range stops {
			stop()
		}
		wantNoAlsoWarnings(t, appliance)
		if steering := appliance.Status().Engine.Steering; steering != "load" {
			t.Errorf("workers are chosen by %s", steering)
		}
		appliance.Configure(claiming, b.claim("8001"), "")
		appliance.Do("reload")
		wantBody(t, b.client, b.at(7, 8001), "hello")
		wantNobodyAt(t, b.client, b.at(7, 8000))
	})
}

func TestUpgradeKeepsABalancersFlowsAndDrains(t *testing.T) {
	t.Parallel()
	f := newFarm(t, "tcp", balancedAddresses["IPv4"])
	f.addBackends(1, 1)
	node := f.startNode()
	flows := f.open(20)
	node.Do("drain", "farm", f.backends[1].address)
	node.Do("upgrade")
	f.wantKept("an upgrade", flows)
	if count := f.backends[0].count(f.open(20)); count != 20 {
		t.Errorf("the one server in use got %d new flows of 20", count)
	}
}

func TestUpgradeAttachesNothingThatAnOperatorDetached(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(claiming+"interfaces: lab0\n", ":8000", "")
	e.server.Listen(":22")
	appliance.Do("ban", e.family.bystander.String())
	for _, what := range []string{testhost.NIC, "--all"} {
		appliance.Do("detach", what)
		appliance.Do("upgrade")
		must.Succeed(t, e.bystander.Knock(e.port(22), rig.Patience))
		if what == "--all" {
			wantNobodyAt(t, e.client, e.port(8000))
		}
		appliance.Do("reload")
		wantDropped(t, appliance, e.bystander, e.port(22))
		wantBody(t, e.client, e.port(8000), "hello")
	}
}

func TestUpgradeKeepsAnAutomaticBanThatWasJustMade(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(`listeners: [{address: ":80", routes: [{limit: {requests: 1/m, ban: 10m, ban_after: 1}, respond: {status: 200}}]}]`)
	must.Eventually(t, "a ban", func() bool {
		_, err := e.client.Get(e.port(80), "/")
		return err != nil
	})
	appliance.Do("upgrade")
	if ban := onlyBan(t, appliance); ban.Origin != "limit" {
		t.Errorf("got %+v", ban)
	}
	wantReset(t, e.client, e.port(80))
}

func TestUpgradeKeepsTheConfigurationInForceAndItsDrains(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	drained := "http://" + host.Serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	appliance := host.Cutwater(`{listeners: [{address: "%s", routes: [{proxy: app}]}], upstreams: {app: {servers: ["%s", "http://%s"]}}}`,
		address, drained, host.Serve(hello))
	appliance.Do("drain", "app", drained)
	if said := appliance.Do("upgrade").Stderr; strings.Contains(said, "differs") {
		t.Errorf("it said %q of an unchanged file", said)
	}
	appliance.Configure(`listeners: [{address: "%s", routes: [{respond: {status: 200, body: edited}}]}]`, address)
	wantText(t, appliance.Do("upgrade").Stderr, "differs", "cutwater reload")
	awaitOneEngine(t, appliance)
	for range 4 {
		wantBody(t, host, address, "hello")
	}

	appliance.Do("reload", "--confirm-within", "10m")
	wantFailure(t, appliance.Try("upgrade"), 1, "cutwater confirm")
	appliance.Do("confirm")
	appliance.Do("upgrade")
	wantBody(t, host, address, "edited")
}

func TestUpgradeWithNoFileKeepsBansAndRefusesToStopFiltering(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Install()
	appliance.StartWith("--listen", ":80", "--to", "http://"+e.server.Serve(hello), "--interface", testhost.NIC)
	appliance.Do("ban", e.family.bystander.String())
	wantFailure(t, appliance.Try("upgrade"), 1, "unfiltered")
	wantDropped(t, appliance, e.bystander, e.port(80))
	appliance.Daemon.Stop(syscall.SIGTERM)

	appliance.StartWith("--listen", ":80", "--to", "http://"+e.server.Serve(hello))
	appliance.Do("ban", e.family.bystander.String(), "--for", "1h")
	before := appliance.Bans()
	appliance.Do("upgrade")
	if after := appliance.Bans(); !slices.EqualFunc(before, after, func(a, b rig.Ban) bool { return a.Prefix == b.Prefix && a.Expires.Equal(*b.Expires) }) {
		t.Errorf("the bans were %+v and are %+v", before, after)
	}
	wantReset(t, e.bystander, e.port(80))
	wantBody(t, e.client, e.port(80), "hello")
}
