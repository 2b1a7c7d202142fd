package loader

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
)

// The names of the reasons in bpf/reasons.h.
var (
	passNames = map[xdpReason]string{
		xdpReasonPASS_DEFAULT:   "default",
		xdpReasonPASS_NOT_IP:    "not_ip",
		xdpReasonPASS_ESSENTIAL: "essential",
		xdpReasonPASS_TRUSTED:   "trusted",
		xdpReasonPASS_REPLY:     "reply",
		xdpReasonPASS_ALLOW:     "allow",
		xdpReasonPASS_ICMP:      "icmp",
	}
	forwardNames = map[xdpReason]string{xdpReasonFORWARD_BALANCER: "balancer"}
	answerNames  = map[xdpReason]string{xdpReasonANSWER_COOKIE: "cookie", xdpReasonANSWER_TOO_BIG: "too_big"}
	dropNames    = map[xdpReason]string{
		xdpReasonDROP_MALFORMED:       "malformed",
		xdpReasonDROP_TRUNCATED:       "truncated",
		xdpReasonDROP_HEADER_CHAIN:    "header_chain",
		xdpReasonDROP_BAN:             "ban",
		xdpReasonDROP_LIST:            "list",
		xdpReasonDROP_RULE:            "rule",
		xdpReasonDROP_PACKET_RATE:     "packet_rate",
		xdpReasonDROP_CONNECTION_RATE: "connection_rate",
		xdpReasonDROP_CONNECTIONS:     "connections",
		xdpReasonDROP_NO_SERVER:       "no_server",
		xdpReasonDROP_FRAGMENT:        "fragment",
		xdpReasonDROP_TOO_BIG:         "too_big",
		xdpReasonDROP_HOP_LIMIT:       "hop_limit",
	}
)

// DropReasons returns the keys of Stats.Drops, sorted.
func DropReasons() []string { return slices.Sorted(maps.Values(dropNames)) }

// Stats counts packets since the maps were first pinned. Each packet is in one
// verdict, one reason and one interface.
type Stats struct {
	Passed, Dropped uint64
	Answered        uint64            // SYNs with a cookie, and packets too big to forward with ICMP
	Forwarded       uint64            // by balancers
	Drops           map[string]uint64 // by reason, zeroes included
	Observed        map[string]uint64 // drops that observing spared, by reason, zeroes included
	Hits            []Hit             // the policy's lists, rules and limits, in order
	Interfaces      []InterfaceStats  // by name; each since it was last attached
	Maps            []MapStats

	passes map[string]uint64 // by reason, like Drops
}

// Received is the sum of the verdicts.
func (s Stats) Received() uint64 { return s.Passed + s.Dropped + s.Answered + s.Forwarded }

// InterfaceStats counts the frames that reached the program on one interface.
type InterfaceStats struct {
	Name           string
	Packets, Bytes uint64
}

// MapStats is the use of one BPF map. Bytes is the kernel's own figure, which
// before Linux 6.4 is an estimate for a full map.
type MapStats struct {
	Name, Type        string
	Entries, Capacity int
	Bytes             uint64
}

// Stats reads the counters. Its cost does not grow with the bans or the lists.
func (d *Datapath) Stats() (stats Stats, err error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.usable(); err != nil {
		return Stats{}, err
	}
	var failures [8]error
	stats.passes, stats.Passed, failures[0] = d.current.countReasons(xdpMapReasons, passNames)
	stats.Drops, stats.Dropped, failures[1] = d.current.countReasons(xdpMapReasons, dropNames)
	stats.Interfaces, failures[2] = d.countInterfaces()
	stats.Maps, failures[3] = d.current.measureMaps()
	stats.Observed, _, failures[4] = d.current.countReasons(xdpMapObserved, dropNames)
	stats.Hits, failures[5] = d.current.countHits()
	_, stats.Answered, failures[6] = d.current.countReasons(xdpMapReasons, answerNames)
	_, stats.Forwarded, failures[7] = d.current.countReasons(xdpMapReasons, forwardNames)
	if err := errors.Join(failures[:]...); err != nil {
		return Stats{}, fmt.Errorf("read the XDP counters: %w", err)
	}
	return stats, nil
}

func (g *generation) countReasons(counters string, names map[xdpReason]string) (counts map[string]uint64, total uint64, err error) {
	counts = map[string]uint64{}
	for reason, name := range names {
		if counts[name], err = sumOverCPUs(g.maps[counters], uint32(reason)); err != nil {
			return nil, 0, err
		}
		total += counts[name]
	}
	return counts, total, nil
}

