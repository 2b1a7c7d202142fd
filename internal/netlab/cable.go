package netlab

import (
	"fmt"
	"net"
	"net/netip"
	"time"
	"unsafe"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// End is one end of a veth pair.
type End struct {
	Host      *Host
	NIC       string
	Addresses []netip.Prefix // each with the length of its subnet
	MTU       int            // 0 is 1500
}

// Connect joins two hosts, and returns once both ends carry traffic and are
// ready for native XDP.
func Connect(a, b End) error {
	attributes := netlink.NewLinkAttrs()
	attributes.Name = a.NIC
	pair := netlink.NewVeth(attributes)
	pair.PeerName, pair.PeerNamespace = b.NIC, netlink.NsFd(b.Host.namespace)
	if err := a.Host.Netlink.LinkAdd(pair); err != nil {
		return fmt.Errorf("create the veth pair %s, %s: %w", a.NIC, b.NIC, err)
	}
	for _, step := range []func(End) error{End.configure, End.awaitCarrier} {
		for _, end := range []End{a, b} {
			if err := step(end); err != nil {
				return fmt.Errorf("set up %s: %w", end.NIC, err)
			}
		}
	}
	return nil
}

func (e End) configure() error {
	link, err := e.Host.Netlink.LinkByName(e.NIC)
	if err != nil {
		return err
	}
	if e.MTU != 0 {
		if err := e.Host.Netlink.LinkSetMTU(link, e.MTU); err != nil {
			return err
		}
	}
	if err := e.Host.Do(func() error { return setOffloads(e.NIC) }); err != nil {
		return err
	}
	if err := e.Host.Netlink.LinkSetUp(link); err != nil {
		return err
	}
	return e.Host.AddAddresses(e.NIC, e.Addresses...)
}

// awaitCarrier waits for the kernel's link watcher, before which IPv6 is silent.
func (e End) awaitCarrier() error {
	const patience = 10 * time.Second
	for start := time.Now(); time.Since(start) < patience; time.Sleep(2 * time.Millisecond) {
		link, err := e.Host.Netlink.LinkByName(e.NIC)
		if err != nil || link.Attrs().OperState == netlink.OperUp {
			return err
		}
	}
	return fmt.Errorf("no carrier after %v", patience)
}

// AddAddresses gives a NIC more addresses, usable at once.
func (h *Host) AddAddresses(nic string, addresses ...netip.Prefix) error {
	link, err := h.Netlink.LinkByName(nic)
	if err != nil {
		return err
	}
	for _, address := range addresses {
		subnet := &net.IPNet{IP: address.Addr().AsSlice(), Mask: net.CIDRMask(address.Bits(), address.Addr().BitLen())}
		if err := h.Netlink.AddrAdd(link, &netlink.Addr{IPNet: subnet, Flags: unix.IFA_F_NODAD}); err != nil {
			return fmt.Errorf("add %s to %s: %w", address, nic, err)
		}
	}
	return nil
}

// setOffloads makes a veth behave like a wire for XDP: it sends finished
// checksums, and GRO gives it the NAPI queue that receives its peer's XDP_TX.
func setOffloads(nic string) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	type setting struct{ command, value uint32 } // struct ethtool_value
	for _, offload := range []setting{{unix.ETHTOOL_STXCSUM, 0}, {unix.ETHTOOL_SGRO, 1}} {
		request := struct { // struct ifreq
			name [unix.IFNAMSIZ]byte
			data *setting
			_    [16]byte
		}{data: &offload}
		copy(request.name[:], nic)
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
		if errno != 0 {
			return fmt.Errorf("set offload %#x: %w", offload.command, errno)
		}
	}
	return nil
}
