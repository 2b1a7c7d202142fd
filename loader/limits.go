package loader

import (
	"errors"
	"fmt"
	"hash/fnv"
	"net/netip"
	"slices"
	"time"

	"github.com/cilium/ebpf"

	"github.com/cutwater/cutwater/internal/capacity"
)

const maxMarks = 65536

// Limit bounds each source, an IPv4 address or an IPv6 /64, by itself.
type Limit struct {
	Name                    string
	Protocols               []uint8     // empty fits any
	Ports                   []PortRange // empty fits any; otherwise only TCP and UDP fit
	Packets, NewConnections Rate
	Observe                 bool // only counts what the limit would drop
}

// Rate admits Count in each Period, and Burst at once. A zero Count is no
// limit, and a zero Burst is Count.
type Rate struct {
	Count  int
	Period time.Duration
	Burst  int
}

func checkLimits(limits []Limit) error {
	if len(limits) > capacity.Limits {
		return fmt.Errorf("%d limits are too many: merge them into %d", len(limits), capacity.Limits)
	}
	for _, limit := range limits {
		if len(limit.Ports) > capacity.LimitPorts {
			return fmt.Errorf("limit %q has %d port ranges: merge them into %d", limit.Name, len(limit.Ports), capacity.LimitPorts)
		}
		if slices.ContainsFunc(limit.Ports, PortRange.backwards) {
			return fmt.Errorf("limit %q has a port range that ends before it starts", limit.Name)
		}
		if err := errors.Join(limit.Packets.check(), limit.NewConnections.check()); err != nil {
			return fmt.Errorf("limit %q: %w", limit.Name, err)
		}
	}
	return nil
}

// markCapacity is the least possible without limits, because marks take their memory at once.
func (p Policy) markCapacity() uint32 {
	if len(p.Limits) == 0 {
		return 1
	}
	return maxMarks
}

// limitID depends on the name alone, so that marks outlast a policy.
func limitID(name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64()
}

// sourceKey is source_of in bpf/limits.h.
func sourceKey(source netip.Addr) uint64 {
	value := addressValue(source)
	if source.Unmap().Is4() {
		return value.Low
	}
	return value.High
}

// Mark says that a source has too many open connections: until the time, the
// limit drops its new ones. A time in the past lifts the mark. Past 65,536
// marks, the one that has gone unused for longest makes room.
func (d *Datapath) Mark(source netip.Addr, limit string, until time.Time) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.usable(); err != nil {
		return err
	}
	if err := d.current.mark(source, limit, until); err != nil {
		return fmt.Errorf("mark %v as over the limit %q: %w", source, limit, err)
	}
	return nil
}

func (g *generation) mark(source netip.Addr, name string, until time.Time) error {
	limit, known := g.manifest.limit(name)
	if !known || !source.IsValid() {
		return errors.New("no such limit or address")
	}
	clock, err := readBootClock()
	if err != nil {
		return err
	}
	key := xdpMarkKey{Limit: limit.Id, Source: sourceKey(source)}
	if expiry := clock.at(until); expiry != 0 {
		var last uint64
		if err := g.maps[xdpMapLastMark].Lookup(uint32(0), &last); err != nil {
			return err
		}
		return errors.Join(g.maps[xdpMapLastMark].Put(uint32(0), max(last, expiry)), g.maps[xdpMapMarks].Put(key, expiry))
	}
	if err := g.maps[xdpMapMarks].Delete(key); !errors.Is(err, ebpf.ErrKeyNotExist) {
		return err
	}
	return nil
}

// countMarks includes the expired ones that still hold a place.
func (g *generation) countMarks() (int, error) {
	marks := g.maps[xdpMapMarks]
	keys, expiries := make([]xdpMarkKey, marks.MaxEntries()), make([]uint64, marks.MaxEntries())
	count, err := marks.BatchLookup(new(ebpf.MapBatchCursor), keys, expiries, nil)
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		err = nil
	}
	return count, err
}

// Limited returns the reason for which the limit would now drop a new connection
// from the source, or "" if it would not, or that cannot be read. It changes nothing.
func (d *Datapath) Limited(source netip.Addr, limit string) (reason string) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	clock, err := readBootClock()
	if err != nil || d.usable() != nil {
		return ""
	}
	return dropNames[d.current.excess(limit, sourceKey(source), clock.sinceBoot)]
}

// excess is its namesake in bpf/limits.h, for a packet that opens a connection.
func (g *generation) excess(name string, source, now uint64) xdpReason {
	limit, known := g.manifest.limit(name)
	var until uint64
	switch {
	case !known:
		return xdpReasonCARRY_ON
	case g.maps[xdpMapMarks].Lookup(xdpMarkKey{Limit: limit.Id, Source: source}, &until) == nil && until > now:
		return xdpReasonDROP_CONNECTIONS
	case g.isOver(limit.NewConnections, source, now):
		return xdpReasonDROP_CONNECTION_RATE
	case g.isOver(limit.Packets, source, now):
		return xdpReasonDROP_PACKET_RATE
	}
	return xdpReasonCARRY_ON
}
