package loader

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// noteMaps carry over to the next generation, as the flows in them do. See bpf/notes.h.
var noteMaps = []string{xdpMapNotes, xdpMapNoteIndex}

const (
	// Before Linux 6.6 the egress program is a tc filter. It comes first, since another may end the chain.
	filterPriority = 1
	filterHandle   = 0xc07a
	filterName     = "cutwater"
)

// seedNotes keeps peers from aiming at a note's place. The runtime seeds rand from the kernel.
func seedNotes(spec *ebpf.CollectionSpec) {
	spec.Maps[xdpMapNoteIndex].Contents = []ebpf.MapKV{{Key: uint32(0), Value: &xdpNoteIndex{Seed: rand.Uint64()}}}
}

// ReplyProblem says on which interfaces the flows that the host opens are not noted, and why,
// or returns nil. There, only replies to TCP and connected UDP sockets are recognised.
func (d *Datapath) ReplyProblem() (err error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for _, name := range slices.Sorted(maps.Keys(d.nics)) {
		if problem := d.nics[name].unnoted; problem != nil {
			err = errors.Join(err, fmt.Errorf("on %q: %w", name, problem))
		}
	}
	return err
}

// runEgress puts the program in place of any of ours. On a bond it sees what all members send.
func (n *nic) runEgress(programs programs, index int) error {
	if n.egress != nil {
		if err := n.egress.Update(programs.egress); !errors.Is(err, unix.ENOLINK) {
			return err
		}
	}
	attached, err := link.AttachTCX(link.TCXOptions{Program: programs.egress, Interface: index, Attach: ebpf.AttachTCXEgress, Anchor: link.Head()})
	if errors.Is(err, ebpf.ErrNotSupported) {
		return runEgressFilter(programs, index)
	} else if err != nil {
		return fmt.Errorf("attach to tcx egress: %w", err)
	}
	if err := errors.Join(n.closeEgress(), n.pins.setEgress(n.name, attached)); err != nil {
		return errors.Join(err, attached.Detach(), attached.Close())
	}
	n.egress = attached
	return noteTrackedFlows(programs)
}

func egressFilter(index int) *netlink.BpfFilter {
	return &netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{
			LinkIndex: index, Parent: netlink.HANDLE_MIN_EGRESS, Handle: filterHandle, Priority: filterPriority, Protocol: unix.ETH_P_ALL,
		},
		Fd: -1, Name: filterName, DirectAction: true,
	}
}

func runEgressFilter(programs programs, index int) error {
	if err := ensureClsact(index); err != nil {
		return err
	}
	filter := egressFilter(index)
	filter.Fd = programs.egress.FD()
	err := netlink.FilterAdd(filter)
	if err == nil {
		return noteTrackedFlows(programs)
	}
	if errors.Is(err, unix.EEXIST) {
		err = netlink.FilterReplace(filter)
	}
	if err != nil {
		return fmt.Errorf("add a tc filter at priority %d of egress: %w; move any filter of another kind from there, and reload", filterPriority, err)
	}
	return nil
}

func ensureClsact(index int) error {
	attributes := netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0)}
	err := netlink.QdiscAdd(&netlink.Clsact{QdiscAttrs: attributes})
	if err == nil {
		return nil
	} else if !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add a clsact qdisc: %w; use a kernel with sch_ingress and cls_bpf", err)
	}
	// An ingress qdisc would take the filter too, and run it on what arrives.
	qdiscs, err := netlink.QdiscList(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}})
	if err == nil && slices.ContainsFunc(qdiscs, func(q netlink.Qdisc) bool { return q.Type() == "ingress" }) {
		return errors.New("its ingress qdisc leaves no room for an egress filter: use clsact in its place, and reload")
	}
	return err
}

// unhookEgress leaves a clsact qdisc, which others may have come to use.
func (n *nic) unhookEgress() error {
	if n.egress != nil {
		return n.egress.Detach()
	}
	device := n.device()
	if device == nil {
		return nil
	}
	filters, err := netlink.FilterList(device, netlink.HANDLE_MIN_EGRESS)
	if slices.ContainsFunc(filters, func(f netlink.Filter) bool { return f.Type() == "bpf" && f.Attrs().Handle == filterHandle }) {
		return netlink.FilterDel(egressFilter(device.Attrs().Index))
	}
	return err
}

func (n *nic) closeEgress() error {
	attached := n.egress
	if n.egress = nil; attached == nil {
		return nil
	}
	return attached.Close()
}
