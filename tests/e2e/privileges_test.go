package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestEngineHoldsNoPrivilege(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(filtering + "engine: {user: nobody}\n")
	appliance.Do("ban", "198.19.0.7")
	engine := appliance.Status().Engine.PID

	nobody := strings.Repeat(fmt.Sprint("\t", rig.Nobody), 4) + "\n"
	const none = "\t0000000000000000\n"
	wantThreads(t, engine, "Uid:"+nobody, "Gid:"+nobody, "NoNewPrivs:\t1\n", "CapPrm:"+none, "CapEff:"+none, "CapAmb:"+none)
	wantUndumpable(t, engine)

	process, err := procfs.NewProc(engine)
	must.Succeed(t, err)
	held, err := process.FileDescriptorTargets()
	must.Succeed(t, err)
	for _, target := range held {
		if strings.Contains(target, "bpf") || strings.HasPrefix(target, appliance.StateDir) && target != appliance.StateDir+"/spool/bodies" {
			t.Errorf("the engine holds %s", target)
		}
	}

	asEngine := e.server.AsOrdinaryUser()
	if spool, err := os.Stat(appliance.StateDir + "/spool"); err != nil || spool.Mode().Perm() != 0o700 {
		t.Errorf("others can pass the folder above the bodies' own: %v, %v", spool, err)
	}
	for _, dir := range []string{appliance.RunDir, appliance.StateDir} {
		files, err := filepath.Glob(dir + "/*")
		if len(files) == 0 {
			t.Fatalf("nothing is in %s: %v", dir, err)
		}
		for _, file := range files {
			if asEngine.Run("sh", "-c", `test -r "$0" || test -w "$0"`, file).Status == 0 {
				t.Errorf("the engine's user can open %s", file)
			}
		}
	}
	wantFailure(t, asEngine.Run(appliance.CommandLine("unban", "--all")...), 1)
	onlyBan(t, appliance)
	// The rig's path to the pins is private in any case, so the mode has to tell.
	pins, err := os.Stat(appliance.PinDir)
	must.Succeed(t, err)
	if pins.Mode().Perm()&0o077 != 0 {
		t.Errorf("the pin directory has mode %v", pins.Mode())
	}
}

func TestEngineThatSharesTheSupervisorsUserIsConfinedAndWarnedOf(t *testing.T) {
	t.Parallel()
	status := rig.Loopback(t).AsOrdinaryUser().Cutwater("listeners:\n"+responding, rig.FreeAddress(), "hello").Status()
	wantThreads(t, status.Engine.PID, "NoNewPrivs:\t1\n")
	wantUndumpable(t, status.Engine.PID)
	if !slices.ContainsFunc(status.Warnings, func(w struct{ Code, Message string }) bool { return strings.Contains(w.Message, "user") }) {
		t.Errorf("no warning about the shared user among %+v", status.Warnings)
	}
}

func TestMissingPrivilegeIsNamed(t *testing.T) {
	t.Parallel()
	appliance := newEdge(t, ipv4).server.AsOrdinaryUser().Install()
	appliance.Configure("interfaces: [lab0]")
	wantFailure(t, appliance.Try("run", "-c", appliance.ConfigFile), 1, "CAP_BPF", "root")
	appliance.Configure("listeners:\n"+responding, ":80", "hello")
	wantFailure(t, appliance.Try("run", "-c", appliance.ConfigFile), 1, ":80", "CAP_NET_BIND_SERVICE")
}

// wantThreads checks every thread's status file, since each has credentials of its own.
func wantThreads(t *testing.T, pid int, lines ...string) {
	t.Helper()
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	if len(files) == 0 {
		t.Fatalf("process %d has no threads: %v", pid, err)
	}
	for _, file := range files {
		status, err := os.ReadFile(file)
		must.Succeed(t, err)
		wantText(t, string(status), lines...)
	}
}

// wantUndumpable relies on the kernel giving such a process's files in /proc to root.
func wantUndumpable(t *testing.T, pid int) {
	t.Helper()
	memory, err := os.Stat(fmt.Sprintf("/proc/%d/mem", pid))
	must.Succeed(t, err)
	if owner := memory.Sys().(*syscall.Stat_t).Uid; owner != 0 {
		t.Errorf("user %d can read the engine's memory", owner)
	}
}
