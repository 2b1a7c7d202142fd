package tcpproxy

import (
	"net/netip"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/router"
)

func named(name string, match config.Match, children ...*router.StreamRoute) *router.StreamRoute {
	return &router.StreamRoute{Route: &config.Route{Name: name, Match: match}, Children: children}
}

func TestFirstMatchWinsAndTheNameIsAwaitedOnlyIfItMatters(t *testing.T) {
	from := func(prefix string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(prefix)} }
	root := named("root", config.Match{},
		named("lab", config.Match{From: from("198.18.1.0/24"), SNI: []string{"lab.test"}}),
		named("office", config.Match{From: from("198.18.2.0/24")}),
		named("group", config.Match{SNI: []string{"app.test", "*.app.test"}},
			named("db", config.Match{SNI: []string{"db.app.test"}})),
		named("rest", config.Match{}),
	)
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
		found := find(root, netip.MustParseAddr(c.client), func() string {
			awaited = true
			return c.name
		})
		if found.Name != c.route || awaited != c.awaited {
			t.Errorf("got %s, awaited %t, for %+v", found.Name, awaited, c)
		}
	}
}
