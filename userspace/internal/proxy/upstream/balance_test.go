package upstream

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestRoundRobinSpreadsAHeavyServersTurns(t *testing.T) {
	f := newFarm(t, of(naming(t, "a", 5), naming(t, "b", 1), naming(t, "c", 1)))
	if got := f.ask(14); got != "aabacaa"+"aabacaa" {
		t.Errorf("got %s", got)
	}
}

func TestWorkersShareOneRotationUntilTheyMeet(t *testing.T) {
	f := newFarm(t, of(naming(t, "a", 5), naming(t, "b", 1), naming(t, "c", 1)))
	round := func(worker func(turn int) int) (order string) {
		for turn := range 7 {
			order += string("abc"[f.group.choose(worker(turn), wish{}, nil).index])
		}
		return order
	}
	inSequence := func(turn int) int { return turn }
	if got := round(inSequence); got != "aabacaa" {
		t.Errorf("one after another, got %s", got)
	}

	common := &f.group.turns.common.Value
	common.mu.Lock()
	for worker := range 64 {
		if got := round(func(int) int { return worker }); got != "aabacaa" && got != "aacabaa" {
			t.Errorf("worker %d got %s", worker, got)
		}
	}
	common.mu.Unlock()

	f.pools.sweep()
	if got := round(inSequence); got != "aabacaa" {
		t.Errorf("after a sweep, got %s", got)
	}
}

func TestLeastRequestsAvoidsTheBusyAndHeedsWeights(t *testing.T) {
	upstream := of(naming(t, "a", 3), naming(t, "b", 1))
	upstream.Balance = config.LeastRequests
	f := newFarm(t, upstream)
	slow := f.begin(Call{Worker: 1})
	if got := f.ask(4) + f.finish(slow); got != "bbbba" {
		t.Errorf("got %s", got)
	}
	for range 8 {
		defer f.finish(f.begin(Call{}))
	}
	if a, b := f.server(0).Active, f.server(1).Active; a != 6 || b != 2 {
		t.Errorf("%d and %d requests are in flight", a, b)
	}
}

func TestHashingHeedsWeightsAndMovesOnlyALostServersClients(t *testing.T) {
	const clients = 10_000
	upstream := config.Upstream{Balance: config.Hash}
	for weight := 1; weight <= 4; weight++ {
		server := at(fmt.Sprintf("198.19.0.%d:80", weight))
		server.Weight = weight
		upstream.Servers = append(upstream.Servers, server)
	}
	all := newFarm(t, upstream).group
	upstream.Servers = upstream.Servers[1:]
	fewer := newFarm(t, upstream).group

	for _, first := range []string{"198.18.0.0", "2001:db8::"} {
		shares := map[int]float64{}
		client := netip.MustParseAddr(first)
		for range clients {
			before, after := chosenFor(all, client), chosenFor(fewer, client)
			if before.weight != 1 && before.name != after.name {
				t.Fatalf("%s moved from %s to %s", client, before.name, after.name)
			}
			shares[before.weight] += 1.0 / clients
			client = client.Next()
		}
		for weight := 1; weight <= 4; weight++ {
			if math.Abs(shares[weight]-float64(weight)/10) > 0.02 {
				t.Errorf("from %s the shares are %v", first, shares)
			}
		}
	}
}

func TestChoosingAllocatesNothing(t *testing.T) {
	client := netip.MustParseAddr("198.18.0.1")
	for _, balance := range []string{config.RoundRobin, config.LeastRequests, config.Hash} {
		group := newFarm(t, config.Upstream{Balance: balance, Servers: []config.Server{at("a.test:80"), at("b.test:80")}}).group
		if count := testing.AllocsPerRun(100, func() { chosenFor(group, client) }); count > 0 {
			t.Errorf("%s allocates %v times", balance, count)
		}
	}
}

func TestADrainedServerFinishesItsRequestsAndGetsNoMore(t *testing.T) {
	upstream := of(naming(t, "a", 1), naming(t, "b", 1))
	f := newFarm(t, upstream)
	inFlight := f.begin(Call{})
	f.pools.Drain([]Name{{"app", upstream.Servers[0].URL}})
	f.reload(upstream)
	if got, a := f.ask(3), f.server(0); got != "bbb" || !a.Drained || a.Active != 1 {
		t.Errorf("got %s, with %+v", got, a)
	}
	if got, a := f.finish(inFlight), f.server(0); got != "a" || a.Active != 0 || a.Requests != 1 {
		t.Errorf("got %s, with %+v", got, a)
	}
	f.pools.Drain(nil)
	if got := f.ask(4); strings.Count(got, "a") != 2 {
		t.Errorf("got %s", got)
	}
}

func TestWithEveryServerDrainedRequestsAreRefused(t *testing.T) {
	a, b := naming(t, "a", 1), naming(t, "b", 1)
	for _, upstream := range []config.Upstream{of(a), of(a, b)} {
		f := newFarm(t, of())
		f.pools.Drain([]Name{{"app", a.URL}, {"app", b.URL}})
		f.reload(upstream)
		refusal, ok := errors.AsType[*message.Refusal](f.fail(post("/")))
		if !ok || refusal.Status != http.StatusServiceUnavailable || f.server(0).Requests != 0 {
			t.Errorf("got %v, with %+v", refusal, f.server(0))
		}
	}
}

func chosenFor(g *Group, client netip.Addr) *member {
	return g.choose(0, g.wishOf(&Call{Client: netip.AddrPortFrom(client, 0)}), nil)
}
