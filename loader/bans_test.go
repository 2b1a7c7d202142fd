package loader

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/loader/internal/liststest"
	"github.com/cutwater/cutwater/loader/lists"
)

// setExpired writes bans as if they had run out while in the kernel.
func (r rig) setExpired(t tester, prefixes ...netip.Prefix) {
	for _, prefix := range prefixes {
		key := banKey(lists.Canonical(prefix))
		must.Succeed(t, r.current.bans.put(banEntry{key, xdpBan{HostUntil: 1, ServiceUntil: 1, Length: key.Length}}))
	}
}

func manyAddresses(count int) []netip.Addr {
	addresses := make([]netip.Addr, count)
	for i := range addresses {
		addresses[i] = netip.AddrFrom4([4]byte{240 + byte(i>>16), byte(i >> 8), byte(i), 1})
	}
	return addresses
}

func TestBansMatchANaiveSearch(t *testing.T) {
	r := newPipeline(t)
	rapid.Check(t, func(t *rapid.T) {
		must.Succeed(t, r.ReplaceBans(nil))
		prefixes := rapid.SliceOfN(liststest.Prefix(), 1, 12).Draw(t, "prefixes")
		states := map[netip.Prefix]string{}
		for _, prefix := range prefixes {
			state := rapid.SampledFrom([]string{"host", "service", "expired", "lifted"}).Draw(t, "state")
			states[lists.Canonical(prefix)] = state
			switch state {
			case "host":
				must.Succeed(t, r.SetBans([]Ban{{Prefix: prefix, Host: time.Now().Add(time.Hour)}}))
			case "service":
				must.Succeed(t, r.SetBans([]Ban{{Prefix: prefix, Service: Forever}}))
			case "lifted":
				must.Succeed(t, r.SetBans([]Ban{{Prefix: prefix}}))
			default:
				r.setExpired(t, prefix)
			}
		}
		if rapid.Bool().Draw(t, "retain") {
			delete(states, lists.Canonical(prefixes[0]))
			must.Succeed(t, r.RetainBans(func(prefix netip.Prefix) bool { return states[prefix] != "" }))
		}
		for _, address := range liststest.Edges(prefixes) {
			port, want := rapid.SampledFrom([]uint16{22, 443}).Draw(t, "port"), "default"
			for prefix, state := range states {
				if prefix.Contains(address.Unmap()) && (state == "host" || state == "service" && port == 443) {
					want = "ban"
				}
			}
			if got := r.judge(t, synFrom(address, port)); got != want {
				t.Fatalf("%v to port %d: %s, want %s, under %v", address, port, got, want, states)
			}
		}
	})
}

func TestNoDepthOfOtherBansHidesAWiderOne(t *testing.T) {
	for _, source := range []netip.Addr{innocent4, innocent6} {
		r := newPipeline(t)
		for bits := 1; bits <= source.BitLen(); bits++ {
			if prefix := netip.PrefixFrom(source, bits); bits%2 == 0 {
				r.setExpired(t, prefix)
			} else {
				must.Succeed(t, r.SetBans([]Ban{{Prefix: prefix, Service: Forever}}))
			}
		}
		r.expect(t, "under expired and service bans", synFrom(source, 22), "default")
		must.Succeed(t, r.SetBans([]Ban{{Prefix: netip.PrefixFrom(source, 0), Host: Forever}}))
		r.expect(t, "under a host ban on everything", synFrom(source, 22), "ban")
	}
}

func TestABanExpiresByItself(t *testing.T) {
	r := newPipeline(t)
	expiry := time.Now().Add(200 * time.Millisecond)
	must.Succeed(t, r.SetBans([]Ban{{Prefix: netip.PrefixFrom(innocent4, 32), Host: expiry, Service: Forever}}))
	must.Eventually(t, "the host ban expires", func() bool { return r.judge(t, synFrom(innocent4, 22)) == "default" })
	if early := time.Until(expiry); early > 100*time.Millisecond {
		t.Errorf("it expired %v early", early)
	}
	r.expect(t, "the service ban beside it", synFrom(innocent4, 443), "ban")
}

