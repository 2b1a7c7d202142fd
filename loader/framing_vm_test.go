//go:build vm

package loader

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

// The guest has no udev to make the node, whose first use loads the driver. A failure shows in openTun.
func init() {
	_ = os.Mkdir("/dev/net", 0o755)
	_ = unix.Mknod("/dev/net/tun", unix.S_IFCHR|0o600, int(unix.Mkdev(10, 200)))
}

const ipsec = `ip link add lab0 mtu 1400 type xfrm dev wire if_id 7
	protect() {
		ip xfrm state add src $2 dst $3 proto esp spi 7 mode tunnel if_id 7 flag af-unspec enc cipher_null "" auth digest_null ""
		for all in 0.0.0.0/0 ::/0; do
			ip xfrm policy add src $all dst $all dir $1 if_id 7 tmpl src $2 dst $3 proto esp mode tunnel
		done
	}
	protect out $OURS4 $THEIRS4
	protect in $THEIRS4 $OURS4`

// tunnels make the interface on each end.
var tunnels = map[string]string{
	"sit":           "ip link add lab0 type sit mode any local $OURS4 remote $THEIRS4",
	"GRE":           "ip link add lab0 type gre local $OURS4 remote $THEIRS4 key 7",
	"GRE over IPv6": "ip link add lab0 type ip6gre local $OURS6 remote $THEIRS6",
	"ip6tnl":        "ip link add lab0 type ip6tnl mode any local $OURS6 remote $THEIRS6",
	"GRE to many": `ip link add lab0 type gre local $OURS4 key 7 csum
		ip link set lab0 up
		for address in $INSIDE; do ip neighbour replace $address lladdr $THEIRS4 dev lab0; done`,
	"IPsec": ipsec,
	"IPsec over ipip": `ip link add under type ipip local $OURS4 remote $THEIRS4
		OURS4=${OURS4/.9./.8.} THEIRS4=${THEIRS4/.9./.8.}
		ip address add $OURS4/24 dev under
		ip link set under up
		` + ipsec,
	"ipip": "ip link add lab0 type ipip local $OURS4 remote $THEIRS4",
}

func joinByTunnel(t *testing.T, network testhost.Network, script string) {
	hosts := [2]*netlab.Host{network.Server, network.Client}
	outer4, outer6 := [2]string{"198.19.9.1", "198.19.9.2"}, [2]string{"2001:db8:9::1", "2001:db8:9::2"}
	inside := [2][]netip.Addr{{ipv4.server, ipv6.server}, {ipv4.client, ipv4.bystander, ipv6.client, ipv6.bystander}}
	var ends [2]netlab.End
	for i, host := range hosts {
		ends[i] = netlab.End{Host: host, NIC: "wire", Addresses: []netip.Prefix{netip.MustParsePrefix(outer4[i] + "/24"), netip.MustParsePrefix(outer6[i] + "/64")}}
	}
	must.Succeed(t, netlab.Connect(ends[0], ends[1]))
	for i, host := range hosts {
		var theirs []string
		for _, address := range inside[1-i] {
			theirs = append(theirs, address.String())
		}
		command := host.Command(t.Context(), "bash", "-ec", script)
		command.Env = append(command.Environ(), "OURS4="+outer4[i], "THEIRS4="+outer4[1-i], "OURS6="+outer6[i], "THEIRS6="+outer6[1-i],
			"INSIDE="+strings.Join(theirs, " "))
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	address(t, network)
}

func TestEachKindOfTunnelIsFiltered(t *testing.T) {
	for name, script := range tunnels {
		t.Run(name, func(t *testing.T) {
			s := newUnjoinedSite(t)
			joinByTunnel(t, s.network, script)
			s.mustAttach(t, testhost.NIC, Auto)
			must.Succeed(t, s.SetBans(hostBans(ipv4.client, ipv6.client)))
			s.expectFirewall(t, ipv4)
			if name != "ipip" {
				s.expectFirewall(t, ipv6)
			}
			s.expectBalancing(t, ipv4, name != "GRE to many" && name != "IPsec")
		})
	}
}
