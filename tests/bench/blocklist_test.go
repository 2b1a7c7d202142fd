package main

import (
	"net/netip"
	"testing"
)

func TestEntriesStayInTheirSpaceAndNeverTouch(t *testing.T) {
	for _, list := range []blocklist{
		{size: 10_000}, {size: 10_000, ipv6: true},
		{size: 1_000_000, prefixes: true, edition: 1}, {size: 1_000_000, prefixes: true, ipv6: true},
	} {
		space := netip.MustParsePrefix("240.0.0.0/4")
		if list.ipv6 {
			space = netip.MustParsePrefix("2001:db8:8000::/33")
		}
		var previous netip.Prefix
		for entry := range list.entries() {
			first := entry.Addr()
			if !space.Contains(first) || !entry.Contains(within(entry)) || !previous.Addr().Less(first) || previous.Contains(first) || previous.Contains(first.Prev()) {
				t.Fatalf("%+v: %s follows %s", list, entry, previous)
			}
			previous = entry
		}
	}
}
