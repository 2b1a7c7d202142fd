package main

import (
	"encoding/binary"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var rateRows = slices.Concat(
	fixedRate{smallSite, 4}.rows("rate/plain-quarter", "a quarter of nginx's peak rate"),
	fixedRate{smallSite, 2}.rows("rate/plain-half", "half of it"),
	fixedRate{secured(smallSite), 4}.rows("rate/tls-quarter", "a quarter of its peak over TLS"),
	fixedRate{secured(smallSite), 2}.rows("rate/tls-half", "half of that peak"),
	[]row{costRow("rate/two-cpus", "CPU for each of 5,000 requests a second, with two CPUs allowed", 0,
		compare(twoWorkerSite, lightLoad, cutwaterProxy, fixedWorkers, nginxProxy)).over(12)},
)

// fixedRate is open-loop load on 256 connections, at nginx's peak divided by a number.
type fixedRate struct {
	newSite func(*lab) site
	divisor int64
}

func (f fixedRate) rows(name, rate string) []row {
	latency := costRow(name+"-p99", "the 99th percentile of latency there", 1, f.prepare(true)).over(100)
	latency.noisy = true
	return []row{costRow(name, "CPU for each request at "+rate, 0.90, f.prepare(false)), latency}
}

func (f fixedRate) prepare(latency bool) func(*lab) []contender {
	return compare(f.newSite, func(l *lab, p proxy, s site) func(*lab) float64 {
		interval := time.Second * time.Duration(f.divisor) / time.Duration(peakRate(l, s))
		server, clients := keepAlive(256).start(l, p, s)
		if latency {
			// Many short slices rank best: a stall of the machine spoils only a few, where it would decide a pooled percentile.
			return func(l *lab) float64 { return quantile(pace(l, clients, interval, l.slice/4), 0.99) }
		}
		return pacedCost(server, clients, interval)
	})
}

// peakRate is what the installed nginx serves in a second of closed-loop load. It holds for the whole run.
func peakRate(l *lab, s site) int64 {
	secure := s.certificate != nil
	if l.kept.peaks[secure] == 0 {
		s.build = installed(l, nginx)
		measured := inLab(l.settings, func(l *lab) {
			_, clients := keepAlive(256).start(l, nginxProxy, s)
			l.kept.peaks[secure] = drive(l, clients, time.Second)
		})
		if !measured {
			l.Fatalf("nginx's peak rate is unknown")
		}
		l.Logf("nginx's peak is %d requests a second", l.kept.peaks[secure])
	}
	return l.kept.peaks[secure]
}

// lightLoad never saturates the proxy, not even to warm it up, since that would engage all its workers.
func lightLoad(l *lab, p proxy, s site) func(*lab) float64 {
	const interval = time.Second / 5000
	address := rig.FreeAddress()
	server := p.start(l, address, s)
	clients := connect(l, address, s, 256)
	for start := time.Now(); time.Since(start) < 1500*time.Millisecond; { // Cutwater gives a worker up after a second.
		pace(l, clients, interval, l.slice)
	}
	return pacedCost(server, clients, interval)
}

var fixedWorkers = proxy{name: "Cutwater with `workers: 2`", start: func(l *lab, address string, s site) *rig.Process {
	return startCutwaterWith("workers: 2, driver: "+l.driver, l, address, s)
}}

func pacedCost(server *rig.Process, clients []client, interval time.Duration) func(*lab) float64 {
	processes := server.Tree()
	return func(l *lab) float64 {
		return cpuForEach(l, processes, func() int64 { return int64(len(pace(l, clients, interval, l.slice))) })
	}
}

// pace starts a request at every interval for that long, and returns their latencies in µs. Each counts
// from when it was due, so a proxy that falls behind gains nothing by holding the clients up.
func pace(l *lab, clients []client, interval, length time.Duration) []float64 {
	allow(l, clients, length)
	latencies := make([]float64, max(length/interval, 1))
	due := make(chan int, len(latencies))
	timer := newTimer(l, interval)
	start := time.Now()
	var running sync.WaitGroup
	defer running.Wait()
	defer close(due)
	for _, c := range clients {
		running.Go(func() {
			for number := range due {
				if err := c.exchange(); err != nil {
					l.Errorf("under load: %v", err)
					return
				}
				latencies[number] = (time.Since(start) - time.Duration(number+1)*interval).Seconds() * 1e6
			}
		})
	}
	var expirations [8]byte
	for number := 0; number < len(latencies); {
		_, err := timer.Read(expirations[:])
		must.Succeed(l, err)
		for end := min(number+int(binary.NativeEndian.Uint64(expirations[:])), len(latencies)); number < end; number++ {
			due <- number
		}
	}
	timer.Close()
	return latencies
}

// newTimer is the kernel's, since Go's own would gather a millisecond's requests into a burst.
func newTimer(l *lab, interval time.Duration) *os.File {
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	must.Succeed(l, err)
	period := unix.NsecToTimespec(int64(interval))
	must.Succeed(l, unix.TimerfdSettime(timer, 0, &unix.ItimerSpec{Interval: period, Value: period}, nil))
	return os.NewFile(uintptr(timer), "timer")
}
