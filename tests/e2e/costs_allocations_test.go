//go:build !race

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestAllocationsStayWithinTheirBounds(t *testing.T) {
	file := filepath.Join(t.TempDir(), "profile")
	costMeter{
		driver:  "auto",
		wrapper: []string{"env", "GODEBUG=memprofilerate=1"},
		read: func(appliance *rig.Appliance) tally {
			appliance.Do("debug", "profile", "allocs", "-w", file)
			return allocationsByFunction(must.Get(profile.ParseData(must.Get(os.ReadFile(file)))))
		},
		within: func(c cost, functions tally) error {
			var total float64
			for _, count := range functions {
				total += count
			}
			if total > c.allocations+slack {
				return fmt.Errorf("%.1f allocations, want at most %v: %v", total, c.allocations, functions)
			}
			// This also shows that the profile holds every allocation.
			if c.newConnection && total == 0 {
				return fmt.Errorf("the profile shows no allocation for %s", c.name)
			}
			return nil
		},
	}.checkAll(t)
}

func allocationsByFunction(allocations *profile.Profile) tally {
	functions := tally{}
	for _, sample := range allocations.Sample {
		if name, counts := allocator(sample); counts {
			functions[name] += float64(sample.Value[0])
		}
	}
	return functions
}

var uncounted = []string{
	"runtime/pprof.", "/ipc.decodeCommand", "/ipc.(*EngineEnd).Receive", // They take the profile.
	"/budget.hostSocketMemory",            // It runs by the clock.
	"crypto/tls.(*Conn).handshakeContext", // It changes with Go's version.
}

// allocator names the innermost function of Cutwater's.
func allocator(sample *profile.Sample) (name string, counts bool) {
	for _, location := range sample.Location {
		for _, line := range location.Line {
			name = line.Function.Name
			if slices.ContainsFunc(uncounted, func(part string) bool { return strings.Contains(name, part) }) {
				return "", false
			}
			if strings.Contains(name, "/cutwater/") {
				return filepath.Base(name), true
			}
		}
	}
	return name, true
}
