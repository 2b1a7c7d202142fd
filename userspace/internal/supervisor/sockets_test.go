package supervisor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

func listenersOn(addresses ...config.Address) []config.Listener {
	return []config.Listener{{Position: config.Position{File: "c.yaml", Line: 3}, Addresses: addresses}}
}

func freeAddress(t *testing.T) config.Address {
	t.Helper()
	probe, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer probe.Close()
	return config.Address{Network: "tcp4", Address: probe.Addr().String()}
}

func socketsFor(held socketSet, workers int, addresses ...config.Address) (socketSet, error) {
	d := prepare(&config.Config{Listeners: listenersOn(addresses...), Engine: config.Engine{Workers: workers}}, nil)
	err := d.openSockets(held, excuses{})
	return d.sockets, err
}

func mustExtend(t *testing.T, held socketSet, workers int, addresses ...config.Address) socketSet {
	t.Helper()
	next, err := socketsFor(held, workers, addresses...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { next.closeExcept(nil) })
	return next
}

func accepts(address config.Address) bool {
	conn, err := net.Dial(address.Network, address.Address)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestAnAddressGainsSocketsWithWorkersAndLosesNone(t *testing.T) {
	address := freeAddress(t)
	two := mustExtend(t, nil, 2, address)
	four := mustExtend(t, two, 4, address)
	one := mustExtend(t, four, 1, address)
	if len(two[address]) != 2 || len(one[address]) != 4 || one[address][0] != two[address][0] {
		t.Errorf("sockets went from %v to %v", two[address], one[address])
	}
}

func TestAPortIsNeverSharedWithAnotherInstance(t *testing.T) {
	taken, other := freeAddress(t), freeAddress(t)
	mustExtend(t, nil, 2, taken)
	_, err := socketsFor(nil, 2, other, taken)
	if !errors.Is(err, syscall.EADDRINUSE) || !strings.HasPrefix(err.Error(), "c.yaml:3: ") {
		t.Errorf("got %v", err)
	}
	if !accepts(taken) || accepts(other) {
		t.Error("the failed attempt changed what listens")
	}
}

func TestOurOwnWildcardDoesNotBlockANarrowerAddress(t *testing.T) {
	held := socketSet{{Network: "tcp", Address: ":80"}: nil}
	for address, want := range map[string]bool{"127.0.0.1:80": true, "[::1]:80": true, "127.0.0.1:81": false} {
		if got := held.overlaps(config.Address{Network: "tcp4", Address: address}); got != want {
			t.Errorf("overlaps(%s) = %v", address, got)
		}
	}
}

func TestOnlyAStaleSocketFileIsReplaced(t *testing.T) {
	dir := t.TempDir()
	place := func(n int) config.Address {
		return config.Address{Network: "unix", Address: filepath.Join(dir, fmt.Sprint(n))}
	}
	stale, live, precious := place(1), place(2), place(3)
	mustExtend(t, nil, 1, stale)[stale][0].Close()
	mustExtend(t, nil, 1, live)
	if err := os.WriteFile(precious.Address, []byte("data"), 0o600); err != nil {
		t.Fatal(err)
	}
	for address, replaced := range map[config.Address]bool{stale: true, live: false, precious: false} {
		socket, err := bind(address, true)
		if (err == nil) != replaced {
			t.Errorf("%s: %v", address, err)
		}
		if err == nil {
			socket.Close()
		}
	}
}
