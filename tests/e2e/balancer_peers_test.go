package e2e_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

const balancedPort = 7000

var (
	balancedAddresses = map[string]netip.Addr{"IPv4": netip.MustParseAddr("198.19.0.80"), "IPv6": netip.MustParseAddr("2001:db8:ffff::80")}
	healthPorts       = map[string]int{"tcp": 7001, "udp": 7002} // by the balancer's protocol
)

// farm is a client, a Cutwater node and backends, each in a namespace, around a router:
//
//	client ── outside ── router ── near ── nodes, and backends for direct return
//	                        └───── far ─── backends for IPIP
type farm struct {
	t                       *testing.T
	name, protocol, forward string
	service                 netip.AddrPort
	site                    *rig.Site
	outside, near           *rig.Link
	backendsLink            *rig.Link
	client                  rig.Machine
	backends                []*farmBackend // by number
	listed                  []*farmBackend // in the configuration's order
}

// eachFarm runs the test with direct return for TCP and UDP, over IPv4 and IPv6.
func eachFarm(t *testing.T, test func(*testing.T, *farm)) {
	t.Parallel()
	for _, protocol := range []string{"tcp", "udp"} {
		t.Run(protocol, func(t *testing.T) { eachFarmOf(t, protocol, test) })
	}
}

func eachFarmOf(t *testing.T, protocol string, test func(*testing.T, *farm)) {
	t.Parallel()
	for name, address := range balancedAddresses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFarm(t, protocol, address))
		})
	}
}

// newFarm has no node and no backend yet. Backends will join the near link.
func newFarm(t *testing.T, protocol string, address netip.Addr) *farm {
	t.Helper()
	site := rig.NewSite(t)
	rig.Program(t, "sysctl")
	f := &farm{
		t: t, name: "farm", protocol: protocol, forward: "dsr", service: netip.AddrPortFrom(address, balancedPort),
		site: site, outside: site.AddLink(), near: site.AddLink(),
	}
	f.client, f.backendsLink = f.outside.AddMachine(), f.near
	return f
}

// addressOf is the machine's address in the service's family.
func (f *farm) addressOf(machine rig.Machine) netip.Addr {
	if f.service.Addr().Is4() {
		return machine.IPv4
	}
	return machine.IPv6
}

// headerSize is that of the family's IP header.
func (f *farm) headerSize() int {
	if f.service.Addr().Is4() {
		return 20
	}
	return 40
}

// datagramFilling is the UDP payload that makes a packet of that size.
func (f *farm) datagramFilling(size int) int { return size - f.headerSize() - 8 }

const balancing = `
interfaces: [{name: lab0, mode: native}]
engine: {workers: 1}
balancers:
`

func (f *farm) configuration() string { return balancing + f.balancer() }

// balancer is the farm's item in the configuration, with every backend so far.
func (f *farm) balancer() string {
	var servers []string
	for _, b := range f.listed {
		servers = append(servers, fmt.Sprintf("{address: %q, weight: %d}", b.address, b.weight))
	}
	return fmt.Sprintf(`
  - name: %s
    address: "%s"
    protocol: %s
    forward: %s
    servers: [%s]
    health: {port: %d, every: 200ms, timeout: 20s}
`, f.name, f.service, f.protocol, f.forward, strings.Join(servers, ", "), healthPorts[f.protocol])
}

type farmNode struct {
	*rig.Appliance
	rig.Machine
}

// startNode starts an appliance on the near link, and routes the service to it.
func (f *farm) startNode() farmNode {
	f.t.Helper()
	machine := f.near.AddMachine()
	node := farmNode{machine.Cutwater("%s", f.configuration()), machine}
	for _, b := range f.backends {
		node.awaitHealth(b, true)
	}
	f.routeTo(node)
	return node
}

func (f *farm) routeTo(node farmNode) {
	f.t.Helper()
	f.site.Router.Script("ip route replace %s via %s", f.service.Addr(), f.addressOf(node.Machine))
}

