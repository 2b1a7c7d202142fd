package loader

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	flowStageShift       = xdpBalancerShapeFLOW_SERVER_BITS
	flowTimeShift        = flowStageShift + xdpBalancerShapeFLOW_STAGE_BITS
	flowFingerprintShift = flowTimeShift + xdpBalancerShapeFLOW_TIME_BITS
	flowTick             = time.Duration(1) << xdpBalancerShapeFLOW_TICK_BITS

	udpIdle = time.Duration(xdpBalancerShapeUDP_IDLE_TICKS) * flowTick
	// tcpIdle ends only the counting of a connection, whose end a server's reset hides from us.
	tcpIdle = 5 * time.Minute
)

// flowCell is union flow in bpf/balancer_flows.h.
type flowCell uint64

func flowCells(table []byte) []flowCell {
	return unsafe.Slice((*flowCell)(unsafe.Pointer(&table[0])), len(table)/8)
}

func (f flowCell) place() uint16 { return uint16(f % serverPlaces) }

func (f flowCell) stage() xdpFlowStage {
	return xdpFlowStage(f >> flowStageShift % (1 << xdpBalancerShapeFLOW_STAGE_BITS))
}

// idle takes a flow that was seen after the clock was read for fresh.
func (f flowCell) idle(now time.Duration) time.Duration {
	ticks := (flowCell(now/flowTick) + 1 - f>>flowTimeShift) % (1 << xdpBalancerShapeFLOW_TIME_BITS)
	return time.Duration(max(ticks, 1)-1) * flowTick
}

func flowClock() (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_MONOTONIC_COARSE, &now)
	return time.Duration(now.Nano()), err
}

// hashClient is hash_client in bpf/balancer_flows.h.
func hashClient(client netip.AddrPort, seed uint64) uint64 {
	address := client.Addr().As16()
	seed = scramble(seed ^ binary.LittleEndian.Uint64(address[:]))
	seed = scramble(seed ^ binary.LittleEndian.Uint64(address[8:]))
	return scramble(seed ^ uint64(networkPort(client.Port())))
}

// countFlows returns the live flows by their servers' places.
func (g *generation) countFlows() ([]int, error) {
	var patience [serverPlaces]time.Duration
	for _, b := range g.manifest.Balancers {
		for _, server := range b.Servers {
			if patience[server.Place] = udpIdle; b.Front.Protocol == unix.IPPROTO_TCP {
				patience[server.Place] = tcpIdle
			}
		}
	}
	now, err := flowClock()
	if err != nil {
		return nil, err
	}
	memory, err := mapMemory(g.maps[xdpMapFlows])
	if err != nil {
		return nil, err
	}
	counts := make([]int, serverPlaces)
	for _, f := range flowCells(memory) {
		if f != 0 && f.stage() != xdpFlowStageFLOW_CLOSED && f.idle(now) <= patience[f.place()] {
			counts[f.place()]++
		}
	}
	return counts, unix.Munmap(memory)
}

// Choose says where the balancers would send a flow's next packet, unless it is
// a SYN, if the firewall passed it. It changes nothing.
func (d *Datapath) Choose(protocol uint8, source, destination netip.AddrPort) (Choice, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.usable(); err != nil {
		return Choice{}, err
	}
	number := d.current.manifest.balancerAt(frontOf(destination, protocol))
	if number < 0 {
		return Choice{}, nil
	}
	b := d.current.manifest.Balancers[number]
	place, err := d.current.rememberedPlace(number, source)
	choice := Choice{Balancer: b.Name, Known: place != 0}
	if err == nil && !choice.Known {
		place, err = d.current.maglevPlace(number, source)
	}
	if err != nil {
		return Choice{}, fmt.Errorf("read the tables of balancer %q: %w", b.Name, err)
	}
	if i := slices.IndexFunc(b.Servers, func(s placedServer) bool { return s.Place == place }); i >= 0 {
		choice.Server = b.Servers[i].Address
	}
	return choice, nil
}

// rememberedPlace returns 0 unless the table has the flow, and it still holds.
func (g *generation) rememberedPlace(number int, client netip.AddrPort) (uint16, error) {
	b := g.manifest.Balancers[number]
	hash := hashClient(client, b.Seed)
	var bucket xdpFlowBucket
	if err := g.maps[xdpMapFlows].Lookup(uint32(hash%uint64(xdpBalancerShapeFLOW_BUCKETS)), &bucket); err != nil {
		return 0, err
	}
	cell := slices.IndexFunc(bucket.Cells[:], func(cell uint64) bool { return (cell^hash)>>flowFingerprintShift == 0 })
	if cell < 0 {
		return 0, nil
	}
	f := flowCell(bucket.Cells[cell])
	var server xdpServer
	if err := g.maps[xdpMapServers].Lookup(uint32(f.place()), &server); err != nil || server.Interface == 0 || int(server.Balancer) != number {
		return 0, err
	}
	now, err := flowClock()
	if err != nil || b.Front.Protocol == unix.IPPROTO_UDP && f.idle(now) > udpIdle {
		return 0, err
	}
	return f.place(), nil
}

func (g *generation) maglevPlace(number int, client netip.AddrPort) (uint16, error) {
	var row xdpMaglevRow
	slot := int(hashClient(client, 0) >> 32 * uint64(maglevSlots) >> 32)
	err := g.maps[xdpMapMaglev].Lookup(uint32(number*int(xdpBalancerShapeMAGLEV_ROWS)+slot/len(row.Servers)), &row)
	return row.Servers[slot%len(row.Servers)], err
}
