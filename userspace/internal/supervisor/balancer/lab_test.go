package balancer

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The lab's other host plays every server and gateway.
var (
	first, second = testhost.Client4, testhost.Bystander4
	remote        = netip.MustParseAddr("198.19.1.1")
)

// A lab is a node with a real datapath, which outlives each Set.
type lab struct {
	*testing.T
	testhost.Network
	*Set
	datapath  *loader.Datapath
	stateDir  string
	balancers []config.Balancer // the last that were installed
}

func inLab(t *testing.T, test func(*lab)) {
	t.Parallel()
	l := &lab{T: t, Network: testhost.NewNetwork(t), stateDir: t.TempDir()}
	l.must(l.Server.Do(func() (err error) {
		if l.datapath, err = loader.Open(""); err != nil {
			return err
		}
		defer l.datapath.Close()
		l.restart()
		defer func() { l.Reset() }()
		test(l)
		return nil
	}))
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

// restart replaces the Set with one that knows nothing.
func (l *lab) restart() {
	if l.Set != nil {
		l.Reset()
	}
	l.Set = New(Options{StateDir: l.stateDir, dial: l.Server.DialContext})
}

// farm returns a balancer of that name with these servers and further keys.
func (l *lab) farm(keys string, servers ...netip.Addr) []config.Balancer {
	l.Helper()
	address := "198.19.0.80:80"
	if servers[0].Is6() {
		address = "[2001:db8:ffff::80]:80"
	}
	text := fmt.Sprintf("interfaces: lab0\nbalancers: {name: farm, address: %q, servers: %s, %s}",
		address, strings.ReplaceAll(fmt.Sprintf("%q", servers), " ", ", "), keys)
	c, err := config.Parse(config.Sources{Main: "edge.yaml", Files: map[string][]byte{"edge.yaml": []byte(text)}})
	l.must(err)
	return c.Balancers
}

func (l *lab) install(wanted []config.Balancer) {
	l.Helper()
	l.must(l.Install(l.datapath, l.balancers, wanted, func(balancers []loader.Balancer) error {
		return l.datapath.Apply(loader.Policy{Balancers: balancers})
	}))
	l.balancers = wanted
}

func (l *lab) run(wanted []config.Balancer) {
	l.Helper()
	l.install(wanted)
	l.Watch()
}

// inKernel reads a server of the first balancer back from the kernel.
func (l *lab) inKernel(server netip.Addr) loader.ServerState {
	l.Helper()
	running, err := l.datapath.Balancers()
	l.must(err)
	servers := running[0].Servers
	return servers[slices.IndexFunc(servers, func(s loader.ServerStats) bool { return s.Address == server })].ServerState
}

func (l *lab) want(server netip.Addr, admits loader.Admission) {
	l.Helper()
	if got := l.inKernel(server).Admits; got != admits {
		l.Fatalf("%s has the admission %d, want %d; warnings: %s", server, got, admits, l.warnings())
	}
}

func (l *lab) await(server netip.Addr, admits loader.Admission) {
	l.Helper()
	must.Eventually(l, fmt.Sprint(server, " has the admission ", admits), func() bool { return l.inKernel(server).Admits == admits })
}

func (l *lab) warnings() string {
	_, warnings := l.Status([]report.Interface{{Name: testhost.NIC}})
	return fmt.Sprint(warnings)
}

// listen makes a server pass probes of port 80 until it is closed.
func (l *lab) listen(server netip.Addr) net.Listener {
	l.Helper()
	listener, err := l.Client.Listen("tcp", netip.AddrPortFrom(server, 80).String())
	l.must(err)
	l.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener
}

// nics returns the node's end of the cable, and the other.
func (l *lab) nics() (ours, theirs netlink.Link) {
	l.Helper()
	ours, err := l.Server.Netlink.LinkByName(testhost.NIC)
	l.must(err)
	theirs, err = l.Client.Netlink.LinkByName(testhost.NIC)
	l.must(err)
	return ours, theirs
}

func only(address netip.Addr) *net.IPNet { return netlink.NewIPNet(address.AsSlice()) }

func wantText(t testing.TB, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("got %v, want %q in it", got, part)
		}
	}
}
