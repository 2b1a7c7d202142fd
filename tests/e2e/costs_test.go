//go:build !race

package e2e_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// A cost bounds what one step of one serial client takes from the built binary. Lower a bound with each gain.
type cost struct {
	name          string
	protocol      rig.Protocol
	path          string
	newConnection bool
	allocations   float64
	calls         tally // by system call; any other has a bound of 0
}

var proxied = tally{"recvfrom": 2, "sendto": 2}

// crypto/tls allocates once for each read of its connection.
//
// Timing decides how a handshake's messages arrive, and who closes first. Those bounds are for the worst order.
var costs = []cost{
	{name: "a request", protocol: rig.HTTP1, path: "/", calls: proxied},
	{name: "a request over TLS", protocol: rig.HTTPS1, path: "/", allocations: 1, calls: proxied},
	{name: "a request over HTTP2", protocol: rig.H2, path: "/", allocations: 1, calls: proxied},
	{name: "a request with a limit and a log", protocol: rig.HTTP1, path: "/limited", calls: proxied},
	{name: "a file", protocol: rig.HTTP1, path: "/file.txt", calls: tally{"recvfrom": 1, "newfstatat": 1, "sendto": 1}},
	{
		name: "a PHP script", protocol: rig.HTTP1, path: "/hello.php", allocations: 6,
		calls: tally{"recvfrom": 3, "newfstatat": 1, "socket": 1, "connect": 1, "epoll_ctl": 1, "getsockopt": 1, "sendto": 2, "shutdown": 1, "close": 1},
	},
	{name: "a connection", protocol: rig.HTTP1, path: "/", newConnection: true, allocations: 6, calls: connecting(proxied)},
	{
		name: "a connection over TLS", protocol: rig.HTTPS1, path: "/", newConnection: true, allocations: 16,
		calls: connecting(tally{"recvfrom": 6, "sendto": 4, "getsockopt": 1, "setsockopt": 1}),
	},
	{
		name: "a connection over HTTP2", protocol: rig.H2, path: "/", newConnection: true, allocations: 39,
		calls: connecting(tally{"recvfrom": 9, "sendto": 7, "getsockopt": 1, "setsockopt": 1}),
	},
}

// connecting adds the calls that begin and end a connection.
func connecting(calls tally) tally {
	all := tally{"accept4": 1, "getsockname": 1, "epoll_ctl": 1, "shutdown": 1, "ioctl": 1, "close": 1}
	maps.Copy(all, calls)
	return all
}

const (
	costSteps = 100
	// slack is how often in a step something may happen unnoticed. It covers what happens by the clock.
	slack = 0.4
	// costAttempts lets a busy machine disturb some batches. What the code always does is in every one.
	costAttempts = 5
)

// A tally counts things by name.
type tally map[string]float64

// forEachStep returns how much each count has grown in a step, unless that is within the slack.
func (t tally) forEachStep(before tally) tally {
	grown := tally{}
	for name, count := range t {
		grown[name] = (count - before[name]) / costSteps
	}
	maps.DeleteFunc(grown, func(_ string, count float64) bool { return count <= slack })
	return grown
}

// A costMeter starts an appliance under a wrapper, and reads its counts.
type costMeter struct {
	driver  string
	wrapper []string
	read    func(*rig.Appliance) tally
	within  func(cost, tally) error
}

func (m costMeter) checkAll(t *testing.T) {
	host, certificate, root := rig.Loopback(t), rig.NewCertificate(t), rig.TempDir(t)
	rig.WriteFile(t, root, "file.txt", "hello")
	rig.WriteFile(t, root, "hello.php", "hello")
	settled := time.After(time.Second) // A younger file is not served from memory.
	addresses := map[bool]string{false: rig.FreeAddress(), true: rig.FreeAddress()}
	routes := fmt.Sprintf(`[
      {path: /file.txt, access_log: none, files: {root: %q}},
      {path: /limited, limit: {requests: 1000000/s}, proxy: "http://%s"},
      {path: /hello.php, access_log: none, php: {root: %[1]q, server: %[3]q}},
      {access_log: none, proxy: "http://%[2]s"}]`, root, host.Serve(hello), host.PHP(1).URL)
	appliance := host.Install()
	appliance.Configure(`
engine: {driver: %s, workers: 1}
metrics: %q
access_log: {path: %q}
listeners:
  - {address: %q, routes: %s}
  - {address: %q, routes: %[5]s, tls: %[7]s}
`, m.driver, rig.FreeAddress(), os.DevNull, addresses[false], routes, addresses[true], certificate.YAML())
	appliance.StartUnder(m.wrapper...)
	<-settled

	for _, c := range costs {
		t.Run(c.name, func(t *testing.T) {
			batch := c.batch(t, addresses[c.protocol.Secure], certificate)
			batch() // It fills the pools.
			var err error
			for range costAttempts {
				before := m.read(appliance)
				batch()
				counts := m.read(appliance).forEachStep(before)
				t.Log(counts)
				if err = m.within(c, counts); err == nil {
					return
				}
			}
			t.Error(err)
		})
	}
}

// batch returns a function that takes costSteps steps, one after another.
func (c cost) batch(t *testing.T, address string, certificate rig.Certificate) func() {
	var client rig.Client
	step := func() {
		if c.newConnection || client.ClientConn == nil {
			client = c.protocol.Connect(t, address, certificate)
		}
		request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, c.protocol.URL(rig.ServerName, c.path), nil))
		request.Close = c.newConnection && c.protocol.Major == 1
		must.Succeed(t, check("hello")(rig.Whole(client.RoundTrip(request))))
		if c.newConnection {
			client.Close()
		}
	}
	return func() {
		for range costSteps {
			step()
		}
	}
}
