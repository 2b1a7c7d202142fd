package loader

import (
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf/asm"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/capacity"
	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

func expectServers(t *testing.T, when string, got, want []int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s, the flows went to\n%v, not\n%v", when, got, want)
	}
}

func TestFlowsKeepTheirServersWhileOthersComeAndGo(t *testing.T) {
	inBothBalancedFamilies(t, func(t *testing.T, r rig, f balanced) {
		for protocol, next := range map[uint8]func(uint16) payload{unix.IPPROTO_TCP: continuing, unix.IPPROTO_UDP: querying} {
			must.Succeed(t, r.apply(balancing(f.balancer(protocol, 1, 1, 1))))
			want := r.serversOf(t, f, next)
			b, other := f.balancer(protocol, 1, 1, 1, 9), f.web(1)
			b.Name, other.Address = "renamed", netip.AddrPortFrom(f.front, 81)
			must.Succeed(t, r.apply(balancing(other, b)))
			expectServers(t, "with a new server", r.serversOf(t, f, next), want)
			r.admit(t, b, 0, OwnFlows)
			expectServers(t, "with one draining", r.serversOf(t, f, next), want)

			r.admit(t, b, 1, NoFlows)
			b.Servers[0].Admits, b.Servers[1].Admits = OwnFlows, NoFlows
			for _, gone := range []int{1, 2} {
				got := r.serversOf(t, f, next)
				for i := range want {
					if moved := got[i] != want[i]; moved != (want[i] == gone) || moved && got[i] == 0 {
						t.Fatalf("without server %d, a flow went from %d to %d", gone, want[i], got[i])
					}
				}
				want = got
				must.Succeed(t, r.apply(balancing(Balancer{"less", b.Address, protocol, false, slices.Delete(slices.Clone(b.Servers), 2, 3)})))
			}
		}
	})
}

func TestNewFlowsAvoidADrainingServer(t *testing.T) {
	f, r := balanced4, newRig(t)
	web, dns := f.web(1, 1), f.balancer(unix.IPPROTO_UDP, 1, 1)
	must.Succeed(t, r.apply(balancing(web, dns)))
	connections, datagrams := r.serversOf(t, f, opening), r.serversOf(t, f, querying)
	r.admit(t, web, 0, OwnFlows)
	r.admit(t, dns, 0, OwnFlows)
	second := slices.Repeat([]int{1}, len(connections))
	r.ageFlows(t, 20)
	expectServers(t, "after a pause in UDP", r.serversOf(t, f, querying), datagrams)
	r.ageFlows(t, 60)
	expectServers(t, "after a minute without UDP", r.serversOf(t, f, querying), second)
	r.ageFlows(t, 100_000)
	expectServers(t, "after a day without TCP", r.serversOf(t, f, continuing), connections)
	expectServers(t, "on reused ports", r.serversOf(t, f, opening), second)
	expectServers(t, "after reusing ports", r.serversOf(t, f, continuing), second)
}

func TestTwoNodesChooseAlikeAndSaySo(t *testing.T) {
	inBothBalancedFamilies(t, func(t *testing.T, r rig, f balanced) {
		b, other := f.web(1, 2, 3), newRig(t)
		must.Succeed(t, r.apply(balancing(b)))
		reversed := f.web(1, 2, 3)
		slices.Reverse(reversed.Servers)
		must.Succeed(t, other.apply(balancing(f.balancer(unix.IPPROTO_UDP, 1), reversed)))
		want := r.serversOf(t, f, opening)
		r.admit(t, b, 2, OwnFlows)
		for i, server := range want {
			for node, known := range map[rig]bool{r: true, other: false} {
				choice, err := node.Choose(b.Protocol, netip.AddrPortFrom(f.client, uint16(1000+i)), b.Address)
				if want := (Choice{b.Name, b.Servers[server].Address, known}); err != nil || choice != want {
					t.Fatalf("the choice is %v, %v; want %v", choice, err, want)
				}
			}
		}
		expectServers(t, "on the other node", other.serversOf(t, f, continuing), want)
		if choice, err := r.Choose(unix.IPPROTO_UDP, b.Address, b.Address); err != nil || choice != (Choice{}) {
			t.Errorf("with no balancer, the choice is %v, %v", choice, err)
		}
	})
}

