//go:build vm

package verbs

import (
	"errors"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func run(t *testing.T, line string) {
	t.Helper()
	words := strings.Fields(line)
	if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, output)
	}
}

func TestDevicesListsSoftRoCE(t *testing.T) {
	devices, err := Devices()
	must.Succeed(t, err)
	if len(devices) != 1 || devices[0].Name != "rxe0" || !devices[0].Atomics || devices[0].MaxSegments < 3 {
		t.Errorf("got %+v", devices)
	}
}

func TestDeviceComesAndGoes(t *testing.T) {
	listen(t) // fails outside the guest, before anything is changed
	address := netip.MustParseAddrPort("198.18.0.1:7471")
	run(t, "ip link add spare0 up type dummy")
	t.Cleanup(func() { run(t, "ip link delete spare0") })
	run(t, "ip address add 198.18.0.1/24 dev spare0")
	_, err := Listen(address, 1)
	wantError(t, err, ErrNoDevice, "198.18.0.1", "rdma link add")
	_, err = Resolve(patient(t), address)
	wantError(t, err, ErrNoDevice, "198.18.0.1")

	run(t, "rdma link add rxe1 type rxe netdev spare0")
	listener := closing(Listen(address, 1))(t)
	client, server := connectTo(t, listener)
	client.do(Send{Op: OpWrite, Inline: []byte("new"), Remote: server.region.Remote()}, 3)
	server.holds(0, "new")

	// The removal finishes only when this process has let go of the device.
	removal := exec.Command("rdma", "link", "delete", "rxe1")
	must.Succeed(t, removal.Start())
	removed := make(chan error, 1)
	go func() { removed <- removal.Wait() }()
	_, err = listener.Next(client.ctx)
	wantError(t, err, ErrDeviceRemoved)
	must.Succeed(t, listener.Close())
	for _, s := range []*side{client, server} {
		if err := s.endpoint.Wait(s.ctx); !errors.Is(err, ErrDeviceRemoved) && !errors.Is(err, ErrDisconnected) {
			t.Errorf("the connection ended with %v", err)
		}
		must.Succeed(t, errors.Join(s.endpoint.Close(), s.domain.Close()))
	}
	select {
	case err := <-removed:
		must.Succeed(t, err)
	case <-client.ctx.Done():
		t.Fatal("the device is still held")
	}
}
