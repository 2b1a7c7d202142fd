package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// logLines returns the daemon's whole lines that hold all of the parts.
func logLines(appliance *rig.Appliance, parts ...string) []string {
	return slices.DeleteFunc(slices.Collect(strings.Lines(appliance.Daemon.Result().Stderr)), func(line string) bool {
		return !strings.HasSuffix(line, "\n") || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func awaitLog(t *testing.T, appliance *rig.Appliance, parts ...string) {
	t.Helper()
	must.Eventually(t, fmt.Sprintf("a log line with %q", parts), func() bool { return len(logLines(appliance, parts...)) > 0 })
}

func TestTheLogTellsAnIncidentOnceAndInJSON(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	var health atomic.Int32
	health.Store(http.StatusOK)
	origin := e.server.Serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(health.Load())) })
	dir := rig.TempDir(t)
	list := rig.WriteFile(t, dir, "list.txt", "198.19.0.0/24\n")
	appliance := e.server.Install()
	appliance.Configure(`
interfaces: [lab0]
firewall: {feeds: ["%s"]}
listeners: [{address: ":80", routes: [{proxy: app}]}]
upstreams: {app: {servers: ["http://%s"], health: {path: /, every: 20ms, timeout: 30s}}}
`, list, origin)
	appliance.StartWith("-c", appliance.ConfigFile, "--log-format", "json")

	var told [][]string
	expect := func(process, message string, parts ...string) {
		t.Helper()
		parts = append(parts, `"process":"`+process+`"`, `"msg":"`+message)
		awaitLog(t, appliance, parts...)
		told = append(told, parts)
	}
	awaitLog(t, appliance, `"msg":"running"`) // these two come again after the upgrade
	awaitLog(t, appliance, `"msg":"filtering"`, `"interface":"lab0"`)
	appliance.Do("reload")
	expect("supervisor", "reloaded")
	appliance.Do("ban", "198.19.1.1", "--origin", "tool", "--reason", `a "quote"`)
	expect("supervisor", "banned", `"prefix":"198.19.1.1/32","origin":"tool","reason":"a \"quote\"","expires":"never"`)
	appliance.Do("ban", "--file", rig.WriteFile(t, dir, "bans.txt", "198.19.2.1\n198.19.2.2\n"))
	expect("supervisor", "banned", `"bans":2`)
	appliance.Do("unban", "198.19.1.1")
	appliance.Do("unban", "198.19.1.1")
	expect("supervisor", "unbanned", `"prefix":"198.19.1.1/32"`)
	must.Succeed(t, os.Rename(list, list+".away"))
	expect("supervisor", "feed list keeps its last good list", `"code":"feed_stale"`)
	must.Succeed(t, os.Rename(list+".away", list))
	expect("supervisor", "a feed's source works again", `"feed":"list"`)

	appliance.Do("upgrade")
	expect("supervisor", "upgrading")
	expect("supervisor", "upgraded")

	first := appliance.Status().Engine.PID
	must.Succeed(t, syscall.Kill(first, syscall.SIGKILL))
	expect("supervisor", "the engine ended", fmt.Sprintf(`"pid":%d`, first))
	appliance.Do("status", "--wait", "30s")
	second := fmt.Sprintf(`"pid":%d`, appliance.Status().Engine.PID)
	health.Store(http.StatusServiceUnavailable)
	expect("engine", "upstream server is down", second, origin)
	health.Store(http.StatusOK)
	expect("engine", "upstream server is back in use", second, origin)
	appliance.Do("detach", "lab0")
	expect("supervisor", "no longer filtering", `"interface":"lab0"`)
	appliance.Daemon.Stop(syscall.SIGTERM)
	expect("supervisor", "stopped")

	for _, parts := range told {
		if lines := logLines(appliance, parts...); len(lines) != 1 {
			t.Errorf("want one line, got %q", lines)
		}
	}
	for _, line := range logLines(appliance) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestTheLogLevelHoldsForBothProcesses(t *testing.T) {
	t.Parallel()
	address := rig.FreeAddress()
	appliance := rig.Loopback(t).Under("env", "CUTWATER_LOG_LEVEL=error").Cutwater(proxying, address, rig.FreeAddress())
	if reply, err := rig.Loopback(t).Get(address, "/"); err != nil || reply.Status != http.StatusBadGateway {
		t.Fatalf("got %+v, %v", reply, err)
	}
	if log := appliance.Daemon.Stop(syscall.SIGTERM).Stderr; log != "" {
		t.Errorf("logged %s", log)
	}
	wantFailure(t, appliance.Try("run", "--log-level", "loud"), 2, "debug, info, warn or error")
	wantFailure(t, appliance.Try("run", "--log-format", "xml"), 2, "text or json")
}

func TestClientsCannotFloodTheLog(t *testing.T) {
	t.Parallel()
	const clients = 400
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Cutwater(`
listeners: [{address: "%s", routes: [{limit: {requests: 1/1h, ban: 1h, ban_after: 1}, respond: {body: hello}}]}]
`, address)
	for i := range clients {
		conn := host.From(netip.AddrFrom4([4]byte{127, 251, byte(i / 200), byte(1 + i%200)})).Connect(address, nil)
		wantBodyOn(t, conn, "hello")
		_, _ = conn.Get("/") // refused, or already reset by the ban
	}
	must.Eventually(t, "every client's ban", func() bool { return len(appliance.Bans()) == clients })
	appliance.Daemon.Stop(syscall.SIGTERM)

	logged, leftOut := len(logLines(appliance, `msg="banned automatically"`, "prefix=127.251.", "origin=limit", "expires=")), 0
	for _, line := range logLines(appliance, `message="banned automatically"`) {
		var lines int
		_, err := fmt.Sscanf(line[strings.LastIndex(line, " "):], " lines=%d", &lines)
		must.Succeed(t, err)
		leftOut += lines
	}
	if leftOut == 0 || logged+leftOut != clients {
		t.Errorf("%d bans were logged and %d left out, of %d", logged, leftOut, clients)
	}
}

func TestAStuckOrClosedStandardErrorStallsNothing(t *testing.T) {
	t.Parallel()
	pipe := rig.TempDir(t) + "/stderr"
	must.Succeed(t, unix.Mkfifo(pipe, 0o600))
	reader, err := unix.Open(pipe, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	must.Succeed(t, err)
	for err == nil {
		_, err = unix.Write(reader, make([]byte, 4096))
	}
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Under("sh", "-c", `[ "$8" = run ] && exec 2>"$0"; exec "$@"`, pipe).Cutwater(proxying, address, rig.FreeAddress())
	work := func() {
		t.Helper()
		for range 3 { // the engine logs the first failure, and the third
			if reply, err := host.Get(address, "/"); err != nil || reply.Status != http.StatusBadGateway {
				t.Fatalf("got %+v, %v", reply, err)
			}
		}
		appliance.Do("ban", "198.19.1.1")
		appliance.Do("reload")
	}
	work()
	must.Succeed(t, unix.Close(reader))
	work()
	if result := appliance.Daemon.Stop(syscall.SIGTERM); result.Status != 0 || result.Stderr != "" {
		t.Errorf("%v", result)
	}
}