// The flood is aimed with the seed, and is ten times what the flow's bucket holds.
func TestAFloodOfNewFlowsEvictsNoOpenOne(t *testing.T) {
	f, r := balanced4, newRig(t)
	b := f.web(1, 1)
	must.Succeed(t, r.apply(balancing(b)))
	server := r.serverOf(t, f.sends(opening(1000)))
	r.serverOf(t, f.sends(continuing(1000)))
	r.admit(t, b, server, OwnFlows)
	r.ageFlows(t, 600)
	seed := r.current.manifest.Balancers[0].Seed
	bucket := uint16(hashClient(netip.AddrPortFrom(f.client, 1000), seed))
	forged := f
	forged.client = netip.MustParseAddr("198.18.128.0")
	for sent, port := 0, uint16(0); sent < 80; port++ {
		if port == 0 {
			forged.client = forged.client.Next()
		}
		if uint16(hashClient(netip.AddrPortFrom(forged.client, port), seed)) == bucket {
			r.serverOf(t, forged.sends(continuing(port)))
			sent++
		}
	}
	if kept := r.firstServers(t)[1-server].Flows; kept != 7 || r.serverOf(t, f.sends(continuing(1000))) != server {
		t.Errorf("the bucket kept %d forged flows, or lost the open one", kept)
	}
}

func TestServersCountTheirTrafficThroughReloadsAndRestarts(t *testing.T) {
	f, host, dir := balanced6, testhost.NewHost(t), testhost.PinDir(t)
	r, b := openRig(t, host, dir), f.web(1, 1)
	b.IPIP = true
	must.Succeed(t, r.apply(balancing(b)))
	want := []ServerStats{{Server: b.Servers[0]}, {Server: b.Servers[1]}}
	servers := r.serversOf(t, f, opening)
	for _, server := range servers {
		want[server].Packets++
		want[server].Bytes += 60
		want[server].Flows++
	}
	must.Succeed(t, r.apply(balancing(b)))
	must.Succeed(t, r.Close())
	r = openRig(t, host, dir)
	r.admit(t, b, 0, OwnFlows)
	want[0].Admits = OwnFlows
	if got := r.firstServers(t); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	r.serversOf(t, f, func(port uint16) payload { return segment(port, layers.TCP{FIN: port%2 == 0, RST: port%2 == 1}) })
	expectServers(t, "after closing", r.serversOf(t, f, continuing), servers)
	if got := r.firstServers(t); got[0].Flows+got[1].Flows != 0 {
		t.Errorf("closed flows count: %+v", got)
	}

	// Places go round, and a used one starts from zero.
	must.Succeed(t, r.apply(balancing(f.web())))
	r.current.manifest.LastPlace = serverPlaces - 1
	must.Succeed(t, r.apply(balancing(b)))
	if got := r.firstServers(t); got[0].Packets+got[1].Packets != 0 || r.current.manifest.LastPlace != 2 {
		t.Errorf("servers that joined anew have %+v", got)
	}
}

func TestMaglevFollowsWeightsAndMovesLittle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.SliceOfN(rapid.IntRange(1, capacity.Weight), 2, 12).Draw(t, "weights")
		servers := balanced4.web(weights...).Servers
		before, total := maglev(servers), 0
		gone := rapid.IntRange(0, len(servers)-1).Draw(t, "gone")
		servers[gone].Admits = OwnFlows
		after, slots, moved := maglev(servers), make([]int, len(servers)), 0
		for slot, server := range before {
			slots[server]++
			if server != gone && after[slot] != server {
				moved++
			}
		}
		for _, weight := range weights {
			total += weight
		}
		for i, weight := range weights {
			if share := float64(slots[i]) / float64(maglevSlots); math.Abs(share-float64(weight)/float64(total)) > 0.001 {
				t.Fatalf("weight %d of %d has the share %f", weight, total, share)
			}
		}
		if slices.Contains(after, gone) || moved > maglevSlots/50 {
			t.Fatalf("%d slots of other servers moved, or the one that left has some", moved)
		}
	})
}

