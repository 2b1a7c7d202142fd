package loader

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// trackingFunction is the one function of the program that needs the kernel's
// connection tracking, and its BTF. See bpf/conntrack.h.
const trackingFunction = "tracked_opener"

// Tracking says whether connection tracking helps to recognise replies. Without
// it, only replies to the host's own TCP and connected UDP sockets are recognised.
type Tracking struct {
	// Unavailable says why the program of the last Apply cannot ask the kernel, and what to do.
	Unavailable error
	// Active means that the kernel tracks flows, which it does only once an
	// nftables or iptables rule needs it to.
	Active bool
}

// Tracking looks at the calling thread's network namespace as it is now.
func (d *Datapath) Tracking() Tracking {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.usable(); err != nil {
		return Tracking{Unavailable: err}
	}
	return Tracking{Unavailable: d.current.untracked, Active: tracksFlows()}
}

// tracksFlows gives an idle host a flow to track, since the kernel only tells how many it has.
func tracksFlows() bool {
	if hasTrackedFlows() {
		return true
	}
	if self, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}); err == nil {
		defer self.Close()
		_, _ = self.WriteTo(nil, self.LocalAddr()) // a failure leaves the count at zero
	}
	return hasTrackedFlows()
}

func hasTrackedFlows() bool {
	count, err := os.ReadFile("/proc/sys/net/netfilter/nf_conntrack_count")
	return err == nil && strings.TrimSpace(string(count)) != "0"
}

// loadCollection loads the program whole or, if the kernel refuses that, without
// trackingFunction. untracked then says why.
func loadCollection(spec *ebpf.CollectionSpec, options ebpf.CollectionOptions) (collection *ebpf.Collection, untracked, err error) {
	collection, refusal := ebpf.NewCollectionWithOptions(spec, options)
	if refusal == nil || errors.Is(refusal, unix.ENOMEM) {
		return collection, nil, refusal
	}
	program := spec.Programs[xdpProgCutwater]
	program.Instructions = withoutFunction(program.Instructions, trackingFunction)
	collection, err = ebpf.NewCollectionWithOptions(spec, options)
	// A module that we may not inspect looks like one that is missing.
	return collection, fmt.Errorf("use a kernel with BTF and nf_conntrack; if that is a module, "+
		"run `modprobe nf_conntrack`, grant CAP_SYS_ADMIN and restart (%w)", refusal), err
}

// requestTrackingModule asks for tracking's statistics, which makes the kernel load
// the module. That tracks nothing yet, but a program can only call a module that was
// there before it, and Docker may start after us. A failure shows in the load.
func requestTrackingModule() {
	const getStatistics = 5 // IPCTNL_MSG_CT_GET_STATS
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|getStatistics, unix.NLM_F_ACK)
	request.AddData(&nl.Nfgenmsg{})
	_, _ = request.Execute(unix.NETLINK_NETFILTER, 0)
}

// withoutFunction removes a function that calls no other, and makes each call of it give 0.
func withoutFunction(program asm.Instructions, name string) asm.Instructions {
	var kept asm.Instructions
	inside := false
	for _, instruction := range program {
		if symbol := instruction.Symbol(); symbol != "" {
			inside = symbol == name
		}
		if instruction.IsFunctionCall() && instruction.Reference() == name {
			instruction = asm.Mov.Imm(asm.R0, 0)
		}
		if !inside {
			kept = append(kept, instruction)
		}
	}
	return kept
}
