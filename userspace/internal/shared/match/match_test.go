package match

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
)

var (
	patterns = []string{"a.test", "b.test", "*.test", "*.a.test", "**.test", "**.a.test", "a.*", "x.*"}
	names    = []string{"a.test", "b.test", "x.a.test", "c.test", "", "x.y.a.test", "a.other"}
	paths    = []string{"/", "/a", "/a/", "/a/b", "/ab", "/A", "/b", "/b/c.css", "/É"}
)

// samples has entries for every kind of matcher. All of these tests draw from it.
var samples = Set{
	Hosts:       patterns,
	Paths:       []string{"/", "/a", "/a/b", "/A", "/b", "/é"},
	ExactPaths:  paths,
	PathRegexps: []string{`^/a`, `^/a/`, `^/b/.*`, `\.css$`, `^/a|^/b`, `(?i)^/a`, `^/[^a-z]`, `^/ab?`, `^/`},
	Methods:     []string{"GET", "HEAD", "POST", "CONNECT"},
	From:        []netip.Prefix{netip.MustParsePrefix("198.18.0.0/16"), netip.MustParsePrefix("198.18.1.0/24"), netip.MustParsePrefix("2001:db8::/32")},
	SNI:         patterns,
	RPCMethods:  []RPCMethods{{1, 1}, {1, 2}, {2, 3}},
	Contents: []Content{
		{Field, "a", texts("1")}, {Cookie, "a", Values{Absent: true}}, {Parameter, "a", Values{Regexps: []string{"1"}}},
		{URI, "", Values{Regexps: []string{`^/a\?`}}}, {QueryString, "", texts("a=1")}, {ClientCert, "", texts("CN=a")},
	},
	Rerouted: []bool{true, false},
	Exists:   []Exists{{"/srv", "", AnyKind}, {"/srv", "", File}, {"/srv", "/a", Folder}},
	Not:      []Set{{Paths: []string{"/a"}}, {Hosts: []string{"*.test"}, Methods: []string{"GET"}}, {From: []netip.Prefix{netip.MustParsePrefix("198.18.0.0/16")}}},
}

var sampled = append(samples.Compile(), Any{Tunnel(true), Tunnel(false)})

func drawConditions(t *rapid.T) (conditions All) {
	for _, key := range sampled {
		if rapid.IntRange(0, 5).Draw(t, "absent") == 0 {
			conditions = append(conditions, rapid.SliceOfN(rapid.SampledFrom(key), 1, 2).Draw(t, "entries"))
		}
	}
	return conditions
}

// everyRequest holds one request for each case that the drawn matchers tell apart.
func everyRequest() (requests []*Request) {
	for _, name := range names {
		for _, path := range paths {
			for i, method := range []string{"GET", "HEAD", "POST", "CONNECT"} {
				for _, client := range []string{"198.18.0.1", "198.18.1.1", "2001:db8::1", "198.19.0.1"} {
					// What the other tests of values vary fully goes round here in cycles of different lengths.
					n := len(requests)
					r := requestFor(path+"?"+[]string{"", "a=1", "a=2"}[n%3], []string{"A: 1", "A: 2", "Cookie: a=1", "B: 1", "Host: a"}[n%5])
					r.Host, r.Method, r.Client = []byte(name), method, netip.MustParseAddr(client)
					r.ServerName, r.RPCMethod = func() string { return name }, uint32(i)
					r.Rerouted, r.Message.Peer = n%7 < 3, []*message.Peer{nil, peerNamed("a"), peerNamed("b")}[n%11%3]
					r.Disk = diskOf(FileKind(n % 13 % 3))
					requests = append(requests, r)
				}
			}
		}
	}
	return requests
}

func TestEveryFieldOfASetIsAMatcher(t *testing.T) {
	requests := everyRequest()
	for field, entries := range reflect.ValueOf(samples).Fields() {
		var set Set
		reflect.ValueOf(&set).Elem().FieldByIndex(field.Index).Set(entries)
		conditions := set.Compile()
		switch {
		case entries.IsZero():
			t.Errorf("samples has no %s", field.Name)
		case len(conditions) == 0:
			t.Errorf("Set.Compile has no line for %s", field.Name)
		case conditions.Label() == "":
			t.Errorf("%s has no label", field.Name)
		case !slices.ContainsFunc(conditions[0], func(m Matcher) bool { return tellsApart(m, requests) }):
			t.Errorf("%s treats all of everyRequest alike; vary what it reads there", field.Name)
		}
	}
}

func tellsApart(m Matcher, requests []*Request) bool {
	return slices.ContainsFunc(requests, func(r *Request) bool { return m.Holds(r) != m.Holds(requests[0]) })
}

func TestTraitsSayWhatAnOutcomeDependsOn(t *testing.T) {
	requests := everyRequest()
	for _, key := range sampled {
		var found Traits
		for _, r := range requests {
			pathless, shouted := *r, *r
			pathless.Path, pathless.URI = nil, nil
			shouted.Path, shouted.Method = bytes.ToUpper(r.Path), strings.ToLower(r.Method)
			caseless := shouted
			caseless.Folded = AppendFolded(nil, shouted.Path)
			for _, m := range key {
				if _, isNot := m.(*not); !isNot && m.Holds(r) != m.Holds(&pathless) {
					found |= ReadsPath
				}
				if m.Holds(&shouted) != m.Holds(&caseless) {
					found |= HeedsCase
				}
				if m.Holds(&shouted) && !m.Holds(&caseless) {
					found |= CaseExcludes
				}
			}
		}
		if stated := key[0].Traits(); stated != found {
			t.Errorf("%T states the traits %02b, but has %02b", key[0], stated, found)
		}
	}
}