func sumOverCPUs(counters *ebpf.Map, index uint32) (sum uint64, err error) {
	var perCPU []uint64
	err = counters.Lookup(index, &perCPU)
	for _, packets := range perCPU {
		sum += packets
	}
	return sum, err
}

func (d *Datapath) countInterfaces() (interfaces []InterfaceStats, err error) {
	traffic, err := d.current.traffic()
	if err != nil {
		return nil, err
	}
	totals := map[*nic]xdpTraffic{}
	for index, counted := range traffic {
		owner := d.ownerOf(index)
		totals[owner] = addTraffic(totals[owner], counted)
	}
	for _, name := range slices.Sorted(maps.Keys(d.nics)) {
		total := totals[d.nics[name]]
		interfaces = append(interfaces, InterfaceStats{name, total.Packets, total.Bytes})
	}
	return interfaces, nil
}

// traffic returns the counters by interface index.
func (g *generation) traffic() (map[uint32]xdpTraffic, error) {
	traffic := map[uint32]xdpTraffic{}
	var index uint32
	var perCPU []xdpTraffic
	for _, name := range []string{xdpMapLowInterfaces, xdpMapInterfaces} {
		entries := g.maps[name].Iterate()
		for entries.Next(&index, &perCPU) {
			for _, counted := range perCPU {
				if counted.Packets > 0 {
					traffic[index] = addTraffic(traffic[index], counted)
				}
			}
		}
		if err := entries.Err(); err != nil {
			return nil, err
		}
	}
	return traffic, nil
}

func addTraffic(a, b xdpTraffic) xdpTraffic {
	return xdpTraffic{Packets: a.Packets + b.Packets, Bytes: a.Bytes + b.Bytes}
}

// ownerOf returns the attachment for an interface or for its bond, or nil.
func (d *Datapath) ownerOf(index uint32) *nic {
	if owner := d.nicAt(int(index)); owner != nil {
		return owner
	}
	member, err := netlink.LinkByIndex(int(index))
	if err != nil {
		return nil
	}
	if _, bonded := member.Attrs().Slave.(*netlink.BondSlave); !bonded {
		return nil
	}
	return d.nicAt(member.Attrs().MasterIndex)
}

// forgetTraffic frees the counters of interfaces that are no longer filtered.
func (d *Datapath) forgetTraffic() error {
	if d.current == nil {
		return nil
	}
	traffic, err := d.current.traffic()
	low := d.current.maps[xdpMapLowInterfaces]
	for index := range traffic {
		switch {
		case d.ownerOf(index) != nil:
		case index < low.MaxEntries():
			err = errors.Join(err, low.Put(index, make([]xdpTraffic, ebpf.MustPossibleCPU())))
		default:
			err = errors.Join(err, d.current.maps[xdpMapInterfaces].Delete(index))
		}
	}
	return err
}

// mapTypeNames are the kernel's, as bpftool prints them.
var mapTypeNames = map[ebpf.MapType]string{
	ebpf.Array: "array", ebpf.PerCPUArray: "percpu_array", ebpf.Hash: "hash", ebpf.PerCPUHash: "percpu_hash",
	ebpf.LRUHash: "lru_hash", ebpf.LPMTrie: "lpm_trie", ebpf.RingBuf: "ringbuf",
}

func (g *generation) measureMaps() (measured []MapStats, err error) {
	for _, name := range allMaps {
		m := g.maps[name]
		info, err := m.Info()
		if err != nil {
			return nil, err
		}
		stats := MapStats{Name: name, Type: mapTypeNames[m.Type()], Entries: int(m.MaxEntries()), Capacity: int(m.MaxEntries())}
		stats.Bytes, _ = info.Memlock()
		switch name {
		case xdpMapBans, xdpMapBanRanges:
			stats.Entries, stats.Capacity = g.bans.size(m), g.bans.capacity()
		case xdpMapMarks:
			if stats.Entries, err = g.countMarks(); err != nil {
				return nil, err
			}
		case xdpMapBalancers, xdpMapServices, xdpMapDestinations, xdpMapOwnAddresses, xdpMapInterfaces, xdpMapRuleInterfaces, xdpMapFramings:
			if stats.Entries, err = countKeys(m); err != nil {
				return nil, err
			}
		}
		measured = append(measured, stats)
	}
	return measured, nil
}

// countKeys makes a system call for each key, so it suits only small maps.
func countKeys(m *ebpf.Map) (count int, err error) {
	key, err := m.NextKeyBytes(nil)
	for ; key != nil && err == nil; count++ {
		key, err = m.NextKeyBytes(key)
	}
	return count, err
}
