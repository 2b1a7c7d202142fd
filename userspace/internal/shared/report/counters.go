package report

import (
	"reflect"
	"sync/atomic"
)

// A counter is declared once, as a field of this package with these tags:
//
//	counter:"NAME"  it only grows, so it goes on from the engines that were replaced
//	gauge:"NAME"    it describes the present
//	help:"TEXT"     on the first field that names the metric
//	label:"KEY=V"   on a number that is one series of the metric
//	label:"KEY"     on a map or a slice of numbers, whose key or index is the label's value;
//	                on a name or an address, which labels the rest of its struct, however deep
//
// NAME is the metric's name without "cutwater_". On a struct, it stands for the fields that have only a label.
//
// A section whose type has a parameter is also the memory that its owner counts in: TCPCounters[Live] is
// what the TCP proxy adds to, and TCPCounters[uint64] is a reading of it. Only readings use reflection.

// Live is a counter or a gauge that any goroutine may add to.
type Live = atomic.Int64

// Collect adds each Live field of a section, or of one worker's shard of it, to the field of that name in
// a reading. Both are pointers.
func Collect(reading, live any) {
	sum := reflect.ValueOf(reading).Elem()
	for field, value := range reflect.ValueOf(live).Elem().Fields() {
		if number, isLive := value.Addr().Interface().(*Live); isLive {
			to := sum.FieldByName(field.Name)
			to.SetUint(to.Uint() + uint64(number.Load()))
		}
	}
}

// AddCounters adds the counters of another engine, and leaves the gauges alone. Afterwards s has every
// section, whatever an engine has left out.
func (s *EngineStats) AddCounters(other *EngineStats) {
	addCounters(reflect.ValueOf(s), reflect.ValueOf(other), false)
}

func addCounters(sum, other reflect.Value, isCounter bool) {
	switch kind := sum.Kind(); {
	case kind == reflect.Pointer:
		if sum.IsNil() {
			sum.Set(reflect.New(sum.Type().Elem()))
		}
		if other.IsNil() {
			other = reflect.New(other.Type().Elem())
		}
		addCounters(sum.Elem(), other.Elem(), isCounter)
	case kind == reflect.Struct:
		for field, value := range sum.Fields() {
			addCounters(value, other.FieldByIndex(field.Index), isCounter || field.Tag.Get("counter") != "")
		}
	case !isCounter:
	case kind == reflect.Map:
		if sum.IsNil() {
			sum.Set(reflect.MakeMap(sum.Type()))
		}
		counts := sum.Interface().(map[string]uint64)
		for key, count := range other.Interface().(map[string]uint64) {
			counts[key] += count
		}
	default:
		sum.SetUint(sum.Uint() + other.Uint())
	}
}
