package main

import (
	"encoding/binary"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
)

var rateRows = slices.Concat(
	fixedRate{smallSite, 4}.rows("rate/plain-quarter", "a quarter of nginx's peak rate"),
	fixedRate{smallSite, 2}.rows("rate/plain-half", "half of it"),
	fixedRate{secured(smallSite), 4}.rows("rate/tls-quarter", "a quarter of its peak over TLS"),
	fixedRate{secured(smallSite), 2}.rows("rate/tls-half", "half of that peak"),
)

// fixedRate is open-loop load on 256 connections, at nginx's peak divided by a number.
type fixedRate struct {
	newSite func(*lab) site
	divisor int64
}

func (f fixedRate) rows(name, rate string) []row {
	latency := costRow(name+"-p99", "the 99th percentile of latency there", 1, f.prepare(true))
	latency.withinSpread = true
	return []row{costRow(name, "CPU for each request at "+rate, 1, f.prepare(false)), latency}
}

func (f fixedRate) prepare(latency bool) func(*lab) []contender {
	return func(l *lab) []contender {
		var interval time.Duration
		return compare(f.newSite, func(l *lab, p proxy, s site) func(*lab) float64 {
			server, clients := keepAlive(256).start(l, p, s)
			if p.name == nginxProxy.name {
				interval = time.Second * time.Duration(f.divisor) / time.Duration(drive(l, clients, time.Second))
				l.Logf("%d requests a second", time.Second/interval)
			}
			processes := server.Tree()
			return func(l *lab) float64 {
				if latency {
					return quantile(pace(l, clients, interval), 0.99)
				}
				return cpuForEach(l, processes, func() int64 { return int64(len(pace(l, clients, interval))) })
			}
		})(l)
	}
}

// pace starts a request at every interval of a slice, and returns their latencies in µs. Each counts
// from when it was due, so a proxy that falls behind gains nothing by holding the clients up.
func pace(l *lab, clients []client, interval time.Duration) []float64 {
	allow(l, clients, l.slice)
	latencies := make([]float64, l.slice/interval)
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
