package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
)

// Appliance is one installation of cutwater, with directories of its own. They
// outlast the daemon, so that commands work without it and it can start again.
type Appliance struct {
	// Daemon is the supervisor that Start last started.
	Daemon *Process

	ConfigFile, RunDir, StateDir, PinDir string

	host Host
}

// Install makes an appliance that has no configuration and does not run yet.
// Only root, and only inside a namespace, gets a place where pins work.
func (h Host) Install() *Appliance {
	h.t.Helper()
	dir := TempDir(h.t)
	a := &Appliance{
		host: h, ConfigFile: filepath.Join(dir, "cutwater.yaml"),
		RunDir: filepath.Join(dir, "run"), StateDir: filepath.Join(dir, "state"), PinDir: filepath.Join(dir, "pins"),
	}
	switch {
	case h.ordinary && os.Geteuid() == 0:
		must.Succeed(h.t, os.Chown(dir, Nobody, Nobody))
	case h.namespace != nil:
		bpffs, err := netlab.NewBPFFS()
		must.Succeed(h.t, err)
		h.t.Cleanup(func() { bpffs.Close() })
		a.PinDir = filepath.Join(bpffs.Path(), "cutwater")
	}
	return a
}

// Cutwater installs, configures and starts an appliance.
func (h Host) Cutwater(yamlFormat string, arguments ...any) *Appliance {
	h.t.Helper()
	a := h.Install()
	a.Configure(yamlFormat, arguments...)
	a.Start()
	return a
}

// Configure replaces the configuration file.
func (a *Appliance) Configure(yamlFormat string, arguments ...any) {
	a.host.t.Helper()
	WriteFile(a.host.t, filepath.Dir(a.ConfigFile), filepath.Base(a.ConfigFile), fmt.Sprintf(yamlFormat, arguments...))
}

// Start runs the daemon on the configuration file, and waits until it is ready.
func (a *Appliance) Start() {
	a.host.t.Helper()
	a.StartWith("-c", a.ConfigFile)
}

// StartWith is Start with other flags.
func (a *Appliance) StartWith(flags ...string) {
	a.host.t.Helper()
	a.Launch(flags...)
	a.Daemon.await("status to succeed", func() bool { return a.Try("status").Status == 0 })
}

// StartUnder is Start through another program, which the appliance's commands do not go through.
func (a *Appliance) StartUnder(wrapper ...string) {
	a.host.t.Helper()
	wrapped := *a
	wrapped.host = a.host.Under(wrapper...)
	wrapped.Launch("-c", a.ConfigFile)
	a.Daemon = wrapped.Daemon.await("status to succeed", func() bool { return a.Try("status").Status == 0 })
}

// Launch runs the daemon and does not wait for it. A data race or a panic in it fails the test.
func (a *Appliance) Launch(flags ...string) {
	t := a.host.t
	t.Helper()
	daemon := a.host.Start(a.CommandLine(append([]string{"run"}, flags...)...)...)
	t.Cleanup(func() {
		if log := daemon.Result().Stderr; strings.Contains(log, "DATA RACE") || strings.Contains(log, "[running]") {
			t.Errorf("the daemon logged a data race or a panic")
		}
	})
	a.Daemon = daemon
}

// CommandLine is the command with this appliance's directories.
func (a *Appliance) CommandLine(arguments ...string) []string {
	return slices.Concat([]string{cmp.Or(a.host.cutwater, Binary), "--run-dir", a.RunDir, "--state-dir", a.StateDir, "--pin-dir", a.PinDir}, arguments)
}

// Try runs a command that may fail.
func (a *Appliance) Try(arguments ...string) Result {
	a.host.t.Helper()
	return a.host.Run(a.CommandLine(arguments...)...)
}

// Do runs a command that must succeed.
func (a *Appliance) Do(arguments ...string) Result {
	a.host.t.Helper()
	result := a.Try(arguments...)
	if result.Status != 0 {
		a.host.t.Fatalf("%v", result)
	}
	return result
}

// These types follow the documented JSON and are on purpose not the product's
// own, so that renaming a field there breaks a test.
type (
	Status struct {
		Version string
		PID     int
		Engine  struct {
			PID, Workers int
			Driver       string
			Steering     string
		}
		Interfaces []struct{ Name, Mode string }
		Listeners  []struct{ Name, Address string }
		Warnings   []struct{ Code, Message string }
	}
	Stats struct {
		Budget struct {
			Memory, Descriptors struct{ Used, Limit, Shed uint64 }
			Refused             uint64
		}
		Packets         struct{ Received, Passed, Dropped, Forwarded, Answered uint64 }
		Drops, Observed map[string]uint64
		Abuse           map[string]uint64
		Hits            []Hit
		Interfaces      []struct{ Packets uint64 }
		HTTP            *struct{ Requests uint64 }
		Connections     struct {
			ByWorker []int `json:"by_worker"`
		}
	}
	Hit struct {
		Kind, Name string
		Packets    uint64
	}
	Ban struct {
		Prefix, Scope, Reason, Origin string
		Expires                       *time.Time
	}
	Why struct {
		Address, Verdict, Reason string
		Name, File               string
		Line                     int
		Expires                  *time.Time
	}
)

// Hit returns how many packets that list, rule or limit has matched.
func (s Stats) Hit(kind, name string) uint64 {
	for _, hit := range s.Hits {
		if hit.Kind == kind && hit.Name == name {
			return hit.Packets
		}
	}
	return 0
}

// Status is the answer of the status command.
func (a *Appliance) Status() Status { return Read[Status](a, "status") }

// Stats is the answer of the stats command.
func (a *Appliance) Stats() Stats { return Read[Stats](a, "stats") }

// Bans is the answer of the bans command.
func (a *Appliance) Bans() []Ban { return Read[struct{ Bans []Ban }](a, "bans").Bans }

// Why is the answer of the why command.
func (a *Appliance) Why(arguments ...string) Why {
	return Read[Why](a, append([]string{"why"}, arguments...)...)
}

// Read runs a command with --json and decodes its answer.
func Read[Answer any](a *Appliance, arguments ...string) (answer Answer) {
	a.host.t.Helper()
	result := a.Do(append(arguments, "--json")...)
	if err := json.Unmarshal([]byte(result.Stdout), &answer); err != nil {
		a.host.t.Fatalf("%v in %v", err, result)
	}
	return answer
}
