//go:build !race

// The race detector multiplies the memory that the engine uses.

package e2e_test

import (
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
	"github.com/cutwater/cutwater/tests/internal/stall"
)

const (
	memoryCap     = 512 << 20
	descriptorCap = 4096
	// residentTolerance is how far above its start the engine may stay, since tables and the runtime's
	// records of goroutines keep the size of their busiest moment.
	residentTolerance = 64 << 20
)

func TestOverloadHarmsNoHonestClient(t *testing.T) { proveOverloads(t, 3*time.Second) }

// proveOverloads runs nothing in parallel, since each case takes the whole machine.
func proveOverloads(t *testing.T, length time.Duration) {
	for _, c := range []struct {
		name    string
		sources int
		naming  stall.Naming
	}{
		{"1 source", 1, stall.BySource},
		{"200 sources", 200, stall.BySource},
		{"200 named by X-Forwarded-For", 200, stall.ByForwardedFor},
		{"200 named by PROXY headers", 200, stall.ByProxyHeader},
	} {
		t.Run(c.name, func(t *testing.T) { newOverload(t, c.sources, c.naming).prove(length) })
	}
}

// An overload is a capped appliance with default settings, and those who will visit it.
type overload struct {
	t         *testing.T
	appliance *rig.Appliance
	cgroup    *rig.MemoryCap // nil where none can be made
	engine    procfs.Proc
	origins   *stall.Origins
	honest    stall.Visitor
	stalled   []stall.Visitor
}

func newOverload(t *testing.T, sources int, naming stall.Naming) *overload {
	network := testhost.NewNetwork(t)
	server, outside := rig.Inside(t, network.Server), rig.Inside(t, network.Client).From(ipv4.client)
	port := edge{family: ipv4}.port
	front := stall.Front{Plain: port(80), Secure: port(443), RPC: port(9000), TCP: port(9001), Certificate: rig.NewCertificate(t), Naming: naming}
	o := &overload{t: t, origins: stall.NewOrigins(t, server), honest: stall.Visitor{Front: front, Host: outside, Address: ipv4.bystander}}
	for source := ipv4.bystander.Next(); len(o.stalled) < sources; source = source.Next() {
		must.Succeed(t, network.Client.AddAddresses(testhost.NIC, netip.PrefixFrom(source, 32)))
		o.stalled = append(o.stalled, stall.Visitor{Front: front, Host: outside, Address: source})
	}

	settings, wrapper := o.origins.Listeners(front), []string{rig.Program(t, "prlimit"), fmt.Sprint("--nofile=", descriptorCap)}
	if naming != stall.BySource {
		settings += fmt.Sprintf("trusted_proxies: [%s]\n", ipv4.client)
	}
	var err error
	if o.cgroup, err = rig.NewMemoryCap(t, memoryCap); err == nil {
		wrapper = append(wrapper, o.cgroup.Wrapper()...)
	} else {
		t.Logf("no memory cgroup, so the peak of resident memory stands in for the cap: %v", err)
		settings += fmt.Sprintf("engine: {memory: %dMiB}\n", memoryCap/2>>20)
	}
	o.appliance = server.Install()
	o.appliance.Configure("%s", settings)
	o.appliance.StartUnder(wrapper...)
	o.engine, err = procfs.NewProc(o.appliance.Status().Engine.PID)
	must.Succeed(t, err)
	return o
}

func (o *overload) prove(length time.Duration) {
	t := o.t
	// What is made on first use is no leak.
	warmUp := newHonestClient(t, o.honest)
	must.Succeed(t, warmUp.runErrands())
	warmUp.leave()
	o.appliance.Do("reload")
	start := o.restingUsage()

	honest := newHonestClient(t, o.honest)
	stopHonest := repeatEvery(t, 20*time.Millisecond, honest.runErrands)
	stopOperator := repeatEvery(t, time.Second, o.operate)
	crowd := o.gather()
	for end := time.Now().Add(rig.Patience); !crowd.Arrived() && !t.Failed(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			t.Errorf("after %v, some clients have been neither served nor turned away", rig.Patience)
		}
	}
	for end := time.Now().Add(length); time.Now().Before(end) && !t.Failed(); {
		time.Sleep(50 * time.Millisecond)
	}
	if t.Failed() {
		crowd.Leave() // The last turns would only wait.
	}
	stopHonest()
	stopOperator()
	crowd.Leave()
	honest.leave()
	t.Logf("the stalled clients:%v\nthe honest client:%v", crowd, honest)

	o.wantSurvival()
	o.wantShedding()
	o.wantReturnTo(start)
}