// farmServer follows the documented JSON of a balancer's server.
type farmServer struct {
	Server, Error    string
	Healthy, Drained bool
	Packets, Bytes   uint64
}

func (n farmNode) server(b *farmBackend) farmServer {
	b.t.Helper()
	type answer struct {
		Balancers []struct{ Servers []farmServer }
	}
	for _, balancer := range rig.Read[answer](n.Appliance, "upstreams").Balancers {
		for _, server := range balancer.Servers {
			if server.Server == b.address {
				return server
			}
		}
	}
	b.t.Fatalf("upstreams does not list %s", b.address)
	return farmServer{}
}

func (n farmNode) awaitHealth(b *farmBackend, healthy bool) {
	b.t.Helper()
	must.Eventually(b.t, fmt.Sprintf("%s to be healthy: %t", b.address, healthy), func() bool { return n.server(b).Healthy == healthy })
}

// farmBackend is an echo server that adds its number to every byte, which tells
// a client both who answered and that nothing was damaged.
type farmBackend struct {
	rig.Machine
	farm    *farm
	t       *testing.T
	address string
	number  byte
	weight  int
	sockets []io.Closer
}

// addBackends starts a backend for each weight, and returns the last.
func (f *farm) addBackends(weights ...int) (b *farmBackend) {
	f.t.Helper()
	for _, weight := range weights {
		machine := f.backendsLink.AddMachine()
		machine.Script("%s", f.backendSetUp())
		b = f.serveOn(machine, weight)
	}
	return b
}

// serveOn starts a backend on a machine that is set up.
func (f *farm) serveOn(machine rig.Machine, weight int) *farmBackend {
	f.t.Helper()
	b := &farmBackend{Machine: machine, farm: f, t: f.t, address: f.addressOf(machine).String(), number: byte(len(f.backends)), weight: weight}
	b.start()
	f.backends, f.listed = append(f.backends, b), append(f.listed, b)
	return b
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// backendSetUp is the manual's own commands for this mode and family, so that they cannot go stale.
func (f *farm) backendSetUp() string {
	f.t.Helper()
	manual, err := os.ReadFile("../../docs/guide/balancers.md")
	must.Succeed(f.t, err)
	heading, example := map[string]string{"dsr": "### Direct return\n", "ipip": "### IPIP\n"}[f.forward], "2001:db8::53"
	if f.service.Addr().Is4() {
		example = "198.51.100.53"
	}
	_, section, _ := strings.Cut(string(manual), heading)
	section, _, _ = strings.Cut(section, "\n#")
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		if strings.Contains(block[1], example) {
			// The guest's modprobe is not on its PATH.
			return strings.NewReplacer(example, f.service.Addr().String(), "modprobe", "$(cat /proc/sys/kernel/modprobe)").Replace(block[1])
		}
	}
	f.t.Fatalf("the manual has no commands for %s under %s", example, heading)
	return ""
}

func (b *farmBackend) start() {
	b.t.Helper()
	if b.farm.protocol == "udp" {
		socket := b.ListenUDP(b.farm.service.String())
		b.sockets = append(b.sockets, socket)
		go b.echoDatagrams(socket)
	} else {
		b.accept(b.farm.service.String(), b.echoStream)
	}
	b.accept(net.JoinHostPort(b.address, fmt.Sprint(healthPorts[b.farm.protocol])), func(net.Conn) {})
}

// kill closes the backend's listening sockets.
func (b *farmBackend) kill() {
	for _, socket := range b.sockets {
		socket.Close()
	}
	b.sockets = nil
}

func (b *farmBackend) accept(address string, serve func(net.Conn)) {
	listener := b.Listen(address)
	b.sockets = append(b.sockets, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				defer context.AfterFunc(b.t.Context(), func() { conn.Close() })()
				serve(conn)
			}()
		}
	}()
}

