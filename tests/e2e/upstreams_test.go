package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// pooling takes a listener's address and two servers'.
const pooling = `
listeners: [{address: "%s", routes: [{proxy: app}]}]
upstreams:
  app:
    servers: ["http://%s", "http://%s"]
    health: {path: /healthz, every: 100ms, timeout: 20s}
`

type upstreamServer struct {
	Server, Error, Transport, Fallback string
	Healthy, Drained                   bool
	Active, Requests                   int
}

func firstServer(appliance *rig.Appliance) upstreamServer {
	type answer struct {
		Upstreams []struct{ Servers []upstreamServer }
	}
	return rig.Read[answer](appliance, "upstreams").Upstreams[0].Servers[0]
}

func TestADrainWaitsForRequestsAndOutlastsReloadsEnginesAndRestarts(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	finish := make(chan struct{})
	first, second := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			select {
			case <-finish:
			case <-r.Context().Done():
			}
		}
		_, _ = io.WriteString(w, "first")
	}), host.Serve(hello)
	appliance := host.Cutwater(pooling, address, first, second)
	wantOnlySecond := func() {
		t.Helper()
		for range 4 {
			wantBody(t, host, address, "hello")
		}
	}

	slow := host.Connect(address, nil)
	must.Succeed(t, slow.Send(rig.Request("/slow")))
	must.Eventually(t, "the request to be in flight", func() bool { return firstServer(appliance).Active == 1 })
	wantFailure(t, appliance.Try("drain", "app", "http://"+first, "--wait", "200ms"), 1, "still busy")
	wantText(t, appliance.Do("upstreams").Stdout, "draining")
	wantOnlySecond()
	close(finish)
	if got := rig.Read[upstreamServer](appliance, "drain", "app", "http://"+first, "--wait", "60s"); !got.Drained || got.Active != 0 || got.Requests != 1 {
		t.Errorf("got %+v", got)
	}
	must.Succeed(t, check("first")(slow.Receive()))

	appliance.Do("reload")
	wantOnlySecond()
	must.Succeed(t, syscall.Kill(appliance.Status().Engine.PID, syscall.SIGKILL))
	must.Eventually(t, "a new engine", func() bool {
		_, err := host.Get(address, "/")
		return err == nil && appliance.Try("status").Status == 0
	})
	wantOnlySecond()
	restart(appliance, syscall.SIGKILL)
	wantOnlySecond()
	removeState(t, appliance)
	restart(appliance, syscall.SIGTERM)
	wantOnlySecond()

	appliance.Do("drain", "app", "http://"+second)
	wantText(t, appliance.Do("status").Stdout, "app: every server is drained")
	if reply, err := host.Get(address, "/"); err != nil || reply.Status != http.StatusServiceUnavailable {
		t.Errorf("with every server drained, got %+v, %v", reply, err)
	}
	appliance.Do("enable", "app", "http://"+first)
	wantBody(t, host, address, "first")
	wantFailure(t, appliance.Try("drain", "ap", first), 1, "has app")
	wantFailure(t, appliance.Try("enable", "app", first), 1, "http://"+first+", http://"+second)

	// A server that leaves the file and returns is in use again.
	for _, other := range []string{rig.FreeAddress(), second} {
		appliance.Configure(pooling, address, other, first)
		appliance.Do("reload")
	}
	restart(appliance, syscall.SIGKILL)
	if got := firstServer(appliance); got.Drained {
		t.Errorf("got %+v", got)
	}
}

