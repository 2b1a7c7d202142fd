package e2e_test

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestReloadChangesWhatAnAddressSpeaks(t *testing.T) {
	t.Parallel()
	host, address, certificate := rig.Loopback(t), rig.FreeAddress(), rig.NewCertificate(t)
	origin := host.Serve(hello)
	appliance := host.Cutwater("listeners:\n"+responding, address, "plain")
	for _, step := range []struct {
		listener, body string
		secure         bool
	}{
		{"tls: " + certificate.YAML() + ", routes: [{respond: {status: 200, body: secure}}]", "secure", true},
		{`protocol: tcp, routes: [{proxy: "tcp://` + origin + `"}]`, "hello", false},
		{"protocol: tcp, tls: " + certificate.YAML() + `, routes: [{proxy: "tcp://` + origin + `"}]`, "hello", true},
		{"routes: [{respond: {status: 200, body: again}}]", "again", false},
	} {
		appliance.Configure(`listeners: [{address: "%s", %s}]`, address, step.listener)
		appliance.Do("reload")
		if step.secure {
			wantBodyOn(t, host.Connect(address, certificate.Client()), step.body)
		} else {
			wantBody(t, host, address, step.body)
		}
	}
	if requests := appliance.Stats().HTTP.Requests; requests != 2 {
		t.Errorf("stats counts %d of 2 requests", requests)
	}
}

func TestReloadMovesTheAccessLogAndTurnsItOff(t *testing.T) {
	t.Parallel()
	host, address, dir := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)
	base := fmt.Sprintf("listeners:\n"+responding, address, "hello")
	appliance := host.Cutwater("%s", base)
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		return string(text)
	}
	for _, format := range []string{"combined", "", "json"} {
		if format == "" {
			appliance.Configure("%s", base)
		} else {
			appliance.Configure("%saccess_log: {path: %s/%s, format: %[3]s}", base, dir, format)
		}
		appliance.Do("reload")
		_, err := host.Get(address, "/to-"+format)
		must.Succeed(t, err)
		must.Eventually(t, "the line", func() bool { return format == "" || strings.Contains(read(format), "/to-"+format) })
	}
	if combined, json := read("combined"), read("json"); strings.Count(combined, "\n") != 1 || combined[0] == '{' || json[0] != '{' {
		t.Errorf("the logs hold:\n%s%s", combined, json)
	}
}

func TestReloadThatReplacesTheEngineLosesNoRequestAndNoCounter(t *testing.T) {
	t.Parallel()
	testhost.RequireRoot(t)
	requireRing(t)
	host, address := rig.Loopback(t), rig.FreeAddress()
	base := "engine: {driver: %s, user: %s}" + fmt.Sprintf(proxying, address, host.Serve(hello))
	appliance := host.Cutwater(base, "epoll", "nobody")
	idle := host.Connect(address, nil)
	wantBodyOn(t, idle, "hello")
	sent := uint64(2) // on the idle connection
	stop := repeat(t, func() error {
		sent++
		return check("hello")(host.Get(address, "/"))
	})

	var counted uint64
	for _, next := range []struct{ driver, user string }{{"io_uring", "nobody"}, {"io_uring", "daemon"}, {"epoll", "nobody"}} {
		appliance.Configure(base, next.driver, next.user)
		appliance.Do("reload")
		engine := appliance.Status().Engine
		if engine.Driver != next.driver {
			t.Errorf("the driver is %s, want %s", engine.Driver, next.driver)
		}
		account, err := user.Lookup(next.user)
		must.Succeed(t, err)
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", engine.PID))
		must.Succeed(t, err)
		wantText(t, string(status), "Uid:\t"+account.Uid+"\t")
		before := counted
		if counted = appliance.Stats().HTTP.Requests; counted < max(before, 1) {
			t.Errorf("the requests fell from %d to %d", before, counted)
		}
	}
	wantBodyOn(t, idle, "hello") // from the first engine, which then ends
	idle.Close()
	stop()
	must.Eventually(t, fmt.Sprint("stats to count ", sent, " requests"), func() bool { return appliance.Stats().HTTP.Requests == sent })
}

func TestFailedReloadOfTheEngineCostsTheNextOneNoCounter(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	const base = "engine: {driver: %s}\nlisteners:\n" + responding
	appliance := host.Cutwater(base, "auto", address, "hello")

	// A file in the place of ACME's folder fails the reload at its last step.
	rig.WriteFile(t, appliance.StateDir, "acme-v1", "")
	appliance.Configure(base+`  - {address: "%s", tls: {acme: {email: ops@app.test, directory: "https://%s/dir"}}, routes: [{host: app.test, respond: {status: 200}}]}`,
		"epoll", address, "hello", rig.FreeAddress(), rig.FreeAddress())
	wantFailure(t, appliance.Try("reload"), 1, "folder for ACME")

	wantBodyOn(t, host.Connect(address, nil), "hello") // the connection keeps this engine draining
	appliance.Configure(base, "epoll", address, "hello")
	appliance.Do("reload")
	if counted := appliance.Stats().HTTP.Requests; counted != 1 {
		t.Errorf("stats counts %d requests, want 1", counted)
	}
}

func TestReloadChangesInterfacesModesAndTheBanTableAndKeepsTheirCounters(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	e.server.Script("ip link add spare0 type veth peer name spare1")
	const text = "interfaces: [%s]\nfirewall: {max_bans: %d}\nlisteners:\n" + responding
	appliance := e.server.Cutwater(text, "lab0", 1, ":80", "hello")
	appliance.Do("ban", ipv4.client.String())
	wantFailure(t, appliance.Try("ban", "198.19.0.7"), 1, "max_bans")

	for _, step := range []struct {
		interfaces, want string
		maxBans          int
	}{
		{"{name: lab0, mode: generic}, spare0", "[{lab0 generic} {spare0 native}]", 5000},
		{"{name: lab0, mode: native}", "[{lab0 native}]", 1},
	} {
		wantDropped(t, appliance, e.client, e.port(80))
		before := appliance.Stats()
		appliance.Configure(text, step.interfaces, step.maxBans, ":80", "hello")
		appliance.Do("reload")
		if got := fmt.Sprint(appliance.Status().Interfaces); got != step.want {
			t.Errorf("the interfaces are %s, want %s", got, step.want)
		}
		if after := appliance.Stats(); after.Drops["ban"] < before.Drops["ban"] || after.Interfaces[0].Packets < before.Interfaces[0].Packets {
			t.Errorf("the counters fell from %+v to %+v", before, after)
		}
		if step.maxBans > 1 {
			appliance.Do("ban", "198.19.0.7")
		}
	}
	wantDropped(t, appliance, e.client, e.port(80))
	wantFailure(t, appliance.Try("ban", "198.19.0.8"), 1, "max_bans")
	if bans := appliance.Bans(); !slices.ContainsFunc(bans, func(b rig.Ban) bool { return b.Prefix == "198.19.0.7/32" }) {
		t.Errorf("a lower limit left the bans %+v", bans)
	}

	appliance.Configure(text, "", 1, ":80", "hello")
	appliance.Do("reload")
	wantReset(t, e.client, e.port(80))
}