func (b *farmBackend) echoStream(conn net.Conn) {
	for buffer := make([]byte, 8<<10); ; {
		length, err := conn.Read(buffer)
		if err != nil {
			return
		}
		_, _ = conn.Write(b.stamp(buffer[:length])) // The client reports what is missing.
	}
}

func (b *farmBackend) echoDatagrams(socket rig.Datagrams) {
	for buffer := make([]byte, 8<<10); ; {
		length, client, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		_, _ = socket.WriteTo(b.stamp(buffer[:length]), client) // The client reports what is missing.
	}
}

func (b *farmBackend) stamp(message []byte) []byte {
	for i := range message {
		message[i] += b.number
	}
	return message
}

// farmFlow is a connection or a connected UDP socket, with the backend that answered it first.
type farmFlow struct {
	net.Conn
	backend *farmBackend
}

// open starts flows that last until the test ends, so that no later one takes
// their ports and with them their places in the flow table.
func (f *farm) open(count int) (flows []farmFlow) {
	f.t.Helper()
	for range count {
		var conn net.Conn
		if f.protocol == "udp" {
			conn = f.client.DialUDP(f.service.String()).UDPConn
		} else {
			conn = f.client.Connect(f.service.String(), nil).Conn
		}
		backend, err := f.exchange(conn, 16)
		must.Succeed(f.t, err)
		flows = append(flows, farmFlow{conn, backend})
	}
	return flows
}

// exchange has that many bytes echoed, and returns by whom. It never repeats a datagram.
func (f *farm) exchange(conn net.Conn, size int) (*farmBackend, error) {
	sent, got := make([]byte, size), make([]byte, size)
	for i := range sent {
		sent[i] = byte(rand.Uint32())
	}
	if err := conn.SetDeadline(time.Now().Add(rig.Patience)); err != nil {
		return nil, err
	}
	written := make(chan error, 1)
	go func() {
		_, err := conn.Write(sent)
		written <- err
	}()
	_, err := io.ReadFull(conn, got)
	if err = errors.Join(err, <-written); err != nil {
		return nil, err
	}
	number := int(got[0] - sent[0])
	if number >= len(f.backends) || !bytes.Equal(got, f.backends[number].stamp(sent)) {
		return nil, fmt.Errorf("the echo to %s is damaged", conn.LocalAddr())
	}
	return f.backends[number], nil
}

// wantKept checks that each flow still works, and with its first backend.
func (f *farm) wantKept(after string, flows []farmFlow) {
	f.t.Helper()
	for _, flow := range flows {
		backend, err := f.exchange(flow, 16)
		if err != nil {
			f.t.Fatalf("after %s, a flow to %s broke: %v", after, flow.backend.address, err)
		}
		if backend != flow.backend {
			f.t.Fatalf("after %s, a flow moved from %s to %s", after, flow.backend.address, backend.address)
		}
	}
}

// wantDroppedAs checks that a new flow meets silence, and that the node counts it under that reason.
func (f *farm) wantDroppedAs(reason string, node farmNode) {
	f.t.Helper()
	if f.protocol == "tcp" {
		wantDroppedAs(f.t, reason, node.Appliance, f.client.Host, f.service.String())
		return
	}
	before := node.Stats()
	f.client.DialUDP(f.service.String()).Send("anyone?")
	must.Eventually(f.t, "XDP to count a drop as "+reason, func() bool { return node.Stats().Drops[reason] > before.Drops[reason] })
	if now := node.Stats().Packets.Forwarded; now != before.Packets.Forwarded {
		f.t.Errorf("forwarded went from %d to %d", before.Packets.Forwarded, now)
	}
}

// split parts the flows of one backend from the others.
func (b *farmBackend) split(flows []farmFlow) (own, others []farmFlow) {
	for _, flow := range flows {
		if flow.backend == b {
			own = append(own, flow)
		} else {
			others = append(others, flow)
		}
	}
	return own, others
}

func (b *farmBackend) count(flows []farmFlow) int {
	own, _ := b.split(flows)
	return len(own)
}
