package loader

import (
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/localnet"
)

const serverPlaces = 1 << xdpBalancerShapeFLOW_SERVER_BITS

// placedBalancer is a balancer in the manifest. Its servers' states are in the kernel alone.
type placedBalancer struct {
	Name    string
	Front   front
	IPIP    bool
	Seed    uint64
	Servers []placedServer
}

type placedServer struct {
	Address netip.Addr
	Weight  int
	Place   uint16 // by which flows, Maglev and counters know it
}

func (b placedBalancer) indexOf(server netip.Addr) int {
	return slices.IndexFunc(b.Servers, func(s placedServer) bool { return s.Address.As16() == server.As16() })
}

func (m manifest) balancerAt(f front) (number int) {
	return slices.IndexFunc(m.Balancers, func(b placedBalancer) bool { return b.Front == f })
}

func (m manifest) takenPlaces() map[uint16]bool {
	taken := map[uint16]bool{0: true}
	for _, b := range m.Balancers {
		for _, server := range b.Servers {
			taken[server.Place] = true
		}
	}
	return taken
}

// placeBalancers keeps the places of the servers that stay. Places go round, so
// that the flows of a server that has left do not fall to the next to come.
func (m manifest) placeBalancers(balancers []Balancer) (placed []placedBalancer, last uint16) {
	taken, last := m.takenPlaces(), m.LastPlace
	for _, b := range balancers {
		previous := placedBalancer{Seed: rand.Uint64()}
		if number := m.balancerAt(b.front()); number >= 0 {
			previous = m.Balancers[number]
		}
		next := placedBalancer{Name: b.Name, Front: b.front(), IPIP: b.IPIP, Seed: previous.Seed}
		for _, server := range b.Servers {
			var place uint16
			if i := previous.indexOf(server.Address); i >= 0 {
				place = previous.Servers[i].Place
			}
			for place == 0 {
				if last = (last + 1) % serverPlaces; !taken[last] {
					place = last
				}
			}
			next.Servers = append(next.Servers, placedServer{server.Address, server.Weight, place})
		}
		placed = append(placed, next)
	}
	return placed, last
}

// shapeBalancerMaps leaves each map at one entry if there is no balancer.
func (m manifest) shapeBalancerMaps(spec *ebpf.CollectionSpec) error {
	if len(m.Balancers) == 0 {
		spec.Maps[xdpMapFlows].Flags &^= unix.BPF_F_MMAPABLE // which would take two pages
		spec.Maps[xdpMapMaglev].Flags &^= unix.BPF_F_MMAPABLE
		return nil
	}
	spec.Maps[xdpMapFlows].MaxEntries = uint32(xdpBalancerShapeFLOW_BUCKETS)
	spec.Maps[xdpMapMaglev].MaxEntries = uint32(len(m.Balancers)) * uint32(xdpBalancerShapeMAGLEV_ROWS)
	spec.Maps[xdpMapServers].MaxEntries = serverPlaces
	spec.Maps[xdpMapServerTraffic].MaxEntries = serverPlaces

	own, err := localnet.Prefixes()
	fronts := spec.Maps[xdpMapBalancers]
	for number, b := range m.Balancers {
		key := xdpFront{Address: kernelAddress(b.Front.Address.Addr()), Protocol: uint16(b.Front.Protocol)}
		value := xdpBalancer{Seed: b.Seed, Number: uint32(number)}
		// A later fragment for one of the host's addresses may be the host's.
		if !slices.ContainsFunc(own, func(p netip.Prefix) bool { return p.Contains(b.Front.Address.Addr()) }) {
			fronts.Contents = append(fronts.Contents, ebpf.MapKV{Key: key, Value: value})
		}
		key.Port = networkPort(b.Front.Address.Port())
		fronts.Contents = append(fronts.Contents, ebpf.MapKV{Key: key, Value: value})
	}
	fronts.MaxEntries = uint32(len(fronts.Contents))
	return err
}

// networkPort swaps the bytes, as the object is little-endian only.
func networkPort(port uint16) uint16 { return port<<8 | port>>8 }
