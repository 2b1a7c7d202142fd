// Bench measures Cutwater and its peers side by side, and prints a Markdown
// table. The method is in docs/reference/performance.md.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// rows is the table, top to bottom. Each group has a file.
var rows = slices.Concat(proxyRows, phpRows, http2Rows, connectionRows, bodyRows, gzipRows, postRows, rateRows, scaleRows, insideRows, idleRows, stalledRows, bulkRows, webSocketRows, relayRows, hubRows, rpcRows, banRows, operationRows, workerRows, packetRows, balancerRows, listRows)

// settings are the flags.
type settings struct {
	rounds      int
	slice       time.Duration
	idle        int
	subscribers int
	bulk        uint64
	driver      string
	profile     string
	chart       string
	prefixes    int
	workers     int
	binary      string // Cutwater's, if not rig.Binary
	baseline    string
	noPeers     bool
	builds      builds
	cpus        []int // the contenders' first, the load's last
	kept        *kept
}

func main() {
	log.SetFlags(0)
	if len(os.Args) == 5 && os.Args[1] == serveCommand {
		log.Fatal(servers[os.Args[2]](os.Args[3], os.Args[4]))
	}
	s := settings{bulk: 10 << 30, builds: builds{}}
	chosen := regexp.MustCompile("")
	flag.TextVar(chosen, "rows", chosen, "run only the rows whose names match this `regexp`")
	flag.IntVar(&s.rounds, "slices", 0, "slices for each contender (default: the row's own number)")
	flag.DurationVar(&s.slice, "length", 200*time.Millisecond, "length of a timed slice")
	flag.IntVar(&s.idle, "idle", 10_000, "connections in the idle rows; half as many WebSockets")
	flag.IntVar(&s.subscribers, "subscribers", 5000, "subscribers in the hub's row")
	flag.Func("bulk", "`size` of a bulk transfer (default 10GiB)", func(text string) (err error) {
		s.bulk, err = humanize.ParseBytes(text)
		return err
	})
	flag.IntVar(&s.prefixes, "prefixes", 1_000_000, "prefixes in the large list")
	flag.StringVar(&s.driver, "driver", "auto", "Cutwater's engine.driver")
	flag.StringVar(&s.profile, "profile", "", "record Cutwater with perf into this `file`; choose one row")
	flag.StringVar(&s.chart, "chart", "", "draw the ratios into this SVG `file`")
	flag.IntVar(&s.workers, "workers", 1, "CPUs and workers for each proxy; above 1, only the rows that can use them run")
	flag.StringVar(&s.baseline, "baseline", "", "measure this other Cutwater `binary` too, but not as a peer")
	flag.BoolVar(&s.noPeers, "no-peers", false, "leave the peers out")
	for _, program := range []string{nginx, haproxy} {
		flag.Func(program, "`path` of a further build of "+program+"; may be repeated", func(path string) error { return s.builds.add(program, path) })
	}
	flag.Parse()

	if err := run(s, chosen); err != nil {
		log.Fatal(err)
	}
}

func run(s settings, chosen *regexp.Regexp) error {
	selected := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !chosen.MatchString(r.name) || s.workers > 1 && !r.scales })
	if len(selected) == 0 {
		return fmt.Errorf("no row matches %q", chosen)
	}
	if s.prefixes < 1000 || s.prefixes > 1<<22 {
		return fmt.Errorf("-prefixes must be from 1000 to %d", 1<<22)
	}
	remove, err := rig.Prepare()
	if err != nil {
		return err
	}
	defer remove()
	if s.cpus, err = divideCPUs(s.workers); err != nil {
		return err
	}

	s.kept = &kept{filters: map[blocklist]filter{}, peaks: map[bool]int64{}}
	defer s.kept.cleanUp()

	var results []result
	var broken []string
	for _, r := range selected {
		log.Printf("measuring %s", r.name)
		start := time.Now()
		result := r.run(s)
		log.Printf("%s took %.0f s", r.name, time.Since(start).Seconds())
		if result.broken {
			broken = append(broken, r.name)
		}
		results = append(results, result)
	}
	printTable(os.Stdout, results)
	if len(broken) > 0 {
		return fmt.Errorf("could not measure %v", broken)
	}
	if s.chart != "" {
		return os.WriteFile(s.chart, chart(results), 0o644)
	}
	return nil
}
