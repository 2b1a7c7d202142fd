package loader

import (
	"bytes"
	"encoding/gob"
	"fmt"

	"github.com/cilium/ebpf"
)

// manifestMap is the one map that the program does not read.
const manifestMap = "manifest"

// manifest says whose the numbered places in a generation's maps are. It is
// pinned with them, so that a later process can read them and carry them over.
type manifest struct {
	Subjects []subject
	Hits     hitPlaces
	Limits   []namedLimit
	Buckets  uint32 // of all meters together

	Balancers []placedBalancer
	LastPlace uint16 // the last that a server was given
}

type namedLimit struct {
	Name   string
	Kernel xdpLimit
}

// next returns the manifest for a policy that follows this one's.
func (m manifest) next(policy Policy) manifest {
	next := manifest{Subjects: policy.subjects()}
	next.Hits = m.Hits.next(next.Subjects)
	next.Balancers, next.LastPlace = m.placeBalancers(policy.Balancers)
	for _, limit := range policy.Limits {
		previous, _ := m.limit(limit.Name)
		next.Limits = append(next.Limits, namedLimit{limit.Name, xdpLimit{
			Id:             limitID(limit.Name),
			Packets:        next.addMeter(limit.Packets, previous.Packets),
			NewConnections: next.addMeter(limit.NewConnections, previous.NewConnections),
		}})
	}
	return next
}

func (m manifest) limit(name string) (_ xdpLimit, known bool) {
	for _, limit := range m.Limits {
		if limit.Name == name {
			return limit.Kernel, true
		}
	}
	return xdpLimit{}, false
}

func (m manifest) mapSpec() (*ebpf.MapSpec, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(m)
	return &ebpf.MapSpec{
		Name: manifestMap, Type: ebpf.Array, KeySize: 4, ValueSize: uint32(encoded.Len()), MaxEntries: 1,
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: encoded.Bytes()}},
	}, err
}

func readManifest(source *ebpf.Map) (m manifest, err error) {
	encoded, err := source.LookupBytes(uint32(0))
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&m)
	}
	if err != nil {
		return m, fmt.Errorf("read the manifest: %w", err)
	}
	return m, nil
}
