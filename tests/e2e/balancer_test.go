package e2e_test

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// someFlows gives each of four servers a flow, in all but one run of 10^11.
const someFlows = 100

func TestBalancerSharesFollowWeights(t *testing.T) {
	eachFarm(t, func(t *testing.T, f *farm) {
		f.addBackends(1, 2, 5)
		node := f.startNode()
		flows := f.open(2500) // Five points are then five standard deviations.
		for _, b := range f.backends {
			count := b.count(flows)
			if got, want := 100*float64(count)/float64(len(flows)), 100*float64(b.weight)/8; math.Abs(got-want) > 5 {
				t.Errorf("weight %d of 8 got %.1f%% of the flows, want %.1f%%", b.weight, got, want)
			}
			// A UDP flow was one packet here, and a connection was several.
			if got := node.server(b); got.Packets < uint64(count) || f.protocol == "udp" && got.Packets != uint64(count) || got.Bytes < 44*got.Packets {
				t.Errorf("after %d flows, the counters are %+v", count, got)
			}
		}
		if forwarded := node.Stats().Packets.Forwarded; forwarded < uint64(len(flows)) {
			t.Errorf("%d packets were forwarded for %d flows", forwarded, len(flows))
		}
		wantBalance(t, node.Appliance)
	})
}

func TestBalancerKeepsFlowsWhileServersComeAndGo(t *testing.T) {
	eachFarm(t, func(t *testing.T, f *farm) {
		f.addBackends(1, 1, 1)
		drained, killed := f.backends[0], f.backends[1]
		node := f.startNode()
		flows := f.open(someFlows)
		// Every step adds flows, which the later steps must keep too.
		wantNewFlows := func(after string, b *farmBackend, some bool) {
			t.Helper()
			f.wantKept(after, flows)
			fresh := f.open(someFlows)
			if count := b.count(fresh); count > 0 != some {
				t.Fatalf("after %s, %s got %d new flows of %d", after, b.address, count, len(fresh))
			}
			flows = append(flows, fresh...)
		}

		added := f.addBackends(1)
		slices.Reverse(f.listed) // A flow follows its server, not a place in the file.
		node.Configure("%s", f.configuration())
		node.Do("reload")
		node.awaitHealth(added, true)
		wantNewFlows("adding a server", added, true)

		node.Do("drain", "farm", drained.address)
		wantNewFlows("a drain", drained, false)
		node.Do("reload")
		wantNewFlows("a drain and a reload", drained, false)
		node.Do("enable", "farm", drained.address)
		wantNewFlows("enable", drained, true)

		killed.kill()
		node.awaitHealth(killed, false)
		orphans, others := killed.split(flows)
		flows = others
		wantNewFlows("a server's death", killed, false)
		if f.protocol == "udp" {
			for _, flow := range orphans {
				_, err := f.exchange(flow, 16) // Another server takes it over.
				must.Succeed(t, err)
			}
		}

		killed.start()
		node.awaitHealth(killed, true)
		wantNewFlows("a server's return", killed, true)
	})
}

func TestBalancerFlowKeepsItsServerOnAnotherNode(t *testing.T) {
	eachFarm(t, func(t *testing.T, f *farm) {
		f.addBackends(1, 2, 3)
		first := f.startNode()
		flows := f.open(someFlows)
		slices.Reverse(f.listed)
		second := f.startNode()
		first.Script("ip link set lab0 down")

		f.wantKept("a move to another node", flows)
		if forwarded := second.Stats().Packets.Forwarded; forwarded < someFlows {
			t.Errorf("the second node forwarded %d packets for %d flows", forwarded, someFlows)
		}
	})
}

func TestBalancerForwardsWhileTheDaemonIsDead(t *testing.T) {
	eachFarm(t, func(t *testing.T, f *farm) {
		f.addBackends(1, 1)
		node := f.startNode()
		flows := f.open(someFlows)
		engine := node.Status().Engine.PID
		node.Daemon.Stop(syscall.SIGKILL)
		awaitExit(t, engine)

		f.wantKept("the daemon's death", flows)
		flows = append(flows, f.open(someFlows)...)
		f.wantExplained(node, flows[0])

		// With one more server, only the flow table can tell where a third of them belong.
		added := f.addBackends(1)
		node.Configure("%s", f.configuration())
		node.Start()
		node.awaitHealth(added, true)
		f.wantKept("a restart", flows)
		if added.count(f.open(someFlows)) == 0 {
			t.Errorf("the added server got no new flow")
		}

		node.Daemon.Stop(syscall.SIGTERM)
		f.wantKept("a stop", flows)
	})
}

// wantExplained checks that why names the balancer, and the server that really has the flow.
func (f *farm) wantExplained(node farmNode, flow farmFlow) {
	f.t.Helper()
	type answer struct{ Verdict, Name, Server string }
	if got, want := rig.Read[answer](node.Appliance, f.whyOf(flow)...), (answer{"forward", "farm", flow.backend.address}); got != want {
		f.t.Errorf("%v gave %+v, want %+v", f.whyOf(flow), got, want)
	}
}

func (f *farm) whyOf(flow farmFlow) []string {
	source := netip.MustParseAddrPort(flow.LocalAddr().String())
	return strings.Fields(fmt.Sprintf("why %s --source-port %d --to %s --port %d --protocol %s",
		source.Addr(), source.Port(), f.service.Addr(), f.service.Port(), f.protocol))
}

