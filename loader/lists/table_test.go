package lists

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/loader/internal/liststest"
)

func compile(t testing.TB, lists ...[]netip.Prefix) *Table {
	t.Helper()
	table, err := Compile(lists...)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestLookupMatchesANaiveSearch(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		lists := liststest.Lists().Draw(t, "lists")
		table, err := Load(slices.Clone(compile(outer, lists...).Bytes()))
		if err != nil {
			t.Fatal(err)
		}
		for _, address := range liststest.Edges(lists...) {
			if got, want := table.Lookup(address), Set(liststest.Match(lists, address)); got != want {
				t.Fatalf("%v is in %b, want %b", address, got, want)
			}
		}
	})
}

func TestEveryListIsToldApart(t *testing.T) {
	address := netip.MustParseAddr("2001:db8::")
	lists := make([][]netip.Prefix, MaxLists)
	for i := range lists {
		lists[i] = []netip.Prefix{netip.PrefixFrom(address, 32+i)}
	}
	table := compile(t, lists...)
	for _, edge := range liststest.Edges(lists...) {
		if got, want := table.Lookup(edge), Set(liststest.Match(lists, edge)); got != want {
			t.Errorf("%v is in %b, want %b", edge, got, want)
		}
	}
	if allocations := testing.AllocsPerRun(10, func() { table.Lookup(address) }); allocations != 0 {
		t.Errorf("a look-up allocates %v times", allocations)
	}
}

func TestSizeFollowsTheLists(t *testing.T) {
	if size := len(compile(t).Bytes()); size > 4*nodeSize {
		t.Errorf("an empty table takes %d bytes", size)
	}
	const count, bytesPerPrefix = 50_000, 100
	for _, within := range []string{"0.0.0.0/0", "240.0.0.0/8", "2000::/3", "2001:db8::/32", "2001:db8::/64"} {
		lists := [][]netip.Prefix{liststest.Scatter(1, count, netip.MustParsePrefix(within), 4)}
		table := compile(t, lists...)
		if size := len(table.Bytes()); size > count*bytesPerPrefix {
			t.Errorf("%d prefixes in %s take %d bytes", count, within, size)
		}
		for _, prefix := range lists[0] {
			if table.Lookup(prefix.Addr()) != 1 {
				t.Fatalf("%v is missing", prefix)
			}
		}
		for _, edge := range liststest.Edges(lists[0][:10]) {
			if got, want := table.Lookup(edge), Set(liststest.Match(lists, edge)); got != want {
				t.Errorf("%v is in %b, want %b", edge, got, want)
			}
		}
	}
}

func TestTheDepthLimitCoversAFullTable(t *testing.T) {
	reach := 1
	for range maxDepth {
		reach *= int(min(ipv4, ipv6))
	}
	if runs := 2*MaxPrefixes + 1; reach < runs {
		t.Errorf("the deepest tree holds %d runs, and a table can have %d", reach, runs)
	}
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	good := compile(t).Bytes()
	newer := slices.Clone(good)
	newer[len(magic)]++
	failure := func(_ *Table, err error) error { return err }
	for want, err := range map[string]error{
		"65 lists":           failure(Compile(make([][]netip.Prefix, MaxLists+1)...)),
		"prefixes are more":  failure(Compile(slices.Repeat([][]netip.Prefix{make([]netip.Prefix, MaxPrefixes/MaxLists+1)}, MaxLists)...)),
		"not a valid prefix": failure(Compile([]netip.Prefix{{}})),
		"not a compiled":     failure(Load([]byte("<html>"))),
		"has format 2":       failure(Load(newer)),
		"its header says":    failure(Load(good[:len(good)-1])),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, within := range []string{"198.18.0.0/15", "2001:db8::/64"} {
		prefixes := liststest.Scatter(1, 9, netip.MustParsePrefix(within), 4)
		f.Add(compile(f, prefixes).Bytes(), prefixes[0].Addr().AsSlice())
	}
	f.Fuzz(func(t *testing.T, data, raw []byte) {
		table, err := Load(data)
		if err != nil {
			return
		}
		address, _ := netip.AddrFromSlice(raw)
		if address.Is4() && table.Lookup(address) != table.Lookup(netip.AddrFrom16(address.As16())) {
			t.Errorf("%v and its mapped form differ", address)
		}
		table.Lookup(address)
	})
}

func BenchmarkCompileAMillion(b *testing.B) {
	for _, within := range []string{"0.0.0.0/0", "2000::/3"} {
		b.Run(netip.MustParsePrefix(within).Addr().String(), func(b *testing.B) {
			prefixes := liststest.Scatter(1, 1_000_000, netip.MustParsePrefix(within), 8)
			var table *Table
			for b.Loop() {
				table = compile(b, prefixes)
			}
			b.ReportMetric(float64(len(table.Bytes()))/(1<<20), "MiB")
		})
	}
}
