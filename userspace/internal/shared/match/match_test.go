package match

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func some[T any](t *rapid.T, choices ...T) []T {
	if rapid.IntRange(0, 2).Draw(t, "absent") > 0 {
		return nil
	}
	return rapid.SliceOfN(rapid.SampledFrom(choices), 1, 2).Draw(t, "entries")
}

var (
	networks = []netip.Prefix{netip.MustParsePrefix("198.18.0.0/16"), netip.MustParsePrefix("198.18.1.0/24"), netip.MustParsePrefix("2001:db8::/32")}
	patterns = []string{"a.test", "b.test", "*.test", "*.a.test"}
	names    = []string{"a.test", "b.test", "x.a.test", "c.test", ""}
	paths    = []string{"/", "/a", "/a/", "/a/b", "/ab", "/A", "/b", "/b/c.css", "/É"}
)

func drawHTTP(t *rapid.T) All {
	conditions := Set{
		Hosts:       some(t, patterns...),
		Paths:       some(t, "/", "/a", "/a/b", "/A", "/b", "/é"),
		ExactPaths:  some(t, paths...),
		PathRegexps: some(t, `^/a`, `^/a/`, `^/b/.*`, `\.css$`, `^/a|^/b`, `(?i)^/a`, `^/[^a-z]`, `^/ab?`),
		Methods:     some(t, "GET", "HEAD", "POST", "CONNECT"),
		From:        some(t, networks...),
	}.Compile()
	if tunnel := some(t, true, false); tunnel != nil {
		conditions = append(conditions, Any{Tunnel(tunnel[0])})
	}
	return conditions
}

func drawStream(t *rapid.T) All {
	return Set{SNI: some(t, patterns...), From: some(t, networks...), RPCMethods: some(t, RPCMethods{1, 1}, RPCMethods{1, 2}, RPCMethods{2, 3})}.Compile()
}

// everyRequest holds one request for each case that the drawn matchers tell apart.
func everyRequest() (requests []*Request) {
	for _, name := range names {
		for _, path := range paths {
			for i, method := range []string{"GET", "HEAD", "POST", "CONNECT"} {
				for _, client := range []string{"198.18.0.1", "198.18.1.1", "2001:db8::1", "198.19.0.1"} {
					requests = append(requests, &Request{
						Host: []byte(name), Path: []byte(path), Method: method, Client: netip.MustParseAddr(client),
						ServerName: func() string { return name }, RPCMethod: uint32(i),
					})
				}
			}
		}
	}
	return requests
}

func TestWhatComparisonsClaimHoldsOfEveryRequest(t *testing.T) {
	requests := everyRequest()
	for _, draw := range []func(*rapid.T) All{drawHTTP, drawStream} {
		rapid.Check(t, func(t *rapid.T) {
			for range 20 {
				a, b := draw(t), draw(t)
				covers, excludes := b.Throughout(a.Covers), a.Excludes(b)
				if !a.Covers(a) || excludes != b.Excludes(a) {
					t.Fatalf("%q does not cover itself, or it and %q disagree", a.Label(), b.Label())
				}
				for _, r := range requests {
					if b.Holds(r) && (covers && !a.Holds(r) || excludes && a.Holds(r)) {
						t.Fatalf("%q covers (%t) or excludes (%t) %q, but not for %+v", a.Label(), covers, excludes, b.Label(), r)
					}
				}
			}
		})
	}
}

func TestTheIndexFindsWhatASearchInOrderFinds(t *testing.T) {
	requests := everyRequest()
	rapid.Check(t, func(t *rapid.T) {
		var list List[int]
		routes := rapid.SliceOfN(rapid.Custom(drawHTTP), 0, 8).Draw(t, "routes")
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
		conditions := drawHTTP(t)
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
		list.Add(i, Set{Hosts: []string{fmt.Sprintf("h%d.example", i), fmt.Sprintf("*.w%d.example", i)}}.Compile())
	}
	for name, want := range map[string]string{"h9999.example": "[[] [9999] []]", "x.w7.example": "[[] [] [7]]"} {
		if got := fmt.Sprint(list.positions([]byte(name))); got != want {
			t.Errorf("%s meets %s, want %s", name, got, want)
		}
	}
}
