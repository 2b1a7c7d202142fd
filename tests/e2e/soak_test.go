package e2e_test

import (
	"cmp"
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var soakTime = flag.Duration("soak", 2*time.Second, "how long the soak test's traffic runs")

// soakTolerances say how far each process may end above its start. docs/internals/testing.md gives the reasons.
var soakTolerances = map[string]int{
	"open_fds":              0,
	"goroutines":            0,
	"live_heap_bytes":       1 << 20,
	"resident_memory_bytes": 32 << 20,
}

const soakMetrics = "127.0.0.1:9477"

func TestSoakEndsWhereItBegan(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		m := newMix(t)
		appliance := m.server.Cutwater("%s%saccess_log: {path: /dev/null}\nmetrics: {address: %q}\n",
			m.configuration(driver, 2, 0), m.listeners(hasty, 1, 3*time.Second), soakMetrics)
		engine := appliance.Status().Engine.PID
		run := func(length time.Duration) {
			m.start()
			m.startUnruly()
			m.every(time.Second, func() error { return operate(appliance) })
			for end := time.Now().Add(length); time.Now().Before(end) && !t.Failed(); {
				time.Sleep(100 * time.Millisecond)
			}
			m.stop()
			// Only pooled connections are closed from this side. All others must end by the appliance's doing.
			must.Eventually(t, "every connection and exchange to end", func() bool {
				return m.origins.busy.Load() == 0 && rig.Read[struct{ Connections struct{ Open int } }](appliance, "stats").Connections.Open == 0
			})
			m.origins.hangUp()
		}

		run(*soakTime / 20) // What is made on first use is no leak.
		start := restingLevels(t, m, appliance)
		run(*soakTime)
		end := restingLevels(t, m, appliance)
		for deadline := time.Now().Add(rig.Patience); len(end.above(start)) > 0 && time.Now().Before(deadline); {
			end = restingLevels(t, m, appliance)
		}

		t.Logf("from %v\nto   %v", start, end)
		for _, excess := range end.above(start) {
			t.Error(excess)
		}
		if now := appliance.Status().Engine.PID; now != engine {
			t.Errorf("the engine was process %d and is now %d", engine, now)
		}
	})
}

// operate gives the supervisor work, since no client does.
func operate(appliance *rig.Appliance) error {
	for _, command := range [][]string{{"ban", "198.19.0.7"}, {"stats"}, {"reload"}, {"unban", "198.19.0.7"}} {
		if result := appliance.Try(command...); result.Status != 0 {
			return fmt.Errorf("%v", result)
		}
	}
	return nil
}

// levels are what the two processes use.
type levels map[level]int

type level struct{ process, resource string }

func (l levels) above(start levels) (excesses []string) {
	for key, value := range l {
		if tolerance := soakTolerances[key.resource]; value > start[key]+tolerance {
			excesses = append(excesses, fmt.Sprintf("the %s's %s went from %d to %d, and may grow by %d", key.process, key.resource, start[key], value, tolerance))
		}
	}
	return excesses
}

var processSample = regexp.MustCompile(`(?m)^cutwater_process_(\w+)\{process="(\w+)"\} (\S+)$`)

// restingLevels returns the lowest of several readings, since taking one uses descriptors and goroutines too.
func restingLevels(t *testing.T, m *mix, appliance *rig.Appliance) levels {
	t.Helper()
	// A heap profile collects garbage, and it takes two collections to empty a sync.Pool.
	for _, process := range []string{"engine", "supervisor", "engine", "supervisor"} {
		appliance.Do("debug", "profile", "heap", "--process", process, "-w", "-")
	}
	lowest := levels{}
	for range 5 {
		time.Sleep(50 * time.Millisecond)
		page, err := bodyOf(m.server.Get(soakMetrics, "/metrics"))
		must.Succeed(t, err)
		for _, sample := range processSample.FindAllStringSubmatch(page, -1) {
			key := level{sample[2], sample[1]}
			value, err := strconv.ParseFloat(sample[3], 64)
			must.Succeed(t, err)
			if _, watched := soakTolerances[key.resource]; watched {
				lowest[key] = min(int(value), cmp.Or(lowest[key], int(value)))
			}
		}
	}
	if len(lowest) != 2*len(soakTolerances) {
		t.Fatalf("the metrics have only %v", lowest)
	}
	return lowest
}
