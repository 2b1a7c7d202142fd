package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

const oneListener = `listeners: [{address: "%s", routes: [{respond: {status: 200, body: hello}}]}]`

func TestStacksComeFromTheChosenProcess(t *testing.T) {
	t.Parallel()
	appliance := rig.Loopback(t).Cutwater(oneListener, rig.FreeAddress())
	wantText(t, appliance.Do("debug", "stacks").Stdout, "[running]:\n", "internal/proxy.Main(", "\n\t")
	wantText(t, appliance.Do("debug", "stacks", "--process", "supervisor").Stdout, "internal/supervisor.Run(")
}

func TestGoToolPprofReadsEveryKindOfProfile(t *testing.T) {
	t.Parallel()
	host := rig.Loopback(t)
	appliance := host.Cutwater(oneListener, rig.FreeAddress())
	file := filepath.Join(t.TempDir(), "profile")
	for process, main := range map[string]string{"engine": "proxy.Main", "supervisor": "supervisor.Run"} {
		for command, want := range map[string]string{
			"cpu --for 50ms": "cpu/nanoseconds", "block --for 50ms": "delay/nanoseconds", "mutex --for 50ms": "contentions/count",
			"heap": "inuse_space/bytes", "allocs": "alloc_space/bytes[dflt]", "goroutine": main,
		} {
			appliance.Do(append([]string{"debug", "profile", "--process", process, "-w", file}, strings.Fields(command)...)...)
			// The first run builds the tool.
			read := host.Start("go", "tool", "pprof", "-raw", "-symbolize=none", file).WaitFor(10 * rig.Patience)
			wantText(t, read.Stdout+read.Stderr, want)
		}
	}
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("want a private file, got %v, %v", info, err)
	}
}

func TestCPUProfileHoldsUpNothingAndEndsWithItsCaller(t *testing.T) {
	t.Parallel()
	for _, process := range []string{"engine", "supervisor"} {
		host, address := rig.Loopback(t), rig.FreeAddress()
		appliance := host.Cutwater(oneListener, address)
		profile := func(duration string) []string {
			return []string{"debug", "profile", "cpu", "--process", process, "--for", duration, "-w", os.DevNull}
		}
		startLong := func() *rig.Process {
			long := host.Start(appliance.CommandLine(profile("4m")...)...)
			must.Eventually(t, "the profile to start", func() bool {
				return strings.Contains(appliance.Do("debug", "stacks", "--process", process).Stdout, "profile.wait(")
			})
			return long
		}
		long := startLong()
		wantFailure(t, appliance.Try(profile("10ms")...), 1, "another profile is watching the "+process)
		appliance.Do("reload")
		wantBody(t, host, address, "hello")
		appliance.Do("ban", "127.0.0.0/8", "--force")
		wantReset(t, host, address)

		long.Stop(syscall.SIGINT)
		must.Eventually(t, "the abandoned profile to end", func() bool { return appliance.Try(profile("10ms")...).Status == 0 })

		long = startLong()
		if stopped := appliance.Daemon.Stop(syscall.SIGTERM); stopped.Status != 0 || long.Wait().Status != 1 {
			t.Errorf("want a clean stop and a failed profile, got %v and %v", stopped, long.Result())
		}
	}
}

func TestProfileOfAHungEngineFailsAtOnceAndSaysWhatToDo(t *testing.T) {
	t.Parallel()
	appliance := rig.Loopback(t).Cutwater(oneListener, rig.FreeAddress())
	file := rig.WriteFile(t, t.TempDir(), "profile", "older")
	must.Succeed(t, syscall.Kill(appliance.Status().Engine.PID, syscall.SIGSTOP))
	wantFailure(t, appliance.Try("debug", "profile", "cpu", "--for", "4m", "-w", file), 1, "the engine does not answer", "kill -QUIT")
	if kept, _ := os.ReadFile(file); string(kept) != "older" {
		t.Errorf("the failure left %q in the file", kept)
	}
	appliance.Do("debug", "stacks", "--process", "supervisor")
}
