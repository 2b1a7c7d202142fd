package doctor

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// largestSingleBufferMTU is what fits a 4 KiB page beside XDP's headroom. Some drivers take less.
const largestSingleBufferMTU = 3498

func (e *examination) checkNICs(name string) {
	if name != "" {
		e.nic = name
		if device, err := netlink.LinkByName(name); err != nil {
			e.note("interface", report.CheckFailed, "cannot find it: "+err.Error(), "name one that `ip link` lists")
		} else {
			e.checkNIC(device)
		}
		return
	}
	devices := uplinks()
	if len(devices) == 0 {
		e.skip("interface", "no interface has a default route", "name one: `cutwater doctor NIC`")
	}
	for _, device := range devices {
		e.checkNIC(device)
	}
}

// uplinks returns the interfaces that have a default route.
func uplinks() (devices []netlink.Link) {
	var indexes []int
	routes, _ := netlink.RouteList(nil, netlink.FAMILY_ALL) // the caller says if none was found
	for _, route := range routes {
		if route.Dst == nil || slices.Max(route.Dst.Mask) == 0 {
			indexes = append(indexes, route.LinkIndex)
			for _, hop := range route.MultiPath {
				indexes = append(indexes, hop.LinkIndex)
			}
		}
	}
	slices.Sort(indexes)
	for _, index := range slices.Compact(indexes) {
		if device, err := netlink.LinkByIndex(index); err == nil && device.Attrs().Flags&net.FlagLoopback == 0 {
			devices = append(devices, device)
		}
	}
	return devices
}

func (e *examination) checkNIC(device netlink.Link) {
	nic := device.Attrs()
	e.nic = nic.Name
	_, bonded := nic.Slave.(*netlink.BondSlave)
	switch unreadable := loader.CheckFraming(device); {
	case unreadable != nil:
		e.note("interface", e.withoutXDP, unreadable.Error(), "filter it with nftables instead")
	case bonded:
		e.warn("interface", "it is a member of a bond, whose other members would not be filtered", "name the bond instead")
	case nic.Flags&net.FlagUp == 0:
		e.warn("interface", "it is down", "ip link set "+nic.Name+" up")
	default:
		e.ok("interface", "up, with the driver %s and an MTU of %d", driverOf(device), nic.MTU)
	}
	e.checkOccupant(nic)
	e.checkNative(device)
	e.checkOffloads(nic)
}

func (e *examination) checkOccupant(nic *netlink.LinkAttrs) {
	if nic.Xdp == nil || !nic.Xdp.Attached {
		e.ok("xdp_hook", "free")
		return
	}
	switch name, err := programName(nic.Xdp.ProgId); {
	case err != nil:
		e.skip("xdp_hook", "it has an XDP program, which may not be Cutwater's: "+err.Error(), asRoot)
	case name == "cutwater":
		e.ok("xdp_hook", "Cutwater's program is attached")
	default:
		e.note("xdp_hook", e.withoutXDP, fmt.Sprintf("the XDP program %q (id %d) is attached, and Cutwater displaces none", name, nic.Xdp.ProgId),
			"stop what attached it; `bpftool net` lists it, and `ip link set "+nic.Name+" xdp off` removes one that `ip` put there")
	}
}

func programName(id uint32) (string, error) {
	program, err := ebpf.NewProgramFromID(ebpf.ProgramID(id))
	if err != nil {
		return "", err
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return "", err
	}
	return info.Name, nil
}

// checkNative goes by what the driver declares. It may still refuse, as for want of queues, but only attaching would show that.
func (e *examination) checkNative(device netlink.Link) {
	const name, generic = "native_xdp", "so `mode: auto` takes generic mode, which is slower and turns GRO off"
	nic := device.Attrs()
	switch features, err := xdpFeatures(nic.Index); {
	case nic.Xdp != nil && nic.Xdp.AttachMode == nl.XDP_ATTACHED_DRV:
		e.ok(name, "a program runs in the driver now")
	case errors.Is(err, errUndeclared):
		e.skip(name, err.Error(), "`cutwater status` gives the mode once it is attached")
	case err != nil:
		e.skip(name, "cannot ask the driver: "+err.Error(), "`cutwater status` gives the mode once it is attached")
	case features&xdpBasic == 0:
		e.warn(name, "the driver "+driverOf(device)+" declares none, "+generic, "filter a NIC whose driver has it, or set `mode: generic` to accept this")
	case features&xdpMultiBuffer == 0 && nic.MTU > largestSingleBufferMTU:
		e.warn(name, fmt.Sprintf("the driver has no multi-buffer XDP for an MTU of %d, %s", nic.MTU, generic), "ip link set "+nic.Name+" mtu 1500")
	default:
		e.ok(name, "the driver declares it")
	}
}

func (e *examination) checkOffloads(nic *netlink.LinkAttrs) {
	on, err := offloadsOf(nic.Name)
	if err != nil {
		e.skip("offloads", "cannot ask the driver: "+err.Error(), "see `ethtool -k "+nic.Name+"`")
		return
	}
	before := len(e.checks)
	if on.lro {
		e.warn("offloads", "LRO is on: XDP would see merged packets, and most drivers then refuse native mode", "ethtool -K "+nic.Name+" lro off")
	}
	if !on.gro {
		e.warn("offloads", "GRO is off, so receiving takes more CPU", "ethtool -K "+nic.Name+" gro on")
	}
	if on.vlanStripping && carriesVLANs(nic.Index) {
		e.warn("offloads", "the card takes VLAN tags off, so XDP makes no SYN cookies for the VLANs' addresses", "ethtool -K "+nic.Name+" rxvlan off")
	}
	if len(e.checks) == before {
		e.ok("offloads", "GRO is on, and LRO off")
	}
}

func carriesVLANs(index int) bool {
	devices, _ := netlink.LinkList() // a failure only costs this hint
	return slices.ContainsFunc(devices, func(d netlink.Link) bool { return d.Type() == "vlan" && d.Attrs().ParentIndex == index })
}
