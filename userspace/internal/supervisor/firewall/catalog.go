package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/feeds"
)

// A list is one of the configuration's own, or a feed.
type list struct {
	loader.List
	trusted  bool
	prefixes []netip.Prefix

	written []config.Prefix // of the configuration's own
	feed    *feeds.Loaded
}

// An entry is a line of a list.
type entry struct {
	list     string
	position config.Position
	prefix   netip.Prefix
}

// listsOf returns the configuration's own lists that are not empty, and then the feeds.
func listsOf(c *config.Config, loaded []feeds.Loaded) []list {
	all := slices.DeleteFunc([]list{
		{List: loader.List{Name: config.ListAllow, Role: loader.Allow}, written: c.Firewall.Allow},
		{List: loader.List{Name: config.ListBlock, Role: loader.Block, Observe: c.Firewall.Observe}, written: c.Firewall.Block},
		{List: loader.List{Name: config.ListTrusted, Role: loader.Exempt}, written: c.TrustedProxies, trusted: true},
	}, func(l list) bool { return len(l.written) == 0 })
	for i := range all {
		for _, line := range all[i].written {
			all[i].prefixes = append(all[i].prefixes, line.Prefix)
		}
	}
	for _, feed := range loaded {
		role := loader.Exempt
		if feed.Feed.Action == config.FeedBlock {
			role = loader.BlockFeed
		}
		all = append(all, list{
			List:    loader.List{Name: feed.Feed.Name, Role: role, Observe: feed.Feed.Observe},
			trusted: feed.Feed.Action == config.FeedTrust, prefixes: feed.Prefixes, feed: &feed,
		})
	}
	return all
}

// find returns the entry behind an address that the list holds.
func (l list) find(address netip.Addr) entry {
	if l.feed != nil {
		file, line, prefix, _ := l.feed.Find(address)
		return entry{l.Name, config.Position{File: file, Line: line}, prefix}
	}
	found, _ := l.writtenWithin(netip.PrefixFrom(address, address.BitLen()))
	return found
}

func (l list) writtenWithin(prefix netip.Prefix) (entry, bool) {
	for _, line := range l.written {
		if line.Prefix.Overlaps(prefix) {
			return entry{l.Name, line.Position, line.Prefix}, true
		}
	}
	return entry{}, false
}

// A catalog is a table, with the lists that it was compiled from. It never changes.
type catalog struct {
	lists []list // by their index in the table
	table *lists.Table
	roles lists.Roles
}

// newCatalog compiles a table, unless the previous catalog, which may be nil, has the same one.
func newCatalog(all []list, observeBans bool, previous *catalog) (*catalog, error) {
	c := &catalog{lists: all, roles: rolesOf(all, observeBans)}
	if previous != nil && slices.EqualFunc(all, previous.lists, func(a, b list) bool { return slices.Equal(a.prefixes, b.prefixes) }) {
		c.table = previous.table
		return c, nil
	}
	contents := make([][]netip.Prefix, len(all))
	for i, list := range all {
		contents[i] = list.prefixes
	}
	var err error
	if c.table, err = lists.Compile(contents...); err != nil {
		longest := slices.MaxFunc(all, func(a, b list) int { return len(a.prefixes) - len(b.prefixes) })
		return nil, fmt.Errorf("the lists in force stay as they are: %w (the longest is %s, with %d)", err, longest.Name, len(longest.prefixes))
	}
	return c, nil
}

func rolesOf(all []list, observeBans bool) lists.Roles {
	roles := lists.Roles{ObserveBans: observeBans}
	for i, list := range all {
		member := lists.Set(1) << i
		switch {
		case list.Observe:
		case list.Role == loader.Allow:
			roles.Allowed |= member
			roles.Exempt |= member
		case list.Role == loader.Block:
			roles.Blocked |= member
		case list.Role == loader.BlockFeed:
			roles.Listed |= member
		case list.trusted:
			roles.Trusted |= member
			roles.Exempt |= member
		default:
			roles.Exempt |= member
		}
	}
	return roles
}

// first returns the entry behind the address in the first of these lists that holds it.
func (c *catalog) first(among lists.Set, address netip.Addr) (entry, bool) {
	holding := c.table.Lookup(address) & among
	for i, list := range c.lists {
		if holding.Has(i) {
			return list.find(address), true
		}
	}
	return entry{}, false
}

// exemptWithin finds an exempt entry that holds the prefix's first address, or
// that the configuration itself has anywhere inside the prefix.
func (c *catalog) exemptWithin(prefix netip.Prefix) (entry, bool) {
	if found, exempt := c.first(c.roles.Exempt, prefix.Addr()); exempt || prefix.IsSingleIP() {
		return found, exempt
	}
	for i, list := range c.lists {
		if !c.roles.Exempt.Has(i) {
			continue
		}
		if found, exempt := list.writtenWithin(prefix); exempt {
			return found, true
		}
	}
	return entry{}, false
}
