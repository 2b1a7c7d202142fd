package essential

import (
	"fmt"
	"net"
	"testing"

	"github.com/vishvananda/netlink"
)

func TestSubnetsReachNoFurtherThanTheLinkOrTheOwnNetwork(t *testing.T) {
	network := func(text string) *net.IPNet {
		parsed, _ := netlink.ParseIPNet(text) // nil for none
		return parsed
	}
	for _, test := range []struct{ own, peer, route, want string }{
		{"198.18.7.9/15", "", "", "[198.18.7.0/24]"},
		{"198.18.7.9/29", "", "198.18.7.8/29", "[198.18.7.8/29]"},
		{"198.18.7.9/32", "", "198.19.0.0/24", "[]"},
		{"198.18.7.9/32", "198.18.7.1/32", "", "[198.18.7.1/32]"},
		{"198.18.7.9/32", "198.19.0.0/16", "", "[]"},
		{"2001:db8:0:7::9/48", "", "", "[2001:db8:0:7::/64]"},
		{"2001:db8::9/126", "", "", "[2001:db8::8/126]"},
		{"2001:db8::9/128", "", "2001:db8::/56", "[2001:db8::/64]"},
	} {
		var routes []netlink.Route
		if test.route != "" {
			routes = append(routes, netlink.Route{Dst: network(test.route)})
		}
		if got := subnetsOf([]netlink.Addr{{IPNet: network(test.own), Peer: network(test.peer)}}, routes); fmt.Sprint(got) != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
