package config

import (
	"runtime"
	"runtime/debug"
	"time"
)

// Reading a route makes some 10 KB of garbage. Go lets the heap double before it collects, and keeps
// what it frees for minutes, so for a large configuration the collector is called by hand.

const (
	// largeRouteCount is from where a configuration's garbage is worth a collection.
	largeRouteCount = 5000
	// collectedText is the YAML, and collectedRoutes the routes, that make about 30 MiB of garbage.
	collectedText   = 256 << 10
	collectedRoutes = 10_000
)

// A progress counts the work since the last collection. At collectedText*collectedRoutes, the next is due.
type progress int64

func (p *progress) parsed(text int) { p.add(progress(text) * collectedRoutes) }
func (p *progress) visitedRoute()   { p.add(collectedText) }

func (p *progress) add(work progress) {
	if *p += work; *p >= collectedText*collectedRoutes {
		*p = 0
		runtime.GC()
	}
}

func (p *progress) collectIfLarge(c *Config) {
	if c.IsLarge() {
		*p = 0
		runtime.GC()
	}
}

// IsLarge reports whether reading, sending or replacing c leaves garbage that is worth a collection.
func (c *Config) IsLarge() bool {
	count := 0
	for _, listener := range c.Listeners {
		walkRoutes(listener.Routes, func(*Route) { count++ })
	}
	return count >= largeRouteCount
}

// ReleaseGarbageSoon gives free memory back to the system, once the caller has let go of its own.
func ReleaseGarbageSoon() { time.AfterFunc(time.Second, debug.FreeOSMemory) }
