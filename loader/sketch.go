package loader

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/capacity"
)

// bpf/sketch.h explains the sketch.
const (
	meterBuckets    = uint64(xdpSketchShapeSKETCH_BUCKETS)
	fingerprintBits = uint64(xdpSketchShapeSKETCH_FINGERPRINT_BITS)
	fingerprintMask = 1<<fingerprintBits - 1
	tickBits        = uint64(xdpSketchShapeSKETCH_TICK_BITS)
	sketchSlack     = uint64(xdpSketchShapeSKETCH_SLACK_SECONDS) * uint64(time.Second)
)

func sketchTime(nanoseconds uint64) uint64 { return nanoseconds >> tickBits << fingerprintBits }

func (r Rate) burst() int { return cmp.Or(r.Burst, r.Count) }

// interval is the time, in nanoseconds, that one packet costs.
func (r Rate) interval() float64 { return float64(r.Period) / float64(r.Count) }

func (r Rate) check() error {
	switch {
	case r.Count == 0:
		return nil
	case r.Count < 0 || r.Burst < 0 || r.Period <= 0:
		return errors.New("a rate needs a count, a period and a burst above zero")
	case r.interval()*float64(r.burst()) > float64(capacity.Refill):
		return fmt.Errorf("a burst of %d takes over %v to refill: lower it, or raise the rate", r.burst(), capacity.Refill)
	}
	return nil
}

// addMeter gives a rate its part of the sketch. If the rate is that of the
// previous meter it keeps the seed, by which copyDebts knows it.
func (m *manifest) addMeter(rate Rate, previous xdpMeter) xdpMeter {
	if rate.Count == 0 {
		return xdpMeter{}
	}
	interval := max(1, uint64(math.Round(rate.interval()/(1<<tickBits)))) << fingerprintBits
	meter := xdpMeter{Interval: interval, Tolerance: interval * uint64(rate.burst()-1), Seed: previous.Seed, FirstBucket: uint64(m.Buckets)}
	if meter.Interval != previous.Interval || meter.Tolerance != previous.Tolerance {
		meter.Seed = rand.Uint64() // from ChaCha8, which the runtime seeds from the kernel
	}
	m.Buckets += uint32(meterBuckets)
	return meter
}

func (m manifest) metersBySeed() map[uint64]xdpMeter {
	meters := map[uint64]xdpMeter{}
	for _, limit := range m.Limits {
		for _, meter := range []xdpMeter{limit.Kernel.Packets, limit.Kernel.NewConnections} {
			if meter.Interval != 0 {
				meters[meter.Seed] = meter
			}
		}
	}
	return meters
}

// copyDebts carries over the cells of the meters that stay.
func (g *generation) copyDebts(inherited inheritance) error {
	if inherited.manifest.Buckets == 0 {
		return nil
	}
	from, err := mapMemory(inherited.sketch)
	if err != nil {
		return fmt.Errorf("read the limits' state: %w", err)
	}
	to, err := mapMemory(g.maps[xdpMapSketch])
	if err != nil {
		return errors.Join(fmt.Errorf("write the limits' state: %w", err), unix.Munmap(from))
	}
	previous := inherited.manifest.metersBySeed()
	for seed, meter := range g.manifest.metersBySeed() {
		if old, stays := previous[seed]; stays {
			copy(meter.within(to), old.within(from))
		}
	}
	return errors.Join(unix.Munmap(from), unix.Munmap(to))
}

func (m xdpMeter) within(sketch []byte) []byte {
	const bucketSize = uint64(unsafe.Sizeof(xdpBucket{}))
	return sketch[m.FirstBucket*bucketSize:][:meterBuckets*bucketSize]
}

func scramble(bits uint64) uint64 {
	bits = (bits ^ bits>>30) * 0xbf58476d1ce4e5b9
	bits = (bits ^ bits>>27) * 0x94d049bb133111eb
	return bits ^ bits>>31
}

// isOver is is_over in bpf/sketch.h, with the time in nanoseconds since boot.
func (g *generation) isOver(meter xdpMeter, source, now uint64) bool {
	hash := scramble(source ^ meter.Seed)
	var bucket xdpBucket
	if meter.Interval == 0 || g.maps[xdpMapSketch].Lookup(uint32(meter.FirstBucket+hash>>fingerprintBits%meterBuckets), &bucket) != nil {
		return false
	}
	for _, cell := range bucket.Cells {
		if (cell^hash)&fingerprintMask == 0 {
			debt := cell&^fingerprintMask - sketchTime(now)
			return debt > meter.Tolerance && debt <= meter.Tolerance+4*meter.Interval+sketchTime(sketchSlack)
		}
	}
	return false
}
