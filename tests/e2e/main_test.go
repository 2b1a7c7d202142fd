// Package e2e_test tests the built binary from outside, as its operators and clients meet it.
package e2e_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestMain(m *testing.M) {
	remove, err := rig.Prepare()
	if err != nil {
		log.Fatal(err)
	}
	defer remove()
	m.Run()
}

// Configurations that several tests share. The first takes a listener's address
// and an origin's; the second belongs in an edge.
const (
	proxying = `
listeners:
  - address: "%s"
    routes: [{proxy: "http://%s"}]
`
	filtering = `
interfaces: [{name: lab0, mode: native}]
listeners:
  - address: ":80"
    routes: [{respond: {status: 200, body: hello}}]
`
)

// moment is how long a connection that should meet silence is given. It is less
// than the first retransmission's delay, so each attempt is one packet.
const moment = 150 * time.Millisecond

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

// family holds an edge's addresses in one version of IP.
type family struct {
	name                      string
	server, client, bystander netip.Addr
	automaticBits             int // the length of an automatic ban
}

var (
	ipv4 = family{"IPv4", testhost.Server4, testhost.Client4, testhost.Bystander4, 32}
	ipv6 = family{"IPv6", testhost.Server6, testhost.Client6, testhost.Bystander6, 64}
)

// edge is a server's namespace and its clients', on one cable.
type edge struct {
	family                    family
	server, client, bystander rig.Host
}

func newEdge(t *testing.T, f family) edge {
	t.Helper()
	network := testhost.NewNetwork(t)
	outside := rig.Inside(t, network.Client)
	return edge{f, rig.Inside(t, network.Server), outside.From(f.client), outside.From(f.bystander)}
}

// port is the server's address at that port.
func (e edge) port(port uint16) string { return netip.AddrPortFrom(e.family.server, port).String() }

func eachFamily(t *testing.T, test func(*testing.T, edge)) {
	t.Parallel()
	for _, f := range []family{ipv4, ipv6} {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			test(t, newEdge(t, f))
		})
	}
}

func eachDriver(t *testing.T, test func(t *testing.T, driver string)) {
	t.Parallel()
	for _, driver := range []string{"io_uring", "epoll"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			if driver == "io_uring" {
				requireRing(t)
			}
			test(t, driver)
		})
	}
}

// wantBody checks that a new connection to the address gets a 200 with this body.
func wantBody(t *testing.T, from rig.Host, address, body string) {
	t.Helper()
	must.Succeed(t, check(body)(from.Get(address, "/")))
}

// wantBodyOn is wantBody for a connection that is already open.
func wantBodyOn(t *testing.T, conn *rig.Conn, body string) {
	t.Helper()
	must.Succeed(t, check(body)(conn.Get("/")))
}

func check(body string) func(rig.Reply, error) error {
	return func(reply rig.Reply, err error) error {
		if err == nil && (reply.Status != http.StatusOK || reply.Body != body) {
			err = fmt.Errorf("got %d %.100q, want 200 %.100q", reply.Status, reply.Body, body)
		}
		return err
	}
}

// wantDropped checks that a connection meets silence, and that XDP counts it under a ban.
func wantDropped(t *testing.T, appliance *rig.Appliance, from rig.Host, address string) {
	t.Helper()
	wantDroppedAs(t, "ban", appliance, from, address)
}

// wantDroppedAs is wantDropped for any reason.
func wantDroppedAs(t *testing.T, reason string, appliance *rig.Appliance, from rig.Host, address string) {
	t.Helper()
	before := appliance.Stats().Drops[reason]
	must.Eventually(t, "XDP to count a drop as "+reason, func() bool {
		if err := from.Knock(address, moment); !rig.IsTimeout(err) {
			t.Fatalf("connecting to %s gave %v, want silence", address, err)
		}
		return appliance.Stats().Drops[reason] > before
	})
}

// wantReset checks that the engine ends a new connection without an answer.
func wantReset(t *testing.T, from rig.Host, address string) {
	t.Helper()
	if reply, err := from.Get(address, "/"); err == nil || rig.IsTimeout(err) {
		t.Fatalf("got %d, %v, want the connection closed", reply.Status, err)
	}
}

// wantWhy checks the verdict on an address, and what decides it.
func wantWhy(t *testing.T, appliance *rig.Appliance, address netip.Addr, verdict, reason string, flags ...string) rig.Why {
	t.Helper()
	why := appliance.Why(append(flags, address.String())...)
	if why.Verdict != verdict || why.Reason != reason {
		t.Errorf("why %s %v is %+v, want %s %s", address, flags, why, verdict, reason)
	}
	return why
}

// wantBalance checks that each packet is counted once, whatever became of it.
func wantBalance(t *testing.T, appliance *rig.Appliance) {
	t.Helper()
	stats := appliance.Stats()
	var drops uint64
	for _, count := range stats.Drops {
		drops += count
	}
	if p := stats.Packets; p.Received != p.Passed+p.Dropped+p.Forwarded+p.Answered || p.Dropped != drops {
		t.Errorf("the counters do not add up: %+v", stats)
	}
	// The interface has a counter of its own, which a packet in flight may put ahead.
	must.Eventually(t, "the verdicts to add up to the interface's count", func() bool {
		stats := appliance.Stats()
		return stats.Interfaces[0].Packets == stats.Packets.Received
	})
}

// wantFailure checks a command's exit status, and that its message has all these parts.
func wantFailure(t *testing.T, result rig.Result, status int, parts ...string) {
	t.Helper()
	if result.Status != status {
		t.Fatalf("want status %d from %v", status, result)
	}
	wantText(t, result.Stderr, parts...)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func onlyBan(t *testing.T, appliance *rig.Appliance) rig.Ban {
	t.Helper()
	bans := appliance.Bans()
	if len(bans) != 1 {
		t.Fatalf("want one ban, got %+v", bans)
	}
	return bans[0]
}
