package budget

import (
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"testing"
	"time"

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
func (c *crowd) relieve(by measure, used int) (freed int) {
	c.shed = map[string]int{}
	r := &resource{measure: by, logger: slog.New(slog.DiscardHandler)}
	r.capacity.Store(1000)
	chosen := r.victims(c.census, used, 60)
	for _, e := range chosen {
		e.Shed()
	}
	return by.sum(chosen)
}

var connection = Holding{Memory: 1, Descriptors: 1}

func TestWhoGivesWay(t *testing.T) {
	const heavy, light = "198.18.0.1", "198.18.0.2"
	uneven := func() *crowd { return new(crowd).add(light, 40, connection).add(heavy, 800, connection) }
	frozen := Holding{Memory: 1, Descriptors: 1, Awaits: "frozen"}
	for name, test := range map[string]struct {
		crowd *crowd
		by    measure
		used  int
		shed  map[string]int
	}{
		"nobody while there is room": {uneven(), byDescriptors, 950, nil},
		"the heaviest":               {uneven(), byDescriptors, 960, map[string]int{heavy: 110}},
		"nobody with one connection": {new(crowd).addMany(500, 2, connection), byDescriptors, 1000, nil},
		"not what is spared":         {new(crowd).add(light, 70, connection), byMemory, 2000, map[string]int{light: 10}},
		"a /64 is one client": {
			new(crowd).add("2001:db8::1", 300, connection).add("2001:db8::3", 300, connection).add(light, 400, connection),
			byDescriptors, 1000, map[string]int{"2001:db8::1": 150},
		},
		"a proxy's connections stand alone": {
			new(crowd).add("", 800, connection).add(heavy, 200, connection), byMemory, 1000, map[string]int{heavy: 150},
		},
		"the largest holding goes first": {
			new(crowd).add(heavy, 400, connection).add(heavy, 1, Holding{Memory: 500}), byMemory, 1000, map[string]int{heavy: 1},
		},
		"a frozen upstream before a heavier client": {
			new(crowd).add("", 500, frozen).add(heavy, 400, connection), byDescriptors, 1000, map[string]int{"": 150},
		},
		"but not a busy one": {
			new(crowd).add("", 250, frozen).add(heavy, 400, connection), byDescriptors, 1000, map[string]int{heavy: 150},
		},
	} {
		if test.crowd.relieve(test.by, test.used); !maps.Equal(test.crowd.shed, test.shed) {
			t.Errorf("%s: shed %v, want %v", name, test.crowd.shed, test.shed)
		}
	}
}

func TestIdleConnectionsGiveTheirDescriptorsFirst(t *testing.T) {
	c := new(crowd).add("198.18.0.1", 500, Holding{Memory: 9, Descriptors: 1}).add("198.18.0.1", 500, connection)
	c.relieve(byDescriptors, 1000)
	for i, e := range c.census {
		if e.Leaving != (500 <= i && i < 650) {
			t.Fatalf("entry %d: got %+v", i, e)
		}
	}
	if freed := c.relieve(byDescriptors, 1000); freed != 150 || !c.census[799].Leaving {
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
		freed := c.relieve(byMemory, used)
		if used > 950 && (used-freed > 850 || used-freed <= 850-40) || used <= 950 && freed > 0 {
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

func TestLightClientsAreSparedUntilTheShortageLasts(t *testing.T) {
	r, start := &resource{measure: byDescriptors}, time.Now()
	r.capacity.Store(3200)
	all := staying(new(crowd).addMany(300, 10, connection).census)
	for second, want := range []int{0, 0, 0, 100} {
		if got := len(r.chooseHeavyFirst(all, 100, start.Add(time.Duration(second)*time.Second))); got != want {
			t.Errorf("after %d s, %d were chosen", second, got)
		}
	}
}
