package loader

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// programs are what a generation runs on an interface.
type programs struct {
	*ebpf.Program // for XDP
	egress        *ebpf.Program
	answer        *ebpf.Program // see noteTrackedFlows
	framings      framings
}

// byPin has each program's place, by the name of its pin.
func (p *programs) byPin() map[string]**ebpf.Program {
	return map[string]**ebpf.Program{"program": &p.Program, "egress": &p.egress, "answer": &p.answer}
}

// nic is our XDP link on one interface. The link outlives the interface.
type nic struct {
	name     string
	link     link.Link
	tcx      link.Link // accepts SYN cookies; may be nil
	egress   link.Link // notes the flows that the host opens; nil without tcx
	unnoted  error     // why the egress program does not run
	pins     *pinDir   // nil until it is pinned
	wanted   Mode
	mode     Mode
	fallback string
}

func hookNIC(programs programs, name string, index int, wanted Mode) (*nic, error) {
	device, err := netlink.LinkByIndex(index)
	if err != nil {
		return nil, err
	}
	framing, err := framingOf(device)
	if err != nil {
		return nil, err
	}
	if err := programs.framings.set(index, framing); err != nil {
		return nil, err
	}
	n, err := hookXDP(programs.Program, name, index, wanted)
	if err != nil {
		return nil, err
	}
	n.unnoted = n.runEgress(programs, index)
	return n, nil
}

// hookXDP attaches with a BPF link, which can neither displace nor be displaced.
func hookXDP(program *ebpf.Program, name string, index int, wanted Mode) (_ *nic, err error) {
	n := &nic{name: name, wanted: wanted, mode: Native}
	if wanted != Generic {
		n.link, err = link.AttachXDP(link.XDPOptions{Program: program, Interface: index, Flags: link.XDPDriverMode})
		if err == nil {
			return n, nil
		}
		if isOccupied(err) {
			return nil, explainOccupied(err)
		}
		refusal := whyNotNative(program, index, err)
		if wanted == Native {
			return nil, fmt.Errorf("native XDP was refused: %w; the mode auto falls back to generic", refusal)
		}
		n.fallback = refusal.Error()
	}
	n.mode = Generic
	n.link, err = link.AttachXDP(link.XDPOptions{Program: program, Interface: index, Flags: link.XDPGenericMode})
	if isOccupied(err) {
		return nil, explainOccupied(err)
	} else if err != nil {
		return nil, err
	}
	return n, nil
}

func isOccupied(err error) bool { return errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EEXIST) }

func explainOccupied(err error) error {
	return fmt.Errorf("another XDP program is on it or on its bond: find it with `bpftool net`, and remove it first "+
		"(if it is Cutwater's, with `cutwater detach`): %w", err)
}

// whyNotNative repeats a refused attachment over netlink, because only there
// does the kernel give its reason in words.
func whyNotNative(program *ebpf.Program, index int, refusal error) error {
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE)
	if err != nil {
		return refusal
	}
	defer socket.Close()
	if socket.SetExtAck(true) != nil {
		return refusal
	}
	const noProgram = -1
	replace := func(expected, next int) error {
		settings := nl.NewRtAttr(unix.IFLA_XDP|unix.NLA_F_NESTED, nil)
		settings.AddRtAttr(unix.IFLA_XDP_FLAGS, nl.Uint32Attr(unix.XDP_FLAGS_DRV_MODE|unix.XDP_FLAGS_REPLACE))
		settings.AddRtAttr(unix.IFLA_XDP_EXPECTED_FD, nl.Uint32Attr(uint32(expected)))
		settings.AddRtAttr(unix.IFLA_XDP_FD, nl.Uint32Attr(uint32(next)))
		device := nl.NewIfInfomsg(unix.AF_UNSPEC)
		device.Index = int32(index)
		request := nl.NewNetlinkRequest(unix.RTM_SETLINK, unix.NLM_F_ACK)
		request.Sockets = map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: {Socket: socket}}
		request.AddData(device)
		request.AddData(settings)
		_, err := request.Execute(unix.NETLINK_ROUTE, 0)
		return err
	}
	if err := replace(noProgram, program.FD()); err != nil {
		return err
	}
	// The refusal was a passing one, and this attachment must not stay.
	return errors.Join(refusal, replace(program.FD(), noProgram))
}

// index returns the interface's index, or 0 once it is gone.
func (n *nic) index() int {
	info, err := n.link.Info()
	if err != nil || info.XDP() == nil {
		return 0
	}
	return int(info.XDP().Ifindex)
}

func (n *nic) satisfies(mode Mode) bool {
	return mode == n.mode || mode == Auto && (n.mode == Native || n.fallback != "")
}

func (n *nic) describe() Attachment {
	return Attachment{Name: n.name, Mode: n.mode, Fallback: n.fallback, Gone: n.index() == 0}
}

// device returns nil if the interface is gone, or not in the calling thread's
// network namespace, where its index would be another's.
func (n *nic) device() netlink.Link {
	info, err := n.link.Info()
	if err != nil || info.XDP() == nil || info.XDP().Ifindex == 0 {
		return nil
	}
	device, err := netlink.LinkByIndex(int(info.XDP().Ifindex))
	if err != nil || device.Attrs().Xdp == nil || device.Attrs().Xdp.ProgId != uint32(info.Program) {
		return nil
	}
	return device
}

// run swaps each program between two packets. It also supplies what the version
// that attached the interface did not know of.
func (n *nic) run(programs programs) error {
	if device := n.device(); device != nil {
		framing, _ := framingOf(device) // a type that hookNIC would refuse stays as it was
		if err := programs.framings.set(device.Attrs().Index, framing); err != nil {
			return fmt.Errorf("on %q: %w", n.name, err)
		}
		n.unnoted = n.runEgress(programs, device.Attrs().Index)
	}
	if err := n.link.Update(programs.Program); err != nil && !errors.Is(err, unix.ENOLINK) {
		return fmt.Errorf("on %q: %w", n.name, err)
	}
	return nil
}

// unhook takes effect at once, whoever else holds the links.
func (n *nic) unhook() error {
	n.quiesce()
	return errors.Join(n.unhookEgress(), n.link.Detach(), n.unhookTCX(), n.close())
}

// close leaves what is pinned running.
func (n *nic) close() error { return errors.Join(n.link.Close(), n.closeTCX(), n.closeEgress()) }
