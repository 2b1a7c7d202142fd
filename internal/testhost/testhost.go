// Package testhost gives tests private hosts and networks, and is the one way
// to skip a test for something that the machine lacks.
package testhost

import (
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cutwater/cutwater/internal/netlab"
)

// Skip skips the test and says why. With CI=true it fails the test instead.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("cannot run, and CI=true forbids skipping: %s", reason)
	}
	t.Skipf("skipped: %s", reason)
}

// skipIfShort keeps the kernel and outside programs out of `make test-short`.
func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		Skip(t, "too slow for -short")
	}
}

// RequireRoot skips the test unless it runs as root.
func RequireRoot(t testing.TB) {
	t.Helper()
	skipIfShort(t)
	if os.Geteuid() != 0 {
		Skip(t, "needs root")
	}
}

// RequireProgram returns a program's path, or skips the test if it is not installed.
func RequireProgram(t testing.TB, name string) string {
	t.Helper()
	skipIfShort(t)
	for _, candidate := range []string{name, filepath.Join("/usr/sbin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Skip(t, "needs "+name+" installed")
	return ""
}

// PHPFPM returns the name of the installed php-fpm, which on Debian has its version in it.
func PHPFPM() string {
	if found, _ := filepath.Glob("/usr/sbin/php-fpm*"); len(found) > 0 {
		return filepath.Base(found[len(found)-1])
	}
	return "php-fpm"
}

// NewHost returns an empty network namespace that ends with the test.
func NewHost(t testing.TB) *netlab.Host {
	t.Helper()
	RequireRoot(t)
	host, err := netlab.NewHost()
	requirePermitted(t, err)
	t.Cleanup(func() { host.Close() })
	return host
}

// PinDir returns a directory, not yet created, in a BPF file system that ends
// with the test. Child processes can use it too.
func PinDir(t testing.TB) string {
	t.Helper()
	RequireRoot(t)
	bpffs, err := netlab.NewBPFFS()
	requirePermitted(t, err)
	t.Cleanup(func() { bpffs.Close() })
	return filepath.Join(bpffs.Path(), "cutwater")
}

// requirePermitted skips where root is not enough, as in most containers.
func requirePermitted(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, os.ErrPermission) {
		Skip(t, "needs CAP_SYS_ADMIN: "+err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// NIC is the name of the interface on both hosts of a Network.
const NIC = "lab0"

// The addresses of a Network. The client host has two in each family; the IPv6
// ones lie in different /64s, so that banning one leaves the other alone. A
// socket that is not bound sends from Client4 or Client6.
var (
	Server4    = netip.MustParseAddr("198.18.0.1")
	Client4    = netip.MustParseAddr("198.18.0.2")
	Bystander4 = netip.MustParseAddr("198.18.0.3")
	Server6    = netip.MustParseAddr("2001:db8::1")
	Client6    = netip.MustParseAddr("2001:db8:0:2::2")
	Bystander6 = netip.MustParseAddr("2001:db8:0:3::3")
)

// Network is two hosts on one cable.
type Network struct{ Server, Client *netlab.Host }

// NewNetwork returns two connected hosts that end with the test.
func NewNetwork(t testing.TB) Network {
	t.Helper()
	network := Network{Server: NewHost(t), Client: NewHost(t)}
	network.Connect(t, 1500)
	return network
}

// Connect lays the cable, which a test may have removed with Unplug.
func (n Network) Connect(t testing.TB, mtu int) {
	t.Helper()
	// Among equal IPv6 addresses, the kernel sends from the one added last.
	err := netlab.Connect(
		netlab.End{Host: n.Server, NIC: NIC, MTU: mtu, Addresses: onLink(Server4, Server6)},
		netlab.End{Host: n.Client, NIC: NIC, MTU: mtu, Addresses: onLink(Client4, Bystander4, Bystander6, Client6)},
	)
	if err != nil {
		t.Fatal(err)
	}
}

// Unplug removes the NIC from both hosts.
func (n Network) Unplug(t testing.TB) {
	t.Helper()
	link, err := n.Server.Netlink.LinkByName(NIC)
	if err == nil {
		err = n.Server.Netlink.LinkDel(link)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func onLink(addresses ...netip.Addr) (prefixes []netip.Prefix) {
	for _, address := range addresses {
		bits := 48
		if address.Is4() {
			bits = 16
		}
		prefixes = append(prefixes, netip.PrefixFrom(address, bits))
	}
	return prefixes
}
