package e2e_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// steered belongs in an edge, and takes the engine's settings.
const steered = filtering + "engine: {%s}\n"

// hold opens connections that stay, one after another.
func hold(t *testing.T, from rig.Host, address string, count int) (conns []*rig.Conn) {
	t.Helper()
	for range count {
		conn := from.Connect(address, nil)
		wantBodyOn(t, conn, "hello")
		conns = append(conns, conn)
	}
	return conns
}

func workerLoads(appliance *rig.Appliance) []int { return appliance.Stats().Connections.ByWorker }

func wantSteering(t *testing.T, appliance *rig.Appliance, want string) {
	t.Helper()
	if status := appliance.Status(); status.Engine.Steering != want {
		t.Fatalf("steering is not by %s: %+v", want, status)
	}
}

// wantTurns checks that two workers take new connections strictly in turn, which by chance they would do once in a million times.
func wantTurns(t *testing.T, appliance *rig.Appliance, from rig.Host, addresses ...string) {
	t.Helper()
	wantSteering(t, appliance, "load")
	for i := range 20 {
		hold(t, from, addresses[i%len(addresses)], 1)
		hold(t, from, addresses[0], 1)
		if loads := workerLoads(appliance); len(loads) != 2 || loads[0] != loads[1] || loads[0] <= i {
			t.Fatalf("after %d pairs of connections the workers have %v", i+1, loads)
		}
	}
}

func TestWorkersTakeTurnsOverAllAddresses(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		appliance := e.server.Cutwater(filtering+responding+"engine: {workers: 2}", e.port(81), "hello")
		wantTurns(t, appliance, e.client, e.port(80), e.port(81))
		wantText(t, appliance.Do("status").Stdout, "steering: by load")
	})
}

func TestWorkerWhoseClientsLeftGetsTheNext(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(steered, "workers: 2")
	var first []*rig.Conn
	for range 30 {
		conn := hold(t, e.client, e.port(80), 1)[0]
		if workerLoads(appliance)[0] > len(first) {
			first = append(first, conn)
		}
	}
	for _, conn := range first {
		conn.Close()
	}
	must.Eventually(t, "the first worker to be idle", func() bool { return slices.Equal(workerLoads(appliance), []int{0, 15}) })
	hold(t, e.client, e.port(80), 15)
	if loads := workerLoads(appliance); !slices.Equal(loads, []int{15, 15}) {
		t.Errorf("the workers have %v connections", loads)
	}
}

func TestWorkerSteeringFollowsTheWorkerCount(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(steered, "workers: 1")
	wantSteering(t, appliance, "hash")
	resize := func(workers int) {
		appliance.Configure(steered, fmt.Sprint("workers: ", workers))
		appliance.Do("reload")
	}
	old := hold(t, e.client, e.port(80), 40)

	resize(3)
	hold(t, e.client, e.port(80), 30)
	if loads := workerLoads(appliance); loads[0] != 40 || loads[1] == 0 || loads[2] == 0 {
		t.Fatalf("the workers have %v connections, and the new ones should have all the new", loads)
	}

	resize(2) // The third socket stays open.
	hold(t, e.client, e.port(80), 40-workerLoads(appliance)[1])
	wantTurns(t, appliance, e.client, e.port(80))
	wantBodyOn(t, old[0], "hello")

	appliance.Configure(steered+"access_log: {path: /}", "workers: 4")
	wantFailure(t, appliance.Try("reload"), 1)
	wantTurns(t, appliance, e.client, e.port(80))
}

func TestWorkerSteeringChangesUnderLoadLoseNothing(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv6)
	appliance := e.server.Cutwater(steered, "workers: 2")
	stop := load(t, e.client, e.port(80))
	for _, workers := range []int{4, 1, 3, 3, 2, 1, 5, 2} {
		appliance.Configure(steered, fmt.Sprint("workers: ", workers))
		appliance.Do("reload")
	}
	if sent, counted := stop(), appliance.Stats().HTTP.Requests; counted != sent {
		t.Errorf("stats counts %d of %d requests", counted, sent)
	}
}

func TestWorkerSteeringFollowsANewEngine(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(steered, "workers: 2")
	hold(t, e.client, e.port(80), 5)
	killed := appliance.Status().Engine.PID
	must.Succeed(t, syscall.Kill(killed, syscall.SIGKILL))
	awaitExit(t, killed)
	wantBody(t, e.client, e.port(80), "hello") // It waits in the queue if need be.
	appliance.Do("status", "--wait", rig.Patience.String())
	// The reload's engine differs from this one, and the connections of neither count for the other.
	draining := hold(t, e.client, e.port(80), 21)
	wantSteering(t, appliance, "load")
	if loads := workerLoads(appliance); slices.Max(loads) > 12 {
		t.Fatalf("the new engine's workers have %v connections", loads)
	}

	appliance.Configure(steered, "workers: 2, busy_poll: 1us")
	appliance.Do("reload")
	for _, conn := range draining[:7] {
		conn.Close()
	}
	wantTurns(t, appliance, e.client, e.port(80))
}

func TestWorkerSteeringComesAndGoesWithInterfaces(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	const plain = "engine: {workers: 2}\nlisteners:\n" + responding
	appliance := e.server.Cutwater(plain, ":80", "hello")
	wantNoBPF := func() {
		t.Helper()
		wantSteering(t, appliance, "hash")
		// A program would keep the two within one of each other.
		must.Eventually(t, "the hash to favour a worker", func() bool {
			before := workerLoads(appliance)
			hold(t, e.client, e.port(80), 20)
			after := workerLoads(appliance)
			lead := (after[0] - before[0]) - (after[1] - before[1])
			return max(lead, -lead) >= 4
		})
	}
	wantNoBPF()

	appliance.Configure(steered, "workers: 2")
	appliance.Do("reload")
	loads := workerLoads(appliance)
	hold(t, e.client, e.port(80), slices.Max(loads)-slices.Min(loads))
	wantTurns(t, appliance, e.client, e.port(80))

	appliance.Configure(plain, ":80", "hello")
	appliance.Do("reload")
	wantNoBPF()
}

func TestWorkersShareConnectionsWithoutPrivileges(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.AsOrdinaryUser().Cutwater("engine: {workers: 2}\nlisteners:\n"+responding, address, "hello")
	wantText(t, appliance.Do("status").Stdout, "steering: by hash", "interfaces")
	hold(t, host, address, 40)
	if loads := workerLoads(appliance); len(loads) != 2 || slices.Min(loads) == 0 {
		t.Errorf("the workers have %v connections", loads)
	}
}

func TestWorkersTakeTurnsAlsoOnSteeredPorts(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		const ranged = `
engine: {workers: %d}
listeners:
  - {address: ":80", also: "%s-8999", routes: [{respond: {status: 200, body: hello}}]}
`
		appliance := e.server.Cutwater(ranged, 3, e.port(8000))
		appliance.Configure(ranged, 2, e.port(8000))
		appliance.Do("reload")
		wantTurns(t, appliance, e.client, e.port(8123), e.port(8999), e.port(80))
	})
}
