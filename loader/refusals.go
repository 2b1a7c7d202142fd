package loader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/cilium/ebpf"
)

const refusalSlots = int(xdpRefusalShapeREFUSAL_SLOTS)

// Refusal says that a limit dropped a packet from a source or, if Observed, would have.
type Refusal struct {
	Source        netip.Prefix // an IPv4 address or an IPv6 /64
	Limit, Reason string
	Observed      bool
}

// Refusals returns the sources that limits refused within that time, and since the last Apply.
// Each limit remembers up to 256; sources that meet in one place take turns.
func (d *Datapath) Refusals(within time.Duration) ([]Refusal, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.usable(); err != nil {
		return nil, err
	}
	refusals, err := d.current.refusals(within)
	if err != nil {
		return nil, fmt.Errorf("read the sources that limits refused: %w", err)
	}
	return refusals, nil
}

func (g *generation) refusals(within time.Duration) (refusals []Refusal, err error) {
	table := g.maps[xdpMapRefusals]
	indexes, slots := make([]uint32, table.MaxEntries()), make([]xdpRefusal, table.MaxEntries())
	if _, err := table.BatchLookup(new(ebpf.MapBatchCursor), indexes, slots, nil); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return nil, err
	}
	clock, err := readBootClock()
	if err != nil {
		return nil, err
	}
	for i, slot := range slots {
		if reason, used := dropNames[xdpReason(slot.Reason)]; used && slot.At != 0 && slot.At+uint64(within) > clock.sinceBoot {
			refusals = append(refusals, Refusal{sourcePrefix(slot.Source), g.manifest.Limits[i/refusalSlots].Name, reason, slot.Observed != 0})
		}
	}
	return refusals, nil
}

// sourcePrefix undoes sourceKey.
func sourcePrefix(key uint64) netip.Prefix {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], key)
	if key>>32 == 0xffff {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(raw[4:8])), 32)
	}
	return netip.PrefixFrom(netip.AddrFrom16(raw), 64)
}
