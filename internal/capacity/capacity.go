// Package capacity says how much the kernel programs hold. The loader refuses
// more, and the configuration does so first, since it can name the line.
package capacity

import "time"

// The firewall's bounds.
const (
	Rules       = 1024
	RuleEntries = 65536 // the prefixes and port ranges of all rules together
	Limits      = 64
	LimitPorts  = 1024 // ranges in one limit
	// Refill bounds the time in which a limit's burst comes back. It keeps every
	// debt well inside the 26 days in which the sketch's clock wraps.
	Refill = 72 * time.Hour
	// DefaultBans is the size of the ban table unless another is asked for.
	DefaultBans = 250_000
)

// Workers bounds the engine's workers, each of which has a place in the map of loads.
const Workers = 1024

// Destinations bounds the steered prefixes times the spans of ports that each covers.
const Destinations = 1 << 18

// The balancers' bounds.
const (
	Balancers = 64
	Servers   = 1024 // of all balancers together
	Weight    = 1000
)
