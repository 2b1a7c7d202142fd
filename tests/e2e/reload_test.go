package e2e_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// responding is a listener to append to a configuration. It takes an address and a body.
const responding = `  - {address: "%s", routes: [{respond: {status: 200, body: %s}}]}` + "\n"

func TestReloadUnderLoadLosesNothing(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, address, extra := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
		base := "engine: {driver: " + driver + ", workers: %d}" + fmt.Sprintf(proxying, address, host.Serve(hello))
		appliance := host.Cutwater(base, 2)
		appliance.Do("ban", "198.19.0.7")
		engine := appliance.Status().Engine.PID
		stop := load(t, host, address)

		var extraRequests uint64
		for round, workers := range []int{4, 1, 3, 3, 1, 2} {
			text, body := fmt.Sprintf(base, workers), fmt.Sprint("round", round)
			withExtra := round%3 != 2
			if withExtra {
				text += fmt.Sprintf(responding, extra, body)
			}
			appliance.Configure("%s", text)
			appliance.Do("reload")

			if now := appliance.Status().Engine; now.PID != engine || now.Workers != workers {
				t.Fatalf("the engine is %+v, want process %d with %d workers", now, engine, workers)
			}
			if withExtra {
				wantBody(t, host, extra, body)
				extraRequests++
			} else if err := host.Knock(extra, rig.Patience); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Fatalf("connecting to a removed listener gave %v", err)
			}
		}

		if sent, counted := stop()+extraRequests, appliance.Stats().HTTP.Requests; counted != sent {
			t.Errorf("stats counts %d of %d requests", counted, sent)
		}
		onlyBan(t, appliance)
	})
}

func TestHangupReloads(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Cutwater("listeners:\n"+responding, address, "old")
	conn := host.Connect(address, nil)
	wantBodyOn(t, conn, "old")

	appliance.Configure("listeners:\n"+responding, address, "new")
	appliance.Daemon.Signal(syscall.SIGHUP)
	must.Eventually(t, "the new route on the old connection", func() bool {
		reply, err := conn.Get("/")
		must.Succeed(t, err)
		return reply.Body == "new"
	})
}

func TestFailedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	host, address, extra := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	taken := host.Listen(rig.FreeAddress()).Addr().String()
	appliance := host.Cutwater("listeners:\n"+responding, address, "hello")
	load(t, host, address)

	// Each file begins with two good changes, which must not take effect either.
	changed := fmt.Sprintf("listeners:\n"+responding+responding, address, "changed", extra, "extra")
	for _, bad := range []struct {
		ending string
		status int
		names  []string
	}{
		{"enginee: {workers: 1}\n", 2, []string{appliance.ConfigFile + ":4", "enginee"}},
		{"engine: {workers: [\n", 2, []string{appliance.ConfigFile + ":"}},
		{fmt.Sprintf(responding, taken, "taken"), 1, []string{taken}},
	} {
		appliance.Configure("%s", changed+bad.ending)
		wantFailure(t, appliance.Try("reload"), bad.status, bad.names...)
		wantBody(t, host, address, "hello")
		if err := host.Knock(extra, rig.Patience); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("connecting to the refused file's listener gave %v", err)
		}
	}
}

func TestFailedReloadThatAddsSocketsLosesNoConnection(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, address := rig.Loopback(t), rig.FreeAddress()
		taken := host.Listen(rig.FreeAddress()).Addr().String()
		const base = "engine: {driver: %s, workers: %d}\nlisteners:\n" + responding
		appliance := host.Cutwater(base, driver, 1, address, "hello")
		stop := repeat(t, func() error { return check("hello")(host.Get(address, "/")) })

		// The supervisor finds the first fault, and the engine the second.
		for _, unusable := range []string{taken, "rdma://198.18.0.9:7471"} {
			appliance.Configure(base+responding, driver, 4, address, "hello", unusable, "never")
			wantFailure(t, appliance.Try("reload"), 1, appliance.ConfigFile+":4")
		}
		appliance.Configure(base, driver, 4, address, "hello")
		appliance.Do("reload")
		for range 40 { // enough to reach every socket
			wantBody(t, host, address, "hello")
		}
		stop()
	})
}

func TestReloadNarrowsAnAddressAndAddsWorkersToTheMetrics(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	const base = "engine: {workers: %d}\nmetrics: {address: %q}\nlisteners:\n" + responding
	const metrics = "127.0.0.1:9477"
	appliance := e.server.Cutwater(base, 1, metrics, ":80", "wide")
	appliance.Configure(base, 3, metrics, e.port(80), "narrow")
	appliance.Do("reload")
	for range 10 {
		wantBody(t, e.client, e.port(80), "narrow")
		_, err := bodyOf(e.server.Get(metrics, "/metrics"))
		must.Succeed(t, err)
	}
}

func TestReloadThatCannotAttachChangesNothing(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(filtering)
	appliance.Do("ban", ipv4.client.String())

	// Loopback has no native XDP.
	appliance.Configure("interfaces: [{name: lo, mode: native}]\nlisteners:\n"+responding, ":80", "changed")
	wantFailure(t, appliance.Try("reload"), 1, "lo", "native")
	wantBody(t, e.bystander, e.port(80), "hello")
	wantDropped(t, appliance, e.client, e.port(80))
}

func TestSessionsResumeAcrossReload(t *testing.T) {
	t.Parallel()
	host, address, certificate := rig.Loopback(t), rig.FreeAddress(), rig.NewCertificate(t)
	const secure = `listeners: [{address: "%s", tls: %s, routes: [{respond: {status: 200, body: %s}}]}]`
	appliance := host.Cutwater(secure, address, certificate.YAML(), "old")

	var clients []*tls.Config
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		client := certificate.Client()
		client.MaxVersion, client.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
		wantBodyOn(t, host.Connect(address, client), "old")
		clients = append(clients, client)
	}
	appliance.Configure(secure, address, certificate.YAML(), "new")
	appliance.Do("reload")
	for _, client := range clients {
		conn := host.Connect(address, client)
		wantBodyOn(t, conn, "new")
		if state := conn.Conn.(*tls.Conn).ConnectionState(); !state.DidResume {
			t.Errorf("a %s session did not resume", tls.VersionName(state.Version))
		}
	}
}
