package testhost

import "runtime"

// HeapInUse returns the bytes of live objects, without those that only pools hold.
func HeapInUse() int {
	runtime.GC() // pools keep their contents through one collection
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
