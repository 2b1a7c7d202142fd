package routing

import (
	"net/netip"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

func named(name string, matchers match.Set, children ...config.Route) config.Route {
	return config.Route{Name: name, Match: matchers, Routes: children}
}

func TestFirstMatchWinsAndTheNameIsAwaitedOnlyIfItMatters(t *testing.T) {
	from := func(prefix string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(prefix)} }
	root := new(Shared).CompileStream([]config.Route{
		named("lab", match.Set{From: from("198.18.1.0/24"), SNI: []string{"lab.test"}}),
		named("office", match.Set{From: from("198.18.2.0/24")}),
		named("group", match.Set{SNI: []string{"app.test", "*.app.test"}},
			named("db", match.Set{SNI: []string{"db.app.test"}})),
		named("rest", match.Set{}),
	}, Upstreams{})
	for _, c := range []struct {
		client, name, route string
		awaited             bool
	}{
		{"198.18.1.1", "lab.test", "lab", true},
		{"198.18.9.1", "lab.test", "rest", true},
		{"198.18.2.1", "db.app.test", "office", false},
		{"2001:db8::1", "db.app.test", "db", true},
		{"198.18.9.1", "app.test", "group", true},
		{"198.18.9.1", "www.app.test", "group", true},
		{"198.18.9.1", "two.labels.app.test", "rest", true},
		{"198.18.9.1", ".app.test", "rest", true},
		{"198.18.9.1", "myapp.test", "rest", true},
		{"198.18.9.1", "", "rest", true},
	} {
		awaited := false
		found := root.Find(&match.Request{Client: netip.MustParseAddr(c.client), ServerName: func() string {
			awaited = true
			return c.name
		}})
		if found.Name != c.route || awaited != c.awaited {
			t.Errorf("got %s, awaited %t, for %+v", found.Name, awaited, c)
		}
	}
}
