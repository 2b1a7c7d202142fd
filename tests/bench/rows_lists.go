package main

import (
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/cilium/ebpf"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var listRows = []row{
	{name: "list/load", work: "the large list from file to enforced, s", rounds: 3, root: true, atMost: 2, prepare: loadTime},
	{name: "list/swap", work: "packets misjudged while it is replaced three times", rounds: 1, root: true, atMost: 0, prepare: misjudged},
	{name: "list/memory", work: "kernel memory with the large list, MiB", rounds: 1, root: true, atMost: 128, prepare: loadedMemory},
	{name: "list/memory-empty", work: "the same with an empty configuration, MiB", rounds: 1, root: true, atMost: 16, prepare: emptyMemory},
}

// publisher replaces an appliance's large list, edition after edition.
type publisher struct {
	guarded
	list blocklist
}

func newPublisher(l *lab) *publisher {
	return &publisher{startGuarded(l, l.largeList(), "auto"), l.largeList()}
}

// replace puts the next edition in the file's place and refreshes the feed. It
// calls meanwhile with the running command, and returns how long all that took.
func (p *publisher) replace(l *lab, meanwhile func(*rig.Process)) time.Duration {
	old := p.list
	p.list.edition++
	next := rig.WriteFile(l, rig.TempDir(l), "next.txt", p.list.text("\n"))

	start := time.Now()
	must.Succeed(l, os.Rename(next, p.feedFile))
	refresh := rig.Inside(l, p.receiver).Start(p.CommandLine("feeds", "refresh")...)
	meanwhile(refresh)
	if result := refresh.Wait(); result.Status != 0 {
		l.Fatalf("%v", result)
	}
	took := time.Since(start)

	index := p.list.size - 1
	for p.list.entry(index).Overlaps(old.entry(index)) {
		index--
	}
	if verdict, _, err := p.program(l).Test(udpToLowPort(nil, p.list.entry(index).Addr())); err != nil || verdict != xdpDrop {
		l.Fatalf("the newly listed %s got verdict %d, %v", p.list.entry(index), verdict, err)
	}
	return took
}

func loadTime(l *lab) []contender {
	p := newPublisher(l)
	record(l, p.Daemon)
	return []contender{{"Cutwater", func(l *lab) float64 { return p.replace(l, func(*rig.Process) {}).Seconds() }}}
}

// misjudged sends listed and unlisted sources in turn throughout each swap, and
// has nftables, behind the program, count what gets through.
func misjudged(l *lab) []contender {
	const listed = "240.0.0.0/4"
	p := newPublisher(l)
	p.loadNftables(l, "", "ip saddr "+listed+" counter drop; ip saddr "+clients.String()+" counter drop")
	var turn int
	source := func() netip.Addr {
		if turn++; turn%2 == 0 {
			return anyClient()
		}
		return p.list.constantMember()
	}
	return []contender{{"Cutwater", func(l *lab) float64 {
		leakedBefore, passedBefore := p.nftablesCount(l, listed), p.nftablesCount(l, clients.String())
		var sent uint64
		for range 3 {
			p.replace(l, func(refresh *rig.Process) {
				patient := lasting(rig.Patience)
				sent += p.send(l, udpToLowPort, source, func() bool { return refresh.Running() && patient() })
			})
		}
		leaked, passed := p.nftablesCount(l, listed)-leakedBefore, p.nftablesCount(l, clients.String())-passedBefore
		l.Logf("%d packets during the swaps, half of them listed: %d of those passed, and %d of the others", sent, leaked, passed)
		return float64(leaked) + math.Abs(float64(sent/2)-float64(passed))
	}}}
}

func loadedMemory(*lab) []contender {
	return []contender{{"Cutwater", func(l *lab) float64 {
		return kernelMemory(l, startGuarded(l, l.largeList(), "auto").Appliance)
	}}}
}

func emptyMemory(*lab) []contender {
	return []contender{{"Cutwater", func(l *lab) float64 {
		server, _ := cable(l, receiverIPv4)
		return kernelMemory(l, l.pinned(rig.Inside(l, server)).Cutwater("interfaces: [{name: lab0, mode: native}]"))
	}}}
}

// kernelMemory is what the kernel says it holds for the pinned programs and maps,
// and for any other map that those programs use, in MiB.
func kernelMemory(l *lab, appliance *rig.Appliance) float64 {
	paths, err := filepath.Glob(filepath.Join(appliance.PinDir, "current", "*"))
	must.Succeed(l, err)
	var total uint64
	maps := map[ebpf.MapID]bool{}
	for _, path := range paths {
		if program, err := ebpf.LoadPinnedProgram(path, nil); err == nil {
			info := infoOf(l, program)
			bytes, _ := info.Memlock()
			total += bytes
			used, _ := info.MapIDs()
			for _, id := range used {
				maps[id] = true
			}
		} else if pinned, err := ebpf.LoadPinnedMap(path, nil); err == nil {
			id, _ := infoOf(l, pinned).ID()
			maps[id] = true
		}
	}
	if total == 0 {
		l.Fatalf("the kernel reports no program's memory among %v", paths)
	}
	for id := range maps {
		table, err := ebpf.NewMapFromID(id)
		must.Succeed(l, err)
		bytes, _ := infoOf(l, table).Memlock()
		total += bytes
	}
	return float64(total) / (1 << 20)
}

// infoOf closes the program or map.
func infoOf[Info any](l *lab, object interface {
	Info() (Info, error)
	Close() error
}) Info {
	defer object.Close()
	info, err := object.Info()
	must.Succeed(l, err)
	return info
}
