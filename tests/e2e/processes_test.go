package e2e_test

import (
	"errors"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// awaitExit waits for a process that is not this one's child.
func awaitExit(t *testing.T, pid int) {
	t.Helper()
	must.Eventually(t, "the engine to exit", func() bool {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return true
		}
		stat, err := process.Stat()
		return err != nil || stat.State == "Z" && stat.NumThreads == 1
	})
}

func TestKilledEngineIsReplacedAndNoConnectionIsRefused(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Cutwater(proxying, address, host.Serve(hello))
	repeat(t, func() error {
		// The old engine takes its own connections with it.
		if err := host.Knock(address, rig.Patience); !errors.Is(err, syscall.ECONNRESET) {
			return err
		}
		return nil
	})

	for range 2 {
		old := appliance.Status().Engine.PID
		must.Succeed(t, syscall.Kill(old, syscall.SIGKILL))
		awaitExit(t, old)
		wantBody(t, host, address, "hello") // It waits in the queue if need be.
		appliance.Do("status", "--wait", rig.Patience.String())
		if now := appliance.Status().Engine.PID; now == old || now == 0 {
			t.Fatalf("the engine was process %d and is now %d", old, now)
		}
	}
}

func TestRequestInFlightIsAnsweredHoweverTheSupervisorEnds(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			host, address := rig.Loopback(t), rig.FreeAddress()
			var arrived atomic.Bool
			release := make(chan struct{})
			appliance := host.Cutwater(proxying, address, host.Serve(func(w http.ResponseWriter, r *http.Request) {
				arrived.Store(true)
				select {
				case <-release:
					hello(w, r)
				case <-r.Context().Done():
				}
			}))
			engine := appliance.Status().Engine.PID
			idle, busy := host.Connect(address, nil), host.Connect(address, nil)
			must.Succeed(t, busy.Send(rig.Request("/")))
			must.Eventually(t, "the request to reach the origin", arrived.Load)

			appliance.Daemon.Signal(signal)
			must.Eventually(t, "the listener to close", func() bool {
				return errors.Is(host.Knock(address, rig.Patience), syscall.ECONNREFUSED)
			})
			close(release)
			must.Succeed(t, check("hello")(busy.Receive()))
			busy.Close()
			if signal == syscall.SIGKILL {
				// Nobody asked this engine to hurry, so it serves an open connection once more.
				wantBodyOn(t, idle, "hello")
			}
			must.Succeed(t, idle.AwaitClose(rig.Patience))
			idle.Close()
			awaitExit(t, engine)
			if last := appliance.Daemon.Wait(); signal == syscall.SIGTERM && last.Status != 0 {
				t.Errorf("want status 0 from %v", last)
			}
		})
	}
}

func TestSecondInstanceIsRefused(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	first := host.Cutwater(proxying, address, host.Serve(hello))

	wantFailure(t, first.Try("run", "-c", first.ConfigFile), 1, "already")
	// With directories of its own, only the port is in its way, and SO_REUSEPORT would share that.
	wantFailure(t, host.Install().Try("run", "-c", first.ConfigFile), 1, address)

	wantBody(t, host, address, "hello")
	if pid := first.Status().PID; pid != first.Daemon.PID {
		t.Errorf("process %d answers, want %d", pid, first.Daemon.PID)
	}
}

func TestRunWithNoFileProxiesAndStoresNothing(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.AsOrdinaryUser().Install()
	appliance.StartWith("--listen", address, "--to", "http://"+host.Serve(hello))
	wantBody(t, host, address, "hello")
	appliance.Do("ban", "198.19.0.7")
	wantFailure(t, appliance.Daemon.Stop(syscall.SIGTERM), 0)
	if stored, _ := os.ReadDir(appliance.StateDir); len(stored) > 0 {
		t.Errorf("it stored %v", stored)
	}
}

func TestRunWithNoFileDetachesOnExitAndRefusesAPinnedInterface(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	e.server.Listen(":22")
	appliance := e.server.Install()
	flags := []string{"--listen", ":80", "--to", "http://" + e.server.Serve(hello), "--interface", testhost.NIC}
	appliance.StartWith(flags...)
	wantBody(t, e.client, e.port(80), "hello")
	appliance.Do("ban", ipv4.client.String())
	wantDropped(t, appliance, e.client, e.port(22))
	appliance.Daemon.Stop(syscall.SIGTERM)
	must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))

	appliance.Configure(filtering)
	appliance.Do("attach", testhost.NIC, "-c", appliance.ConfigFile)
	wantFailure(t, appliance.Try(append([]string{"run"}, flags...)...), 1, testhost.NIC)
}

func TestBadFileIsRefusedByLine(t *testing.T) {
	t.Parallel()
	appliance := rig.Loopback(t).Install()
	appliance.Configure("listeners:\n  - address: %q\n    rotes: []\n", rig.FreeAddress())
	for _, command := range []string{"check", "run"} {
		wantFailure(t, appliance.Try(command, "-c", appliance.ConfigFile), 2, appliance.ConfigFile+":3", "rotes", "routes")
	}
}
