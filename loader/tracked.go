package loader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// mostTrackedFlows bounds the time and memory of noteTrackedFlows. The notes hold no more.
const mostTrackedFlows = 1 << 17

// noteTrackedFlows replays the openings that the programs have missed, as far as the kernel's connection
// tracking saw them. No socket here vouches for a container's connections, and
// a UDP server that spoke next would pass for the opener.
func noteTrackedFlows(programs programs) error {
	text, _ := os.ReadFile("/proc/sys/net/netfilter/nf_conntrack_count") // absent without the module
	if count, _ := strconv.Atoi(strings.TrimSpace(string(text))); count == 0 || count > mostTrackedFlows {
		return nil
	}
	// What cannot be read costs only the connections that are open now.
	addresses, _ := netlink.AddrList(nil, netlink.FAMILY_ALL)
	own := map[string]bool{}
	for _, address := range addresses {
		own[address.IP.String()] = true
	}
	for _, family := range []netlink.InetFamily{unix.AF_INET, unix.AF_INET6} {
		flows, _ := netlink.ConntrackTableList(netlink.ConntrackTable, family)
		for _, flow := range flows {
			if err := replayOpening(programs, flow, own[flow.Forward.SrcIP.String()], own[flow.Forward.DstIP.String()]); err != nil {
				return fmt.Errorf("note the connections that are open: %w", err)
			}
		}
	}
	return nil
}

// skbStart is the start of struct __sk_buff.
type skbStart struct {
	_                [9]uint32
	IngressInterface uint32
}

// replayOpening need not know on which side of the host the opener is: a note holds for packets of one direction.
func replayOpening(programs programs, flow *netlink.ConntrackFlow, fromHost, toHost bool) (err error) {
	const syn, ack = 0x02, 0x10
	var origin skbStart
	if !fromHost { // or the note would be in a book in which the flow's real packets do not renew it
		origin.IngressInterface = 1
	}
	replay := func(program *ebpf.Program, arriving netlink.IPTuple, flags byte) {
		_, failure := program.Run(&ebpf.RunOptions{Data: frameAnsweredBy(arriving, flags), Context: origin})
		err = errors.Join(err, failure)
	}
	if flow.Forward.Protocol == unix.IPPROTO_UDP {
		if !toHost {
			replay(programs.egress, flow.Reverse, 0)
		}
		replay(programs.answer, flow.Forward, 0)
	}
	if tcp, ok := flow.ProtoInfo.(*netlink.ProtoInfoTCP); ok && !toHost && tcp.State != nl.TCP_CONNTRACK_TIME_WAIT && tcp.State != nl.TCP_CONNTRACK_CLOSE {
		replay(programs.egress, flow.Reverse, syn)
		replay(programs.egress, flow.Reverse, ack)
	}
	return err
}

// frameAnsweredBy fills in only what the egress program reads. The frame is never sent.
func frameAnsweredBy(reply netlink.IPTuple, tcpFlags byte) []byte {
	var packet []byte
	if peer, ours := reply.SrcIP, reply.DstIP; len(peer) == net.IPv4len {
		packet = slices.Concat([]byte{0: 0x45, 9: reply.Protocol, 11: 0}, ours, peer)
	} else {
		packet = slices.Concat([]byte{0: 0x60, 6: reply.Protocol, 7: 0}, ours, peer)
	}
	transport := []byte{13: tcpFlags, 19: 0}
	binary.BigEndian.PutUint16(transport, reply.DstPort)
	binary.BigEndian.PutUint16(transport[2:], reply.SrcPort)
	return slices.Concat(blankEthernetHeader(packet), packet, transport)
}