func TestBalancerAndServerAreNamedByWhy(t *testing.T) {
	eachFarm(t, func(t *testing.T, f *farm) {
		f.addBackends(1, 1, 1)
		node := f.startNode()
		flows := f.open(10)
		for _, flow := range flows {
			f.wantExplained(node, flow)
		}
		wantText(t, node.Do(f.whyOf(flows[0])...).Stdout, "farm", flows[0].backend.address)

		node.Do("drain", "farm", flows[0].backend.address)
		f.wantExplained(node, flows[0])
		// A connection's last ACK may still be on its way.
		if forwarded := node.Stats().Packets.Forwarded; f.protocol == "udp" && forwarded != uint64(len(flows)) {
			t.Errorf("%d packets count as forwarded, of %d sent", forwarded, len(flows))
		}
	})
}

func TestBalancerWithNoServerDropsUnderItsOwnReason(t *testing.T) {
	eachFarm(t, func(t *testing.T, f *farm) {
		only := f.addBackends(1)
		node := f.startNode()
		only.kill()
		node.awaitHealth(only, false)
		f.wantDroppedAs("no_server", node)
		wantBalance(t, node.Appliance)

		only.start()
		node.awaitHealth(only, true)
		f.open(1)
	})
}

func TestBalancerComesAfterTheFirewall(t *testing.T) {
	eachFarm(t, func(t *testing.T, f *farm) {
		f.addBackends(1)
		node, client := f.startNode(), f.addressOf(f.client).String()
		enforce := func(firewall string, arguments ...any) {
			t.Helper()
			node.Configure("%sfirewall: {%s}", f.configuration(), fmt.Sprintf(firewall, arguments...))
			node.Do("reload")
		}

		node.Do("ban", client)
		f.wantDroppedAs("ban", node)
		node.Do("unban", client)
		enforce("block: [%q]", client)
		f.wantDroppedAs("list", node)
		enforce("rules: [{action: drop}]")
		f.wantDroppedAs("rule", node)
		enforce("allow: [%q], rules: [{action: drop}]", client)
		f.open(1)
		enforce("rules: [{protocol: %s, ports: %d, action: pass}, {action: drop}]", f.protocol, balancedPort)
		f.open(1)
	})
}

// The router tells the service's address that a reply is too big. Unless that
// reaches the server of the flow, the reply never arrives.
func TestBalancerHandsICMPErrorsToTheFlowsServer(t *testing.T) {
	eachFarmOf(t, "tcp", func(t *testing.T, f *farm) {
		f.addBackends(1, 1, 1)
		f.startNode()
		f.site.Router.Script("ip link set %s mtu 1300", f.outside.Bridge)
		for _, flow := range f.open(10) {
			_, err := f.exchange(flow, 64<<10)
			must.Succeed(t, err)
			wantText(t, flow.backend.Script("ip route get %s from %s", f.addressOf(f.client), f.service.Addr()), "mtu 1300")
		}
	})
}

func TestBalancerForwardsFullSizeDatagramsAndDropsFragments(t *testing.T) {
	eachFarmOf(t, "udp", func(t *testing.T, f *farm) {
		f.addBackends(1)
		node := f.startNode()
		flow := f.open(1)[0]
		_, err := f.exchange(flow, f.datagramFilling(1500))
		must.Succeed(t, err)

		_, err = flow.Write(make([]byte, 2000))
		must.Succeed(t, err)
		must.Eventually(t, "both fragments to drop", func() bool { return node.Stats().Drops["fragment"] == 2 })
		f.wantKept("fragments", []farmFlow{flow})
	})
}

func TestBalancerAddressClaimedTwiceIsRefused(t *testing.T) {
	t.Parallel()
	appliance := rig.Loopback(t).Install()
	appliance.Configure(`interfaces: [lab0]
balancers:
  - {name: one, address: "198.19.0.80:80", servers: [198.18.0.11]}
  - {name: two, address: "198.19.0.80:80", servers: [198.18.0.12]}
`)
	wantFailure(t, appliance.Try("check", "-c", appliance.ConfigFile), 2, "cutwater.yaml:4", "already claimed", "cutwater.yaml:3")
}

func TestBalancerServerOutOfReachIsShownAndLeftOut(t *testing.T) {
	eachFarmOf(t, "tcp", func(t *testing.T, f *farm) {
		near := f.addBackends(1)
		node := f.startNode()
		f.backendsLink = f.outside
		far := f.addBackends(1)
		node.Configure("%s", f.configuration())
		node.Do("reload")
		wantShown := func(cause string) {
			t.Helper()
			must.Eventually(t, "status to say "+cause, func() bool {
				return slices.ContainsFunc(node.Status().Warnings, func(w struct{ Code, Message string }) bool {
					return strings.Contains(w.Message, far.address) && strings.Contains(w.Message, cause)
				})
			})
			if count := near.count(f.open(30)); count != 30 {
				t.Errorf("the server within reach got %d flows of 30", count)
			}
		}

		wantShown("not on the link")
		node.Script("ip -4 route del default; ip -6 route del default")
		wantShown("no route")
	})
}
