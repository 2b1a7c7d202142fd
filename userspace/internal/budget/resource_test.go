package budget

import (
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// A crowd is a census whose entries note when they are shed.
type crowd struct {
	census []Entry
	shed   map[string]int // entries, by client
}

func (c *crowd) add(client string, count int, holding Holding) *crowd {
	address, _ := netip.ParseAddr(client)
	for range count {
		c.census = append(c.census, Entry{Holding: holding, Client: address, Shed: func() { c.shed[client]++ }})
	}
	return c
}

func (c *crowd) addMany(clients, count int, holding Holding) *crowd {
	for i := range clients {
		c.add(fmt.Sprintf("198.19.%d.%d", i/256, i%256), count, holding)
	}
	return c
}

// relieve has a capacity of 1,000.
func (c *crowd) relieve(by measure, used int) (refused []string, freed int) {
	c.shed = map[string]int{}
	r := &resource{measure: by, logger: slog.New(slog.DiscardHandler)}
	r.capacity.Store(1000)
	heavy, freed := r.relieve(c.census, used)
	for source := range heavy {
		refused = append(refused, source.String())
	}
	slices.Sort(refused)
	return refused, freed
}

var connection = Holding{Memory: 1, Descriptors: 1}

func TestWhoGivesWay(t *testing.T) {
	const heavy, light = "198.18.0.1", "198.18.0.2"
	uneven := func() *crowd { return new(crowd).add(light, 40, connection).add(heavy, 800, connection) }
	frozen := Holding{Memory: 1, Descriptors: 1, Awaits: "frozen"}
	for name, test := range map[string]struct {
		crowd   *crowd
		by      measure
		used    int
		refused []string
		shed    map[string]int
	}{
		"nobody while there is room":  {uneven(), byDescriptors, 850, nil, nil},
		"the heaviest is refused":     {uneven(), byDescriptors, 950, []string{heavy + "/32"}, nil},
		"the heaviest is shed":        {uneven(), byDescriptors, 960, []string{heavy + "/32"}, map[string]int{heavy: 60}},
		"nobody with one connection":  {new(crowd).addMany(500, 2, connection), byDescriptors, 1000, nil, nil},
		"not for the configuration":   {new(crowd).add(light, 60, connection), byMemory, 2000, nil, nil},
		"beyond the clients' minimum": {new(crowd).add(light, 70, connection), byMemory, 2000, []string{light + "/32"}, map[string]int{light: 10}},
		"a /64 is one client": {
			new(crowd).add("2001:db8::1", 300, connection).add("2001:db8::3", 200, connection).add(light, 400, connection),
			byDescriptors, 900, []string{"2001:db8::/64"}, nil,
		},
		"a proxy's connections stand alone": {
			new(crowd).add("", 800, connection).add(heavy, 200, connection),
			byMemory, 1000, []string{heavy + "/32"}, map[string]int{heavy: 100},
		},
		"the largest holding goes first": {
			new(crowd).add(heavy, 400, connection).add(heavy, 1, Holding{Memory: 500}),
			byMemory, 1000, []string{heavy + "/32"}, map[string]int{heavy: 1},
		},
		"a frozen upstream before a heavier client": {
			new(crowd).add("", 500, frozen).add(heavy, 400, connection),
			byDescriptors, 1000, nil, map[string]int{"": 100},
		},
		"but not a busy one": {
			new(crowd).add("", 250, frozen).add(heavy, 400, connection),
			byDescriptors, 1000, []string{heavy + "/32"}, map[string]int{heavy: 100},
		},
	} {
		if refused, _ := test.crowd.relieve(test.by, test.used); !slices.Equal(refused, test.refused) || !maps.Equal(test.crowd.shed, test.shed) {
			t.Errorf("%s: refused %v and shed %v, want %v and %v", name, refused, test.crowd.shed, test.refused, test.shed)
		}
	}
}

func TestIdleConnectionsGiveTheirDescriptorsFirst(t *testing.T) {
	c := new(crowd).add("198.18.0.1", 500, Holding{Memory: 9, Descriptors: 1}).add("198.18.0.1", 500, connection)
	c.relieve(byDescriptors, 1000)
	for i, e := range c.census {
		if e.Leaving != (500 <= i && i < 600) {
			t.Fatalf("entry %d: got %+v", i, e)
		}
	}
	if _, freed := c.relieve(byDescriptors, 1000); freed != 100 || !c.census[699].Leaving {
		t.Errorf("a second round freed %d, or took those that were leaving", freed)
	}
}

func TestNoClientLosesWhileAnotherHoldsMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, held, used := new(crowd), map[netip.Addr]int{}, 0
		for range rapid.IntRange(1, 200).Draw(t, "entries") {
			client, size := fmt.Sprint("198.18.0.", rapid.IntRange(1, 9).Draw(t, "client")), rapid.IntRange(0, 40).Draw(t, "size")
			c.add(client, 1, Holding{Memory: size})
			used += size
		}
		_, freed := c.relieve(byMemory, used)
		if used > 950 && (used-freed > 900 || used-freed <= 900-40) || used <= 950 && freed > 0 {
			t.Fatalf("freed %d of %d", freed, used)
		}
		lastLoss := map[netip.Addr]int{}
		for _, e := range c.census {
			if !e.Leaving {
				held[e.Client] += e.Memory
			} else if loss, lost := lastLoss[e.Client]; !lost || e.Memory < loss {
				lastLoss[e.Client] = e.Memory
			}
		}
		for loser, loss := range lastLoss {
			for other, kept := range held {
				if kept > held[loser]+loss {
					t.Fatalf("%v gave way at %d, and %v keeps %d", loser, held[loser]+loss, other, kept)
				}
			}
		}
	})
}
