package e2e_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestBalancerRestartKeepsFlowsHealthAndDrains(t *testing.T) {
	eachFarmOf(t, "tcp", func(t *testing.T, f *farm) {
		f.addBackends(1, 1, 1)
		serving, drained, down := f.backends[0], f.backends[1], f.backends[2]
		node := f.startNode()
		_, flows := down.split(f.open(60))
		node.Do("drain", "farm", drained.address)
		down.kill()
		node.awaitHealth(down, false)
		node.Daemon.Stop(syscall.SIGKILL)

		// It passes the one probe that it gets, so only what was pinned can keep it out.
		down.start()
		node.Configure("%s", strings.Replace(f.configuration(), "every: 200ms", "every: 1h", 1))
		node.Script("ip neighbour flush all")
		node.Start()
		f.wantKept("a restart", flows)
		if count := serving.count(f.open(60)); count != 60 {
			t.Errorf("the one server in use got %d new flows of 60", count)
		}
		wantText(t, node.Do("upstreams").Stdout, "draining", down.address+" is down: it was down when")

		node.Configure("%s", f.configuration())
		node.Do("reload")
		node.awaitHealth(down, true)
	})
}

func TestBalancerDrainWaitsForTheServersConnections(t *testing.T) {
	eachFarmOf(t, "tcp", func(t *testing.T, f *farm) {
		only := f.addBackends(1)
		node := f.startNode()
		flow := f.open(1)[0]
		wantFailure(t, node.Try("drain", "frm", only.address), 1, "no upstream or balancer", "farm")
		wantFailure(t, node.Try("drain", "farm", "198.18.9.9"), 1, "has no server", only.address)

		busy := node.Try("drain", "farm", only.address, "--wait", "100ms")
		wantFailure(t, busy, 1, "still busy")
		wantText(t, busy.Stdout, "draining, with 1 flow in flight")
		wantText(t, node.Do("status").Stdout, f.service.String(), "balancer_no_server")

		must.Succeed(t, flow.Close())
		wantText(t, node.Do("drain", "farm", only.address, "--wait", "1m").Stdout, "drained, with 0 flows")
		node.Daemon.Stop(syscall.SIGTERM)
		wantText(t, node.Do("stats").Stdout, only.address, "drained")
	})
}

func TestBalancerDrainsWithoutTheEngine(t *testing.T) {
	t.Parallel()
	f := newFarm(t, "tcp", balancedAddresses["IPv4"])
	only := f.addBackends(1)
	node := f.startNode()
	engine := node.Status().Engine.PID
	must.Succeed(t, syscall.Kill(engine, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(engine, syscall.SIGCONT) }() // It may have been replaced.
	wantText(t, node.Do("drain", "farm", only.address).Stdout, "is drained")
	wantText(t, node.Do("enable", "farm", only.address).Stdout, "is up")
}

func TestBalancerThatTakesTheHostsOwnTrafficIsNamed(t *testing.T) {
	t.Parallel()
	machine := rig.NewSite(t).AddLink().AddMachine()
	defer machine.Listen(":22").Close()
	machine.Script("echo 39000,40001-40003 >/proc/sys/net/ipv4/ip_local_reserved_ports")
	node := machine.Cutwater(`%s
  - {name: git, address: "%[2]s:22", servers: 198.19.9.9}
  - {name: game, address: "%[2]s:40000", protocol: udp, servers: 198.19.9.9}
  - {name: harmless-reserved, address: "%[2]s:39000", servers: 198.19.9.9}
  - {name: harmless-in-span, address: "%[2]s:40002", servers: 198.19.9.9}
  - {name: harmless-udp, address: "%[2]s:22", protocol: udp, servers: 198.19.9.9}
  - {name: harmless-routed, address: "198.19.0.80:22", servers: 198.19.9.9}
  - {name: harmless-ours, address: "%[2]s:80", servers: 198.19.9.9}
listeners: [{address: ":80", routes: [{respond: {status: 200}}]}]
`, balancing, machine.IPv4)
	for _, text := range []string{node.Do("check", "-c", node.ConfigFile).Stderr, node.Do("status").Stdout} {
		wantText(t, text, "balancer git takes", "another program", "balancer game takes", "own connections")
		if count := strings.Count(text, " takes "); count != 2 {
			t.Errorf("%d balancers are named in %s", count, text)
		}
	}
}

func TestBalancerServerWithNoRouteIsNamedByCheck(t *testing.T) {
	t.Parallel()
	appliance := rig.NewSite(t).Router.Install()
	appliance.Configure("interfaces: [lab0]\nbalancers: {name: farm, address: '198.19.0.80:80', servers: 198.19.9.9}\n")
	wantText(t, appliance.Do("check", "-c", appliance.ConfigFile).Stderr, "cutwater.yaml:2", "cannot use 198.19.9.9: there is no route")
}
