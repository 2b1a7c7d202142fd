package loader

import (
	"net/netip"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/loader/internal/liststest"
	"github.com/cutwater/cutwater/loader/lists"
)

// exempting gives the other lists a role that changes no verdict.
func exempting(trusted lists.Set) (roles []List) {
	for i := range lists.MaxLists {
		roles = append(roles, List{Role: BlockFeed, Observe: true})
		if trusted.Has(i) {
			roles[i].Role = Exempt
		}
	}
	return roles
}

func (r rig) expectLists(t tester, all [][]netip.Prefix, trusted lists.Set, addresses []netip.Addr) {
	for _, address := range addresses {
		want := lists.Set(liststest.Match(all, address))&trusted != 0
		if got := r.judge(t, synFrom(address, 80)) == "trusted"; got != want {
			t.Fatalf("%v: trusted is %t, want %t", address, got, want)
		}
	}
}

func TestTheProgramReadsListsAsANaiveSearchDoes(t *testing.T) {
	r := newRig(t)
	rapid.Check(t, func(t *rapid.T) {
		all := liststest.Lists().Draw(t, "lists")
		table, err := lists.Compile(all...)
		must.Succeed(t, err)
		trusted := lists.Set(rapid.IntRange(1, 15).Draw(t, "trusted"))
		must.Succeed(t, r.apply(Policy{Lists: table, ListRoles: exempting(trusted)}))
		if edges := liststest.Edges(all...); len(edges) > 0 {
			r.expectLists(t, all, trusted, rapid.SliceOfN(rapid.SampledFrom(edges), 30, 30).Draw(t, "addresses"))
		}
	})
}

func TestTheProgramFindsTheLastListInDeepTrees(t *testing.T) {
	all := make([][]netip.Prefix, lists.MaxLists)
	var addresses []netip.Addr
	for _, within := range []string{"240.0.0.0/12", "0.0.0.0/0", "2001:db8::/64", "2000::/3"} {
		crowd := liststest.Scatter(1, 10_000, netip.MustParsePrefix(within), 2)
		all[lists.MaxLists-1] = append(all[lists.MaxLists-1], crowd...)
		addresses = append(addresses, liststest.Edges(crowd[:20])...)
	}
	table, err := lists.Compile(all...)
	must.Succeed(t, err)
	const last = 1 << (lists.MaxLists - 1)
	r := newRig(t)
	must.Succeed(t, r.apply(Policy{Lists: table, ListRoles: exempting(last)}))
	r.expectLists(t, all, last, addresses)
}

func TestEachOfTheListsTakesItsOwnHits(t *testing.T) {
	var all [][]netip.Prefix
	var roles []List
	source := func(list int) netip.Addr { return netip.AddrFrom4([4]byte{240, 0, 0, byte(list)}) }
	for list := range lists.MaxLists {
		all = append(all, []netip.Prefix{netip.PrefixFrom(source(list), 32)})
		roles = append(roles, List{Name: source(list).String(), Role: Block})
	}
	table, err := lists.Compile(all...)
	must.Succeed(t, err)
	r := newRig(t)
	must.Succeed(t, r.apply(Policy{Lists: table, ListRoles: roles}))
	for list := range lists.MaxLists {
		r.repeat(t, synFrom(source(list), 80), uint32(list+1))
	}
	hits := map[string]uint64{}
	for _, hit := range r.stats(t).Hits {
		hits[hit.Name] = hit.Packets
	}
	for list, role := range roles {
		if hits[role.Name] != uint64(list+1) {
			t.Errorf("list %d has %d hits", list, hits[role.Name])
		}
	}
}
