package loader

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/loader/internal/netfilter"
)

const ethernetMTU = 1500

// glance looks for the obstacles to an answer from XDP that come unannounced.
func (t *cookieTerms) glance() error {
	return cmp.Or(checkSysctls(t.sysctls), netfilter.CheckLegacy())
}

// survey looks for all other obstacles. If it finds none, every interface accepts cookies.
func (t *cookieTerms) survey(acceptor *ebpf.Program, strays strayAcceptors) error {
	if err := netfilter.CheckRules(t.ports); err != nil {
		return err
	}
	devices, err := netlink.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) { // the interruption is an event too
		return fmt.Errorf("list the network interfaces: %w", err)
	}
	var entrances []netlink.Link
	unfiltered := map[int]string{}
	for _, device := range devices {
		attributes := device.Attrs()
		if _, filtered := t.filtered[attributes.Index]; filtered {
			entrances = append(entrances, device)
		} else if deliversToHost(device, devices) {
			entrances, unfiltered[attributes.Index] = append(entrances, device), attributes.Name
		}
	}
	if err := strays.cover(acceptor, unfiltered); err != nil {
		return err
	}
	for _, device := range entrances {
		if err := cmp.Or(checkVeth(device, t.filtered[device.Attrs().Index]), checkIngress(device)); err != nil {
			return err
		}
	}
	return t.checkDefaultRoutes(devices)
}

// checkDefaultRoutes fails if the kernel would ask clients for smaller segments than XDP
// does. That is how a host behind a tunnel copes with clients that get no ICMP.
func (t *cookieTerms) checkDefaultRoutes(devices []netlink.Link) error {
	mtus, offered := map[int]int{}, ethernetMTU
	for _, device := range devices {
		attributes := device.Attrs()
		mtus[attributes.Index] = attributes.MTU
		if _, filtered := t.filtered[attributes.Index]; filtered {
			offered = min(offered, attributes.MTU)
		}
	}
	// These addresses are for documentation, so only a default route leads to them.
	for headers, stranger := range map[int]string{40: "192.0.2.1", 60: "3fff::1"} {
		routes, _ := netlink.RouteGet(net.ParseIP(stranger)) // there may be none
		for _, route := range routes {
			if mss := cmp.Or(route.AdvMSS, cmp.Or(route.MTU, mtus[route.LinkIndex], offered)-headers); mss < offered-headers {
				return fmt.Errorf("a default route asks clients for an MSS of %d, and XDP would offer %d", mss, offered-headers)
			}
		}
	}
	return nil
}

// deliversToHost is false for a port of a bridge or bond, whose master does that.
func deliversToHost(device netlink.Link, all []netlink.Link) bool {
	attributes := device.Attrs()
	if attributes.RawFlags&unix.IFF_LOOPBACK != 0 || attributes.RawFlags&unix.IFF_UP == 0 {
		return false
	}
	for _, master := range all {
		if master.Attrs().Index == attributes.MasterIndex {
			return master.Type() != "bridge" && master.Type() != "bond"
		}
	}
	return true
}

// checkIngress fails if tc could drop or rewrite a SYN.
func checkIngress(device netlink.Link) error {
	name := device.Attrs().Name
	filters, err := netlink.FilterList(device, netlink.HANDLE_MIN_INGRESS)
	if err != nil {
		return fmt.Errorf("list the tc filters of %s: %w", name, err)
	}
	attached, err := link.QueryPrograms(link.QueryOptions{Target: device.Attrs().Index, Attach: ebpf.AttachTCXIngress})
	if err != nil {
		return fmt.Errorf("list the tcx programs of %s: %w", name, err)
	}
	if len(filters) > 0 || len(attached.Programs) > 1 {
		return fmt.Errorf("a tc filter or another tcx program on the ingress of %s may need to see each SYN", name)
	}
	return nil
}

// checkVeth spares each client the second that it takes to repeat a SYN.
func checkVeth(device netlink.Link, mode Mode) error {
	if device.Type() != "veth" || mode != Native {
		return nil
	}
	const peerTakesFrames = 1 << 2 // NETDEV_XDP_ACT_NDO_XMIT
	name := device.Attrs().Name
	features, err := xdpFeatures(device.Attrs().Index)
	if err != nil {
		return fmt.Errorf("read the XDP features of %s: %w", name, err)
	}
	if features&peerTakesFrames == 0 {
		return fmt.Errorf("the peer of the veth %s discards what XDP sends: run `ethtool -K PEER gro on` on its side", name)
	}
	return nil
}

func xdpFeatures(index int) (uint64, error) {
	const getDevice, indexAttribute, featuresAttribute = 1, 1, 3 // of <linux/netdev.h>
	family, err := netlink.GenlFamilyGet("netdev")
	if err != nil {
		return 0, err
	}
	request := nl.NewNetlinkRequest(int(family.ID), 0)
	request.AddRawData([]byte{getDevice, byte(family.Version), 0, 0})
	request.AddRawData(nl.NewRtAttr(indexAttribute, nl.Uint32Attr(uint32(index))).Serialize())
	replies, err := request.Execute(unix.NETLINK_GENERIC, family.ID)
	if err != nil || len(replies) == 0 {
		return 0, err
	}
	attributes, err := nl.ParseRouteAttrAsMap(replies[0][nl.SizeofGenlmsg:])
	if features := attributes[featuresAttribute].Value; len(features) == 8 {
		return binary.NativeEndian.Uint64(features), nil
	}
	return 0, err
}

// strayAcceptors take the ACKs that come in on unfiltered interfaces, by index. They are not pinned.
type strayAcceptors map[int]link.Link

// cover makes these interfaces, and no others, have one.
func (s strayAcceptors) cover(acceptor *ebpf.Program, names map[int]string) error {
	maps.DeleteFunc(s, func(index int, attached link.Link) bool {
		_, wanted := names[index]
		if !wanted {
			attached.Close()
		}
		return !wanted
	})
	for index, name := range names {
		if s[index] != nil {
			continue
		}
		attached, err := attachAcceptor(acceptor, index)
		if err != nil {
			return fmt.Errorf("attach to tcx ingress of %q, where an ACK could arrive: %w", name, err)
		}
		s[index] = attached
	}
	return nil
}

func (s strayAcceptors) close() {
	for _, attached := range s {
		attached.Close()
	}
}
