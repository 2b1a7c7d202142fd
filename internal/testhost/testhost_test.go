package testhost

import (
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
)

func TestHostsReachEachOtherFromTheClientAddress(t *testing.T) {
	network := NewNetwork(t)
	for server, client := range map[netip.Addr]netip.Addr{Server4: Client4, Server6: Client6} {
		address := netip.AddrPortFrom(server, 80).String()
		listener, err := network.Server.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		conn, err := network.Client.DialContext(t.Context(), "tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if got := conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap(); got != client {
			t.Errorf("connected from %v, want %v", got, client)
		}
	}
}

func TestCommandsRunInsideAndTheCallerReturns(t *testing.T) {
	output, err := NewNetwork(t).Client.Command(t.Context(), "cat", "/proc/self/net/dev").Output()
	if err != nil || !strings.Contains(string(output), NIC) {
		t.Errorf("the command saw %q, %v", output, err)
	}
	if _, err := net.InterfaceByName(NIC); err == nil {
		t.Errorf("%s is visible outside the hosts", NIC)
	}
}

func TestChildProcessesCanUseThePinDir(t *testing.T) {
	dir := PinDir(t)
	if output, err := NewHost(t).Command(t.Context(), "mkdir", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if _, err := os.Stat(dir); err != nil {
		t.Error(err)
	}
}
