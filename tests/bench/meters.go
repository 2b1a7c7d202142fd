package main

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// divideCPUs moves this process, and so all that it starts, to the load's CPUs, and returns all that it may use.
// The load has the last CPU against one worker, and against more it has all that they leave.
func divideCPUs(workers int) (cpus []int, err error) {
	var allowed, own unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	if len(cpus) < 2 {
		return nil, errors.New("the benchmark needs two CPUs: one for the contender, one for the load")
	}
	if workers < 1 || workers > len(cpus) {
		return nil, fmt.Errorf("-workers must be from 1 to %d, the number of usable CPUs", len(cpus))
	}
	first := len(cpus) - 1
	if workers > 1 {
		first = min(workers, first)
	}
	for _, cpu := range cpus[first:] {
		own.Set(cpu)
	}
	runtime.GOMAXPROCS(own.Count())
	threads, err := procfs.AllThreads(unix.Getpid())
	for _, thread := range threads {
		err = errors.Join(err, unix.SchedSetaffinity(thread.PID, &own))
	}
	return cpus, err
}

// cpuTime is the user and system time of the processes. Their CPU clocks count
// nanoseconds, where /proc counts ticks too coarse for a short slice.
func cpuTime(l *lab, processes []procfs.Proc) (total time.Duration) {
	for _, process := range processes {
		var used unix.Timespec
		clock := int32(^process.PID<<3 | 2) // as clock_getcpuclockid(3) makes it
		must.Succeed(l, unix.ClockGettime(clock, &used))
		total += time.Duration(used.Nano())
	}
	return total
}

// cpuForEach returns the processes' CPU time, in µs, for each of the steps that work counts.
func cpuForEach(l *lab, processes []procfs.Proc, work func() int64) float64 {
	before := cpuTime(l, processes)
	steps := work()
	return (cpuTime(l, processes) - before).Seconds() * 1e6 / float64(steps)
}

// ticks counts the clock's ticks that found the processes in their own code, and in the kernel.
func ticks(l *lab, processes []procfs.Proc) (user, kernel float64) {
	for _, process := range processes {
		stat, err := process.Stat()
		must.Succeed(l, err)
		user, kernel = user+float64(stat.UTime), kernel+float64(stat.STime)
	}
	return user, kernel
}

// resident is the sum of the processes' resident sets, in bytes.
func resident(l *lab, processes []procfs.Proc) float64 {
	return sumMemory(l, processes, func(m procfs.ProcSMapsRollup) uint64 { return m.Rss })
}

// proportional is resident with each page divided among those that map it, so the binary counts once.
func proportional(l *lab, processes []procfs.Proc) float64 {
	return sumMemory(l, processes, func(m procfs.ProcSMapsRollup) uint64 { return m.Pss })
}

func sumMemory(l *lab, processes []procfs.Proc, measure func(procfs.ProcSMapsRollup) uint64) (total float64) {
	for _, process := range processes {
		// Unlike those in status, this figure is counted on the spot.
		memory, err := process.ProcSMapsRollup()
		must.Succeed(l, err)
		total += float64(measure(memory))
	}
	return total
}

// record runs perf on a program and its descendants until the lab ends, if asked to.
func record(l *lab, process *rig.Process) {
	if l.profile == "" {
		return
	}
	var pids []string
	for _, member := range process.Tree() {
		pids = append(pids, strconv.Itoa(member.PID))
	}
	perf := rig.Loopback(l).Start(rig.Program(l, "perf"), "record", "-g", "--output", l.profile, "--pid", strings.Join(pids, ","))
	l.Cleanup(func() { l.Logf("%s", perf.Stop(syscall.SIGINT).Stderr) })
}
