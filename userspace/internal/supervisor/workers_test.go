package supervisor

import (
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

var steeredAddress = config.Address{Network: "tcp4", Address: "127.0.0.1:80"}

// steerable is a deployment of two workers, with its sockets in a private host.
func steerable(t *testing.T) (*supervisor, *deployment) {
	d := &deployment{workers: 2, config: &config.Config{Interfaces: []config.Interface{{Name: testhost.NIC}}}}
	err := testhost.NewHost(t).Do(func() (err error) {
		d.sockets, err = socketsFor(nil, d.workers, steeredAddress)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.sockets.closeExcept(nil) })
	return &supervisor{logger: slog.New(slog.DiscardHandler)}, d
}

// steer reports whether the engine was given an array for its loads.
func steer(t *testing.T, s *supervisor, d *deployment) (given bool) {
	if err := s.steerWorkers(d, func(loads *ipc.Descriptor) error { given = loads != nil; return nil }); err != nil {
		t.Error(err)
	}
	return given
}

// wantSteering checks the status, which warns exactly if there is a cause.
func wantSteering(t *testing.T, s *supervisor, unpublished, steering, cause string) {
	t.Helper()
	var status report.Status
	s.workerSteering.Load().describe(&status, unpublished)
	warned := len(status.Warnings) == 1 && strings.Contains(status.Warnings[0].Message, cause)
	if status.Engine.Steering != steering || warned != (cause != "") {
		t.Errorf("got %+v and %+v, want steering by %s and a warning of %q", status.Engine, status.Warnings, steering, cause)
	}
}

// hadProgram takes the program off the address, and reports whether there was one.
func hadProgram(d *deployment) bool {
	return unix.SetsockoptInt(int(d.sockets[steeredAddress][0].Fd()), unix.SOL_SOCKET, unix.SO_DETACH_REUSEPORT_BPF, 0) == nil
}

func TestEvenRootAttachesNoProgramUnlessTheConfigurationAsksForTheKernel(t *testing.T) {
	s, d := steerable(t)
	if !steer(t, s, d) || !hadProgram(d) {
		t.Error("there is no steering with interfaces")
	}
	wantSteering(t, s, "", report.ByLoad, "")
	wantSteering(t, s, "no memory", report.ByHash, "no memory")

	s, d = steerable(t)
	d.config.Interfaces = nil
	if steer(t, s, d) || hadProgram(d) {
		t.Error("there is steering without interfaces")
	}
	wantSteering(t, s, "", report.ByHash, "")
}

func TestRefusedSteeringFallsBackToTheHashAndWarns(t *testing.T) {
	s, d := steerable(t)
	steer(t, s, d)
	given := make(chan bool)
	go func() {
		runtime.LockOSThread() // The thread ends with the goroutine.
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			t.Error(err)
		}
		given <- steer(t, s, d)
	}()
	if <-given || hadProgram(d) {
		t.Error("steering goes on")
	}
	wantSteering(t, s, "", report.ByHash, "CAP_BPF")

	steer(t, s, d)
	wantSteering(t, s, "", report.ByLoad, "")
}

func TestRefusedSnapshotLeavesSteeringAsItWas(t *testing.T) {
	s, d := steerable(t)
	steer(t, s, d)
	d.workers = 1
	refusal := errors.New("refused")
	if err := s.steerWorkers(d, func(*ipc.Descriptor) error { return refusal }); !errors.Is(err, refusal) || !hadProgram(d) {
		t.Errorf("got %v, or lost the program", err)
	}
	wantSteering(t, s, "", report.ByLoad, "")
}
