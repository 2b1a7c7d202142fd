package e2e_test

import (
	"net/http"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestManualBanClosesOpenConnectionsAndCoversTheHost(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		e.server.Listen(":22")
		appliance := e.server.Cutwater(filtering)
		banned, innocent := e.client.Connect(e.port(80), nil), e.bystander.Connect(e.port(80), nil)
		wantBodyOn(t, banned, "hello")
		wantBodyOn(t, innocent, "hello")

		appliance.Do("ban", e.family.client.String())
		wantDropped(t, appliance, e.client, e.port(22))
		must.Succeed(t, banned.AwaitClose(rig.Patience))
		wantBodyOn(t, innocent, "hello")
	})
}

func TestFilteringOutlivesTheDaemonAndARestartAdoptsIt(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			e := newEdge(t, ipv4)
			e.server.Listen(":22")
			appliance := e.server.Cutwater(filtering)
			engine := appliance.Status().Engine.PID
			appliance.Do("ban", ipv4.client.String(), "--for", "1h")

			last := appliance.Daemon.Stop(signal)
			if signal == syscall.SIGTERM {
				wantFailure(t, last, 0, testhost.NIC, "detach")
			}
			awaitExit(t, engine)
			wantDropped(t, appliance, e.client, e.port(22))
			must.Succeed(t, e.bystander.Knock(e.port(22), rig.Patience))
			dropped := appliance.Stats().Drops["ban"]

			// A gap in the filter would let a knock through.
			stop := repeat(t, func() error { return silence(e.client, e.port(22)) })
			appliance.Start()
			stop()
			if now := appliance.Stats().Drops["ban"]; now <= dropped {
				t.Errorf("drops went from %d to %d across the restart", dropped, now)
			}
			wantDropped(t, appliance, e.client, e.port(80))
			wantBody(t, e.bystander, e.port(80), "hello")
		})
	}
}

func TestBanSurvivesARebootWithItsRemainingTime(t *testing.T) {
	t.Parallel()
	first := newEdge(t, ipv6).server.Cutwater(filtering)
	first.Do("ban", ipv6.client.String(), "--for", "1h", "--reason", "scanning", "--origin", "fail2ban")
	before := onlyBan(t, first)
	first.Daemon.Stop(syscall.SIGKILL)

	// A new namespace with no pins and the old disk is what a reboot leaves.
	e := newEdge(t, ipv6)
	second := e.server.Install()
	second.ConfigFile, second.StateDir = first.ConfigFile, first.StateDir
	second.Start()
	after := onlyBan(t, second)
	if after.Reason != "scanning" || after.Origin != "fail2ban" || after.Expires == nil || after.Expires.Sub(*before.Expires).Abs() > time.Second {
		t.Errorf("the ban was %+v and is now %+v", before, after)
	}
	wantDropped(t, second, e.client, e.port(80))
}

func TestCommandsWorkWithoutADaemon(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	e.server.Listen(":22")
	appliance := e.server.Install()
	appliance.Configure(filtering)
	client := ipv4.client.String()
	wantFailure(t, appliance.Try("status"), 1)

	appliance.Do("attach", testhost.NIC, "-c", appliance.ConfigFile)
	appliance.Do("ban", client)
	wantDropped(t, appliance, e.client, e.port(22))
	if ban := onlyBan(t, appliance); ban.Prefix != client+"/32" || ban.Scope != "host" || ban.Origin != "manual" || ban.Expires != nil {
		t.Errorf("the ban is %+v", ban)
	}
	if why := appliance.Why(client); why.Verdict != "drop" || why.Reason != "ban" {
		t.Errorf("why is %+v", why)
	}
	if stats := appliance.Stats(); stats.HTTP != nil {
		t.Errorf("http is %+v with no daemon", stats.HTTP)
	}

	appliance.Do("unban", client)
	must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))

	// No process is left to lift this one: it expires in the kernel.
	appliance.Do("ban", client, "--for", "1s")
	must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))

	appliance.Do("ban", client)
	wantDropped(t, appliance, e.client, e.port(22))
	appliance.Do("detach", "--all")
	must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
}

func TestBanOnTheHostsOwnAddressNeedsForce(t *testing.T) {
	t.Parallel()
	appliance := newEdge(t, ipv4).server.Cutwater(filtering)
	wantFailure(t, appliance.Try("ban", "198.18.0.0/24"), 1, ipv4.server.String(), "--force")
	if bans := appliance.Bans(); len(bans) != 0 {
		t.Fatalf("a refused ban was recorded: %+v", bans)
	}
	appliance.Do("ban", "198.18.0.0/24", "--force")
	onlyBan(t, appliance)
}

func TestBehindATrustedProxyTheClientIsBannedAndTheProxyIsNot(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(filtering+"trusted_proxies: [%s]\n", ipv4.client)
	wantText(t, appliance.Do("ban", ipv4.client.String()).String(), "no effect")
	appliance.Do("ban", "198.19.0.7")

	proxy := e.client.Connect(e.port(80), nil)
	for _, client := range []struct {
		address string
		status  int
	}{{"198.19.0.7", http.StatusForbidden}, {"198.19.0.8", http.StatusOK}} {
		reply, err := proxy.Exchange("GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: " + client.address + "\r\n\r\n")
		if err != nil || reply.Status != client.status {
			t.Errorf("for %s: got %d, %v, want %d", client.address, reply.Status, err, client.status)
		}
	}
}

func TestOrdinaryUserProxiesAndBansWithNoInterfaces(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	source := netip.MustParseAddr("127.0.0.77")
	client := host.From(source)
	appliance := host.AsOrdinaryUser().Cutwater(proxying, address, host.Serve(hello))
	open := client.Connect(address, nil)
	wantBodyOn(t, open, "hello")
	wantRefused := func() {
		t.Helper()
		wantReset(t, client, address)
		wantBody(t, host, address, "hello")
	}

	appliance.Do("ban", source.String(), "--force")
	wantRefused()
	must.Succeed(t, open.AwaitClose(rig.Patience))

	engine := appliance.Status().Engine.PID
	appliance.Daemon.Stop(syscall.SIGKILL)
	awaitExit(t, engine)
	appliance.Start()
	wantRefused()

	appliance.Do("unban", source.String())
	wantBody(t, client, address, "hello")
}