// gather deals the connections of every kind out to the sources.
func (o *overload) gather() *stall.Crowd {
	crowd, dealt := stall.NewReturningCrowd(o.t), 0
	for _, kind := range stall.Kinds {
		if kind.Unforwarded && o.honest.Naming == stall.ByForwardedFor {
			continue
		}
		visitors := make([]stall.Visitor, kind.Crowd)
		for i := range visitors {
			visitors[i] = o.stalled[dealt%len(o.stalled)]
			dealt++
		}
		crowd.Add(kind, visitors...)
	}
	return crowd
}

func (o *overload) operate() error {
	for _, command := range []string{"stats", "reload"} {
		if result := o.appliance.Try(command); result.Status != 0 {
			return fmt.Errorf("%v", result)
		}
	}
	return nil
}

func (o *overload) wantSurvival() {
	t := o.t
	if o.cgroup != nil && o.cgroup.Kills() > 0 {
		t.Fatalf("the kernel killed %d processes for want of memory", o.cgroup.Kills())
	}
	if now := o.appliance.Status().Engine.PID; now != o.engine.PID {
		t.Fatalf("the engine was process %d and is now %d", o.engine.PID, now)
	}
	peak := 0
	for _, process := range o.appliance.Daemon.Tree() {
		status, err := process.NewStatus()
		must.Succeed(t, err)
		peak += int(status.VmHWM)
	}
	t.Logf("resident memory peaked at %.0f MiB", mebibytes(peak))
	if o.cgroup == nil && peak > memoryCap {
		t.Errorf("want at most %g MiB", mebibytes(memoryCap))
	}
}

// wantShedding checks that the budget follows the caps, and that the load was enough to exhaust it.
func (o *overload) wantShedding() {
	type resource struct{ Used, Limit, Shed int }
	budget := rig.Read[struct {
		Budget struct {
			Memory, Descriptors resource
			Refused             int
		}
	}](o.appliance, "stats").Budget
	o.t.Logf("the budget: %+v", budget)
	if budget.Memory.Limit != memoryCap/2 || budget.Descriptors.Limit == 0 || budget.Descriptors.Limit > descriptorCap {
		o.t.Errorf("want limits of %d bytes, and of at most %d descriptors", memoryCap/2, descriptorCap)
	}
	if budget.Memory.Shed+budget.Descriptors.Shed+budget.Refused == 0 {
		o.t.Error("nobody gave way")
	}
}

// usage is what the engine holds.
type usage struct {
	descriptors map[string]int // by kind, or by a file's name
	resident    int
}

func (u usage) String() string {
	return fmt.Sprintf("%.0f MiB and the descriptors %v", mebibytes(u.resident), u.descriptors)
}

func (u usage) within(most usage) bool {
	for kind, count := range u.descriptors {
		if count > most.descriptors[kind] {
			return false
		}
	}
	return u.resident <= most.resident
}

// restingUsage closes only pooled connections, and asks for no collection of garbage.
func (o *overload) restingUsage() usage {
	o.origins.ClosePooled()
	time.Sleep(200 * time.Millisecond)
	targets, err := o.engine.FileDescriptorTargets()
	must.Succeed(o.t, err)
	status, err := o.engine.NewStatus()
	must.Succeed(o.t, err)
	now := usage{map[string]int{}, int(status.RssAnon)}
	for _, target := range targets {
		kind, _, _ := strings.Cut(strings.TrimPrefix(target, "anon_inode:"), ":")
		now.descriptors[filepath.Base(kind)]++
	}
	return now
}

func (o *overload) wantReturnTo(start usage) {
	most := usage{maps.Clone(start.descriptors), start.resident + residentTolerance}
	most.descriptors["[eventfd]"] += o.appliance.Status().Engine.Workers // Each keeps one from its first costly path on.
	now := o.restingUsage()
	for end := time.Now().Add(rig.Patience); !now.within(most); now = o.restingUsage() {
		if time.Now().After(end) {
			o.t.Fatalf("%v after the clients left, the engine holds\n%v, want at most\n%v", rig.Patience, now, most)
		}
	}
	o.t.Logf("at rest, the engine went from %.0f to %.0f MiB", mebibytes(start.resident), mebibytes(now.resident))
}