func TestAServiceBanCoversOnlyOurListeners(t *testing.T) {
	r := newPipeline(t)
	must.Succeed(t, r.apply(Policy{Services: []netip.AddrPort{
		netip.MustParseAddrPort("0.0.0.0:80"), netip.AddrPortFrom(netip.Addr{}, 81),
		netip.AddrPortFrom(testhost.Server4, 82), netip.AddrPortFrom(testhost.Server6, 83), netip.MustParseAddrPort("[::]:84"),
	}}))
	for to, want := range map[string]string{
		"198.18.0.7:80": "ban", "[2001:db8::1]:80": "default",
		"198.18.0.7:81": "ban", "[2001:db8::7]:81": "ban",
		"198.18.0.1:82": "ban", "198.18.0.7:82": "default",
		"[2001:db8::1]:83": "ban", "[2001:db8::7]:83": "default",
		"[2001:db8::7]:84": "ban", "198.18.0.7:84": "default",
		"198.18.0.1:443": "default",
	} {
		target, source := netip.MustParseAddrPort(to), abuser6
		if target.Addr().Is4() {
			source = abuser4
		}
		r.expect(t, to, packet{from: source, to: target.Addr(), payload: syn(target.Port())}.frame(), want)
	}
}

func TestTrustedSourcesSkipBans(t *testing.T) {
	r := newPipeline(t)
	policy := trusting(t, banned4, banned6)
	for role, want := range map[Role]string{Exempt: "trusted", Allow: "allow", BlockFeed: "ban"} {
		policy.ListRoles[0].Role = role
		must.Succeed(t, r.apply(policy))
		r.expect(t, "IPv4", synFrom(banned4, 22), want)
		r.expect(t, "IPv6", synFrom(banned6, 22), want)
		r.expect(t, "a bad packet", packet{from: banned4, payload: syn(22).cut(4)}.frame(), "truncated")
	}
}

func TestAFullTableIsReportedAndEvictsNothing(t *testing.T) {
	r, addresses := newRig(t), manyAddresses(4)
	must.Succeed(t, r.apply(Policy{MaxBans: 3}))
	if err := r.SetBans(hostBans(addresses...)); !errors.Is(err, ErrBansFull) {
		t.Fatalf("got %v, want ErrBansFull", err)
	}
	for i, want := range []string{"ban", "ban", "ban", "default"} {
		r.expect(t, fmt.Sprint("ban ", i), synFrom(addresses[i], 22), want)
	}
	must.Succeed(t, r.SetBans(hostBans(addresses[0])))
	must.Succeed(t, r.SetBans(append(hostBans(addresses[3]), Ban{Prefix: netip.PrefixFrom(addresses[0], 32)})))
	r.expect(t, "in the freed place", synFrom(addresses[3], 22), "ban")
}

func TestABadBanChangesNothing(t *testing.T) {
	r := newRig(t)
	if err := r.SetBans(append(hostBans(banned4), Ban{Host: Forever})); err == nil {
		t.Error("a ban with no prefix was accepted")
	}
	r.expect(t, "the ban beside it", synFrom(banned4, 22), "default")
}

func TestThousandsOfBansSurviveResizingAndReplacing(t *testing.T) {
	const count = 10_000
	r, addresses := newRig(t), manyAddresses(count)
	bans := hostBans(addresses...)
	for i := range count / 2 {
		bans[i].Prefix = netip.PrefixFrom(addresses[i], 24+i%8)
	}
	must.Succeed(t, r.SetBans(bans))
	expectEntries := func(ranges, exact int) {
		t.Helper()
		got := []int{r.mapStats(t, "ban_ranges").Entries, r.mapStats(t, "bans").Entries}
		if want := []int{ranges, exact}; !slices.Equal(got, want) {
			t.Errorf("the maps hold %v, want %v", got, want)
		}
	}
	for _, maxBans := range []int{300_000, 10} {
		must.Succeed(t, r.apply(Policy{MaxBans: maxBans}))
		expectEntries(count/2, count/2)
		if got, want := r.mapStats(t, "bans").Capacity, max(maxBans, count); got != want {
			t.Errorf("capacity %d, want %d", got, want)
		}
		for i := 0; i < count; i += 499 {
			r.expect(t, addresses[i].String(), synFrom(addresses[i], 22), "ban")
		}
	}
	must.Succeed(t, r.ReplaceBans(bans[:1]))
	expectEntries(1, 0)
	r.expect(t, "kept", synFrom(addresses[0], 22), "ban")
	r.expect(t, "removed range", synFrom(addresses[1], 22), "default")
	r.expect(t, "removed address", synFrom(addresses[count-1], 22), "default")
}
