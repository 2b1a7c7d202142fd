package shadow

import (
	"net/netip"
	"testing"
)

func TestSeveralRoutesMayCoverAPrefixTogether(t *testing.T) {
	var routes []netip.Prefix
	for _, route := range []string{"198.18.0.0/25", "198.18.0.128/26", "198.18.0.192/26", "198.18.1.1/32", "::/0"} {
		routes = append(routes, netip.MustParsePrefix(route))
	}
	for prefix, want := range map[string]bool{
		"198.18.0.0/24": true, "198.18.0.7/32": true, "2001:db8::/64": true,
		"198.18.0.0/23": false, "198.18.1.0/31": false, "198.19.0.0/24": false,
	} {
		if got := covered(netip.MustParsePrefix(prefix), routes); got != want {
			t.Errorf("%s is covered: got %v, want %v", prefix, got, want)
		}
	}
}