func TestAProbeNamesItsHostAndAnUpstreamThatIsDownWarns(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	particular := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "app.example.com:8443" {
			w.WriteHeader(http.StatusBadRequest) // as Django does outside ALLOWED_HOSTS
		}
	})
	const probing = `
listeners: [{address: "%s", routes: [{proxy: app}]}]
upstreams: {app: {servers: ["http://%s"], health: {every: 20ms, %s}}}`
	appliance := host.Cutwater(probing, address, particular, "path: /")
	isDown := func() bool { return confirmationOf(appliance).warns("upstream_down") }
	must.Eventually(t, "the warning", isDown)
	wantText(t, appliance.Do("status").Stdout, "app: every server is down", "status 400")

	for keys, cause := range map[string]string{
		"host: app.example.com":            "add path",
		"path: /, host: '*.example.com'":   "one name",
		"path: /, host: '2001:db8::1'":     "brackets",
		`path: /, host: "a\r\nX-Other: 1"`: "host",
	} {
		appliance.Configure(probing, address, particular, keys)
		wantFailure(t, appliance.Try("reload"), 2, cause)
	}
	appliance.Configure(probing, address, particular, "path: /, host: 'app.example.com:8443'")
	appliance.Do("reload")
	must.Eventually(t, "the server to come back", func() bool { return !isDown() })
}

func TestHealthChecksSteerRequests(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, address := rig.Loopback(t), rig.FreeAddress()
		var recovered atomic.Bool
		sick := host.Serve(func(w http.ResponseWriter, _ *http.Request) {
			if !recovered.Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		appliance := host.Cutwater("engine: {driver: "+driver+"}"+pooling, address, sick, host.Serve(hello))
		must.Eventually(t, "the server to go down", func() bool { return !firstServer(appliance).Healthy })
		appliance.Do("reload")
		for range 4 {
			wantBody(t, host, address, "hello")
		}
		wantText(t, appliance.Do("upstreams").Stdout, "is down: health check: status 500")
		recovered.Store(true)
		must.Eventually(t, "the server to come back", func() bool { return firstServer(appliance).Healthy })
	})
}

func TestOurOwnLackOfDescriptorsMarksNoServerDown(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, address := rig.Loopback(t), rig.FreeAddress()
		appliance := host.Cutwater(`
engine: {driver: %s}
listeners: [{address: "%s", routes: [{proxy: app}]}]
upstreams: {app: {servers: ["http://%s"], idle_timeout: none, health: {path: /, every: 10ms, timeout: 1m, fails: 1}}}`, driver, address, host.Serve(hello))
		conn, engine := host.Connect(address, nil), appliance.Status().Engine.PID
		wantBodyOn(t, conn, "hello")

		// Only a process with CAP_SYS_RESOURCE, or the same user, may change another's limits.
		owner, err := os.Stat(fmt.Sprintf("/proc/%d/task", engine))
		must.Succeed(t, err)
		ids := owner.Sys().(*syscall.Stat_t)
		limit := exec.CommandContext(t.Context(), "prlimit", "--nofile=0:", "--pid", fmt.Sprint(engine))
		if int(ids.Uid) != os.Geteuid() {
			limit.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ids.Uid, Gid: ids.Gid}}
		}
		must.Succeed(t, limit.Run())
		for range 5 {
			if reply, err := conn.Get("/"); err != nil || reply.Status != http.StatusServiceUnavailable {
				t.Fatalf("got %+v, %v", reply, err)
			}
		}
		if server := firstServer(appliance); !server.Healthy {
			t.Errorf("got %+v", server)
		}
	})
}

func TestTheOperatorSeesABackupTakeOver(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	first := host.Serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "first") })
	appliance := host.Cutwater(`
listeners: [{address: "%s", routes: [{proxy: app}]}]
upstreams: {app: {servers: ["http://%s", {url: "http://%s", backup: true}]}}
`, address, first, host.Serve(hello))
	wantBody(t, host, address, "first")
	wantText(t, appliance.Do("upstreams").Stdout, " standby ")
	appliance.Do("drain", "app", fmt.Sprint("http://", first))
	wantBody(t, host, address, "hello")
	wantText(t, appliance.Do("upstreams").Stdout, " backup ")
	wantText(t, appliance.Do("status").Stdout, "upstream_backup")
}