// Nodes of different versions must agree too.
func TestMaglevsChoicesNeverChange(t *testing.T) {
	r := newRig(t)
	must.Succeed(t, r.apply(balancing(balanced4.web(1, 2, 3))))
	expectServers(t, "in this version", r.serversOf(t, balanced4, opening)[:20], []int{2, 2, 2, 1, 2, 1, 2, 1, 1, 2, 0, 1, 2, 1, 2, 2, 2, 1, 0, 2})
}

func TestWithoutBalancersTheirCodeAndTablesAreGone(t *testing.T) {
	r := newRig(t)
	used := func() (count int) {
		info, err := r.current.program.Info()
		must.Succeed(t, err)
		instructions, err := info.Instructions()
		must.Succeed(t, err)
		for _, name := range []string{xdpMapBalancers, xdpMapFlows, xdpMapMaglev, xdpMapServers, xdpMapServerTraffic} {
			table, err := r.current.maps[name].Info()
			must.Succeed(t, err)
			id, _ := table.ID()
			if slices.ContainsFunc(instructions, func(i asm.Instruction) bool { return i.IsLoadFromMap() && uint32(i.Constant) == uint32(id) }) {
				count++
			}
			if table.MaxEntries > 1 {
				count++
			}
		}
		return count
	}
	must.Succeed(t, r.apply(balancing(balanced4.web(1))))
	with := used()
	must.Succeed(t, r.apply(Policy{}))
	if without := used(); with != 10 || without != 0 {
		t.Errorf("of five tables and their uses, %d are there with a balancer and %d without", with, without)
	}
}

func TestBadBalancersAreRefusedWithTheCause(t *testing.T) {
	r, good := newRig(t), balanced4.web(1, 1)
	for want, spoil := range map[string]func(*Balancer){
		"of another":          func(b *Balancer) { b.Address = netip.AddrPortFrom(balanced6.front, 80) },
		"not one address":     func(b *Balancer) { b.Address = netip.AddrPortFrom(netip.IPv4Unspecified(), 80) },
		"neither TCP nor UDP": func(b *Balancer) { b.Protocol = unix.IPPROTO_SCTP },
		"listed twice":        func(b *Balancer) { b.Servers[1].Address = b.Servers[0].Address },
		"weight 0":            func(b *Balancer) { b.Servers[0].Weight = 0 },
		"no way":              func(b *Balancer) { b.Servers[0].Hop.Interface = 0 },
		"MTU of 0":            func(b *Balancer) { b.Servers[0].Hop.MTU = 0 },
		"of its family":       func(b *Balancer) { b.IPIP, b.Servers[0].Hop.Source = true, balanced6.server },
		"too many":            func(b *Balancer) { b.Servers = balanced6.web(slices.Repeat([]int{1}, capacity.Servers)...).Servers },
	} {
		b := balanced4.web(1, 1)
		b.Name = "spoilt"
		spoil(&b)
		if err := r.apply(balancing(balanced6.web(1), b)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	must.Succeed(t, r.apply(balancing(good)))
	if r.SetServers("other", nil) == nil || r.SetServers(good.Name, map[netip.Addr]ServerState{balanced4.client: {}}) == nil ||
		r.SetServers(good.Name, map[netip.Addr]ServerState{balanced4.server: {Admits: AllFlows}}) == nil {
		t.Error("an unknown balancer or server, or one with no hop, was accepted")
	}
}
