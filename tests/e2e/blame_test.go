package e2e_test

import (
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestOneClientsSlowRequestsTakeOutOnlyAFrozenServer(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	var frozen atomic.Bool
	var checks atomic.Int64
	origin := host.Serve(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" || frozen.Load() {
			<-r.Context().Done()
		} else if r.UserAgent() == "cutwater-health" {
			checks.Add(1)
		}
	})
	appliance := host.Cutwater(`
listeners: [{address: "%s", routes: [{proxy: "http://%s", timeouts: {response: 50ms}}]}]`, address, origin)
	timeOut := func() {
		t.Helper()
		if reply, err := host.Get(address, "/slow"); err != nil || reply.Status != http.StatusGatewayTimeout {
			t.Fatalf("got %+v, %v", reply, err)
		}
	}
	for range 3 {
		timeOut()
	}
	if server := firstServer(appliance); !server.Healthy {
		t.Fatalf("got %+v", server)
	}
	must.Eventually(t, "a check", func() bool { return checks.Load() == 1 })
	frozen.Store(true)
	must.Eventually(t, "the server to go down", func() bool {
		timeOut()
		return !firstServer(appliance).Healthy
	})
}

func TestAProbeThatOutlastsOurOwnStallMarksNoServerDown(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	var engine atomic.Int64
	var stalled atomic.Bool
	next := make(chan struct{}, 1)
	origin := host.Serve(func(_ http.ResponseWriter, r *http.Request) {
		if pid := int(engine.Swap(0)); pid != 0 {
			_ = syscall.Kill(pid, syscall.SIGSTOP)
			time.Sleep(2 * time.Second) // the probe's timeout
			stalled.Store(true)
			_ = syscall.Kill(pid, syscall.SIGCONT)
			<-r.Context().Done()
		} else if stalled.Swap(false) {
			next <- struct{}{}
		}
	})
	appliance := host.Cutwater(`
listeners: [{address: "%s", routes: [{proxy: app}]}]
upstreams: {app: {servers: "http://%s", health: {path: /, every: 100ms, timeout: 2s, fails: 1, passes: 100}}}`, address, origin)
	engine.Store(int64(appliance.Status().Engine.PID))
	must.Eventually(t, "the next probe", func() bool { return len(next) > 0 })
	if server := firstServer(appliance); !server.Healthy {
		t.Errorf("got %+v", server)
	}
}
