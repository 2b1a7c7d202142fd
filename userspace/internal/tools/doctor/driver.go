package doctor

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// From linux/netdev.h and linux/ethtool.h.
const (
	netdevGetDevice   = 1 // NETDEV_CMD_DEV_GET
	netdevIndex       = 1 // NETDEV_A_DEV_IFINDEX
	netdevXDPFeatures = 3 // NETDEV_A_DEV_XDP_FEATURES

	xdpBasic       = 1  // NETDEV_XDP_ACT_BASIC
	xdpMultiBuffer = 32 // NETDEV_XDP_ACT_RX_SG

	flagVLANStripping = 1 << 8  // ETH_FLAG_RXVLAN
	flagLRO           = 1 << 15 // ETH_FLAG_LRO
)

var errUndeclared = errors.New("drivers declare it only from Linux 6.3")

// xdpFeatures returns what a driver declares that it can do.
func xdpFeatures(index int) (uint64, error) {
	families, err := netlink.GenlFamilyList()
	if err != nil {
		return 0, err
	}
	at := slices.IndexFunc(families, func(f *netlink.GenlFamily) bool { return f.Name == "netdev" })
	if at < 0 {
		return 0, errUndeclared
	}
	request := nl.NewNetlinkRequest(int(families[at].ID), 0)
	request.AddRawData([]byte{netdevGetDevice, 1, 0, 0}) // struct genlmsghdr
	request.AddRawData(nl.NewRtAttr(netdevIndex, nl.Uint32Attr(uint32(index))).Serialize())
	answers, err := request.Execute(unix.NETLINK_GENERIC, 0)
	if err != nil {
		return 0, err
	}
	for _, answer := range answers {
		attributes, err := nl.ParseRouteAttrAsMap(answer[nl.SizeofGenlmsg:])
		if value := attributes[netdevXDPFeatures].Value; err == nil && len(value) == 8 {
			return nl.NativeEndian().Uint64(value), nil
		}
	}
	return 0, errUndeclared
}

func driverOf(device netlink.Link) string {
	info := unix.EthtoolDrvinfo{Cmd: unix.ETHTOOL_GDRVINFO}
	if askEthtool(device.Attrs().Name, unsafe.Pointer(&info)) != nil {
		return "(unnamed)"
	}
	return unix.ByteSliceToString(info.Driver[:])
}

type offloads struct{ gro, lro, vlanStripping bool }

func offloadsOf(nic string) (offloads, error) {
	type setting struct{ command, value uint32 } // struct ethtool_value
	gro, flags := setting{command: unix.ETHTOOL_GGRO}, setting{command: unix.ETHTOOL_GFLAGS}
	err := errors.Join(askEthtool(nic, unsafe.Pointer(&gro)), askEthtool(nic, unsafe.Pointer(&flags)))
	return offloads{gro.value != 0, flags.value&flagLRO != 0, flags.value&flagVLANStripping != 0}, err
}

// askEthtool fills in a structure that begins with its command.
func askEthtool(nic string, question unsafe.Pointer) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request := struct { // struct ifreq
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte
	}{data: question}
	copy(request.name[:], nic)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	return nil
}
