package loader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// SetServers changes the states of some of a balancer's servers, without loading
// a program. The next Apply replaces them with its policy's.
func (d *Datapath) SetServers(balancer string, states map[netip.Addr]ServerState) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.usable(); err != nil {
		return err
	}
	if err := d.current.setServers(balancer, states); err != nil {
		return fmt.Errorf("change the servers of balancer %q: %w", balancer, err)
	}
	return nil
}

func (g *generation) setServers(name string, states map[netip.Addr]ServerState) error {
	number := slices.IndexFunc(g.manifest.Balancers, func(b placedBalancer) bool { return b.Name == name })
	if number < 0 {
		return errors.New("no such balancer")
	}
	b := g.manifest.Balancers[number]
	servers, err := g.readServers(b)
	if err != nil {
		return err
	}
	for address, state := range states {
		i := b.indexOf(address)
		if i < 0 {
			return fmt.Errorf("it has no server %v", address)
		}
		servers[i].ServerState = state
		if err := servers[i].check(b.IPIP); err != nil {
			return fmt.Errorf("server %v: %w", address, err)
		}
	}
	return g.writeServers(number, servers)
}

func (g *generation) fillBalancers(balancers []Balancer, previous manifest) (err error) {
	old, zeroes := previous.takenPlaces(), make([]xdpTraffic, ebpf.MustPossibleCPU())
	for place := range g.manifest.takenPlaces() {
		if !old[place] {
			err = errors.Join(err, g.maps[xdpMapServerTraffic].Put(uint32(place), zeroes))
		}
	}
	for number, b := range balancers {
		err = errors.Join(err, g.writeServers(number, b.Servers))
	}
	return err
}

// writeServers works under a running program, so a server is ready before Maglev
// names it, and stays so until Maglev no longer does.
func (g *generation) writeServers(number int, servers []Server) error {
	b := g.manifest.Balancers[number]
	write := func(leaving bool) (err error) {
		for i, server := range servers {
			if leaving == (server.Admits == NoFlows) {
				err = errors.Join(err, g.maps[xdpMapServers].Put(uint32(b.Servers[i].Place), server.forKernel(number, b.IPIP)))
			}
		}
		return err
	}
	if err := write(false); err != nil {
		return err
	}
	if err := g.writeMaglev(number, maglev(servers)); err != nil {
		return err
	}
	return write(true)
}

// writeMaglev stores whole slots, so a packet meets either the old server or the new.
func (g *generation) writeMaglev(number int, table []int) error {
	memory, err := mapMemory(g.maps[xdpMapMaglev])
	if err != nil {
		return err
	}
	size := len(memory) / len(g.manifest.Balancers)
	slots := unsafe.Slice((*uint16)(unsafe.Pointer(&memory[number*size])), maglevSlots)
	if table == nil {
		clear(slots)
	}
	for slot, index := range table {
		slots[slot] = g.manifest.Balancers[number].Servers[index].Place
	}
	return unix.Munmap(memory)
}

func (s Server) forKernel(balancer int, ipip bool) xdpServer {
	if s.Admits == NoFlows {
		return xdpServer{}
	}
	server := xdpServer{
		Address: kernelAddress(s.Address), Interface: uint32(s.Hop.Interface), Vlan: s.Hop.VLAN,
		Mtu: uint16(min(s.Hop.MTU, largestMTU)), Balancer: uint16(balancer), Admits: uint8(s.Admits),
	}
	copy(server.Ethernet[:], s.Hop.To[:])
	copy(server.Ethernet[len(s.Hop.To):], s.Hop.From[:])
	if ipip {
		server.Source, server.Wrapper = kernelAddress(s.Hop.Source), ipv6HeaderSize
		if s.Address.Unmap().Is4() {
			server.Wrapper = ipv4HeaderSize
		}
	}
	return server
}

func (s xdpServer) state() ServerState {
	hop := Hop{Interface: int(s.Interface), VLAN: s.Vlan, MTU: int(s.Mtu), To: [6]byte(s.Ethernet[:6]), From: [6]byte(s.Ethernet[6:])}
	if s.Wrapper != 0 {
		var source [16]byte
		for i, word := range s.Source.Words {
			binary.NativeEndian.PutUint32(source[4*i:], word)
		}
		hop.Source = netip.AddrFrom16(source).Unmap()
	}
	return ServerState{Admission(s.Admits), hop}
}

func (g *generation) readServers(b placedBalancer) (servers []Server, err error) {
	for _, placed := range b.Servers {
		var server xdpServer
		if err := g.maps[xdpMapServers].Lookup(uint32(placed.Place), &server); err != nil {
			return nil, err
		}
		servers = append(servers, Server{placed.Address, placed.Weight, server.state()})
	}
	return servers, nil
}

// Balancers reads the running program's balancers, an adopted one's too. A server
// that admits NoFlows has no Hop. Counting flows reads the whole table, 4 MiB.
func (d *Datapath) Balancers() ([]BalancerStats, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.usable(); err != nil || len(d.current.manifest.Balancers) == 0 {
		return nil, err
	}
	balancers, err := d.current.measureBalancers()
	if err != nil {
		return nil, fmt.Errorf("read the balancers: %w", err)
	}
	return balancers, nil
}

func (g *generation) measureBalancers() (balancers []BalancerStats, err error) {
	flows, err := g.countFlows()
	if err != nil {
		return nil, err
	}
	for _, b := range g.manifest.Balancers {
		servers, err := g.readServers(b)
		if err != nil {
			return nil, err
		}
		stats := BalancerStats{Name: b.Name}
		for i, placed := range b.Servers {
			var perCPU []xdpTraffic
			if err := g.maps[xdpMapServerTraffic].Lookup(uint32(placed.Place), &perCPU); err != nil {
				return nil, err
			}
			var total xdpTraffic
			for _, counted := range perCPU {
				total = addTraffic(total, counted)
			}
			stats.Servers = append(stats.Servers, ServerStats{servers[i], total.Packets, total.Bytes, flows[placed.Place]})
		}
		balancers = append(balancers, stats)
	}
	return balancers, nil
}