func checkClaims(t rapid.TB, a, b All, requests []*Request) {
	covers, excludes := b.Throughout(a.Covers), a.Excludes(b)
	if !a.Covers(a) || excludes != b.Excludes(a) {
		t.Fatalf("%q does not cover itself, or it and %q disagree", a.Label(), b.Label())
	}
	if !covers && !excludes {
		return
	}
	for _, r := range requests {
		if b.Holds(r) && (covers && !a.Holds(r) || excludes && a.Holds(r)) {
			t.Fatalf("%q covers (%t) or excludes (%t) %q, but not for %+v", a.Label(), covers, excludes, b.Label(), r)
		}
	}
}

func TestWhatComparisonsClaimHoldsOfEveryRequest(t *testing.T) {
	requests, entries := everyRequest(), slices.Concat(sampled...)
	for _, a := range entries {
		for _, b := range entries {
			checkClaims(t, All{{a}}, All{{b}}, requests)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 40 {
			checkClaims(t, drawConditions(t), drawConditions(t), requests)
		}
	})
}

func TestTheIndexFindsWhatASearchInOrderFinds(t *testing.T) {
	requests := everyRequest()
	rapid.Check(t, func(t *rapid.T) {
		var list List[int]
		routes := rapid.SliceOfN(rapid.Custom(drawConditions), 0, 8).Draw(t, "routes")
		for i, conditions := range routes {
			list.Add(i, conditions)
		}
		for _, r := range requests {
			want := slices.IndexFunc(routes, func(a All) bool { return a.Holds(r) })
			if got, found := list.First(r); found != (want >= 0) || found && got != want {
				t.Fatalf("got %d, %t; want %d for %+v", got, found, want, r)
			}
		}
	})
}

func TestIgnoringCaseMatchesEverySpellingOfWhatMatched(t *testing.T) {
	requests := everyRequest()
	rapid.Check(t, func(t *rapid.T) {
		conditions := slices.DeleteFunc(drawConditions(t), func(key Any) bool { return All{key}.Has(CaseExcludes) })
		for _, r := range requests {
			caseless := *r
			if !strings.Contains(conditions.Label(), "~") && r.Method != http.MethodConnect { // a class such as [^a-z] is about case
				caseless.Path, caseless.Method = []byte(strings.ToUpper(string(r.Path))), strings.ToLower(r.Method)
			}
			caseless.Folded = AppendFolded(nil, caseless.Path)
			if conditions.Holds(r) && !conditions.Holds(&caseless) {
				t.Fatalf("%q lost %+v", conditions.Label(), caseless)
			}
		}
	})
}

func TestFolding(t *testing.T) {
	if got := string(AppendFolded(nil, []byte("/ADMİN/ſ\u212aı/É\xff"))); got != "/admin/ski/é\xff" {
		t.Errorf("got %q", got)
	}
}

func TestAHostMeetsOnlyItsOwnRoutes(t *testing.T) {
	var list List[int]
	for i := range 10_000 {
		list.Add(i, Set{Hosts: strings.Fields(fmt.Sprintf("h%d.example *.w%[1]d.example **.d%[1]d.example f%[1]d.*", i))}.Compile())
	}
	for name, want := range map[string]string{"h9999.example": "[[] [9999]]", "x.w7.example": "[[] [7]]", "f3.x.d8.example": "[[] [3] [8]]"} {
		if got := fmt.Sprint(list.positions(nil, []byte(name))); got != want {
			t.Errorf("%s meets %s, want %s", name, got, want)
		}
	}
}

func TestTheIndexLeavesOutOnlyRoutesThatAreExcluded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var list List[int]
		hosts := rapid.Custom(func(t *rapid.T) All {
			return Set{Hosts: rapid.SliceOfN(rapid.SampledFrom(patterns), 0, 2).Draw(t, "hosts")}.Compile()
		})
		routes, asked := rapid.SliceOfN(hosts, 1, 8).Draw(t, "routes"), hosts.Draw(t, "asked")
		for i, conditions := range routes {
			list.Add(i, conditions)
		}
		met := slices.Collect(list.Meeting(asked, 1))
		for i, conditions := range routes {
			if slices.Contains(met, i) && i == 0 || !slices.Contains(met, i) && i > 0 && !conditions.Excludes(asked) || !slices.IsSorted(met) {
				t.Fatalf("got %v, which is wrong at %d", met, i)
			}
		}
	})
}

func TestNamePatterns(t *testing.T) {
	for pattern, want := range map[string]string{"*.a.b": "x.a.b", "**.a.b": "x.a.b x.y.a.b", "a.*": "a.b a.b.c"} {
		names := slices.DeleteFunc(strings.Fields("a a. a.b .a.b xa.b x.a.b x.y.a.b a.b.c"), func(name string) bool { return !CoversName(pattern, name) })
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s covers %s, want %s", pattern, got, want)
		}
	}
}
