package e2e_test

import (
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// offFabric is an address that no RDMA device has. The tests here run in a namespace with no route to it.
const offFabric = "198.19.255.1:7471"

// lacking matches what a machine may lack. Which it is depends on the machine.
var lacking = regexp.MustCompile(`(?i)device|librdmacm|libibverbs|nordma`)

func wantLack(t *testing.T, text string) {
	t.Helper()
	if wantText(t, text, offFabric); !lacking.MatchString(text) {
		t.Errorf("%q does not name what is missing", text)
	}
}

type rdmaCounters struct {
	Dialed, Accepted, Open, Failed uint64
	Sent                           uint64 `json:"bytes_sent"`
	Received                       uint64 `json:"bytes_received"`
}

func countRDMA(appliance *rig.Appliance) rdmaCounters {
	return rig.Read[struct{ RDMA rdmaCounters }](appliance, "stats").RDMA
}

func TestWithoutRDMAAServerFailsAloneOrFallsBack(t *testing.T) {
	t.Parallel()
	host, address := newEdge(t, ipv4).server, rig.FreeAddress()
	appliance := host.Cutwater(`
listeners: [{address: "%s", routes: [{path: /bare, proxy: "http+rdma://%s"}, {proxy: app}]}]
upstreams: {app: {servers: [{url: "http+rdma://%[2]s", fallback: "http://%s"}]}}`, address, offFabric, host.Serve(hello))

	wantBody(t, host, address, "hello")
	if server := firstServer(appliance); server.Transport != "tcp" || !server.Healthy {
		t.Errorf("got %+v", server)
	}
	wantLack(t, firstServer(appliance).Fallback)
	wantText(t, appliance.Do("status").Stdout, "rdma_fallback")

	for range 3 {
		if reply, err := host.Get(address, "/bare"); err != nil || reply.Status != http.StatusBadGateway {
			t.Fatalf("got %+v, %v", reply, err)
		}
	}
	wantText(t, appliance.Do("upstreams").Stdout, "TRANSPORT", "is reached over TCP: dial rdma", "is down: dial rdma")
	if n := countRDMA(appliance); n.Failed < 4 || n.Dialed+n.Sent > 0 {
		t.Errorf("got %+v", n)
	}
	wantLack(t, appliance.Try("rpc", "ping", "rpc+rdma://"+offFabric).Stderr)
}

func TestWithoutRDMAAListenerFailsAReloadButNotAStart(t *testing.T) {
	t.Parallel()
	host, address := newEdge(t, ipv4).server, rig.FreeAddress()
	const listening = `listeners: [{address: ["%s", "%s"], routes: [{respond: {status: 200, body: %s}}]}]`
	appliance := host.Cutwater(listening, address, rig.FreeAddress(), "first")
	appliance.Configure(listening, address, "rdma://"+offFabric, "second")
	refusal := appliance.Try("reload")
	wantFailure(t, refusal, 1, "cutwater.yaml:1")
	wantLack(t, refusal.Stderr)
	wantBody(t, host, address, "first")

	appliance.Daemon.Stop(syscall.SIGTERM)
	host.Start(appliance.CommandLine("run", "-c", appliance.ConfigFile)...)
	must.Eventually(t, "the warning", func() bool { return strings.Contains(appliance.Try("status").Stdout, "rdma_listener") })
	status := appliance.Try("status")
	wantFailure(t, status, 1, "not ready")
	wantLack(t, status.Stdout)
	wantBody(t, host, address, "second")

	appliance.Configure(listening, address, "rdma://"+offFabric, "third")
	appliance.Do("reload")
	wantBody(t, host, address, "third")
}
