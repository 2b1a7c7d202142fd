package e2e_test

import (
	"bufio"
	"net/netip"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// oneLimit belongs in an edge, and takes the limit's settings.
const oneLimit = filtering + "firewall: {limits: [{name: strict, %s}]}\n"

// served reports whether a new connection gets in at the first try, and is answered.
func served(from rig.Host, address string) bool {
	conn, err := from.Dial(address, moment)
	if err != nil {
		return false
	}
	defer conn.Close()
	return check("hello")((&rig.Conn{Conn: conn, Reader: bufio.NewReader(conn)}).Get("/")) == nil
}

// occupy opens connections, each of which the engine has served.
func occupy(t *testing.T, from rig.Host, address string, count int) (open []*rig.Conn) {
	t.Helper()
	for range count {
		conn := from.Connect(address, nil)
		wantBodyOn(t, conn, "hello")
		open = append(open, conn)
	}
	return open
}

func TestPacketLimitAdmitsItsBurstFromEachSource(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		const burst, sent = 20, 100
		dns, other := e.server.ListenUDP(e.port(53)), e.server.ListenUDP(e.port(54))
		appliance := e.server.Cutwater(oneLimit, "protocol: udp, ports: 53, packets: 20/m")

		neighbour := e.client.DialUDP(e.port(54))
		neighbour.Send("first") // Datagrams that wait for the server's MAC address could be overtaken.
		other.Expect("first")
		flooder, start := e.client.DialUDP(e.port(53)), time.Now()
		for range sent {
			flooder.Send("flood")
		}
		neighbour.Send("another port")
		other.Expect("another port")

		stats := appliance.Stats()
		dropped := stats.Drops["packet_rate"]
		admitted, earned := sent-int(dropped), int(burst*time.Since(start).Minutes())
		if admitted < burst*9/10 || admitted > burst*11/10+earned || stats.Hit("limit", "strict") != dropped {
			t.Fatalf("%d of %d were admitted, want about %d: %+v", admitted, sent, burst, stats)
		}
		for range admitted {
			dns.Expect("flood")
		}
		e.bystander.DialUDP(e.port(53)).Send("another source")
		dns.Expect("another source")
		wantBalance(t, appliance)
	})
}

func TestNewConnectionLimitDropsTheExcessAndSparesOpenConnections(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		e.server.Listen(":22")
		appliance := e.server.Cutwater(oneLimit, "new_connections: {rate: 1/m, burst: 3}")
		open := occupy(t, e.client, e.port(80), 3)

		wantDroppedAs(t, "connection_rate", appliance, e.client, e.port(80))
		if why := wantWhy(t, appliance, e.family.client, "drop", "connection_rate"); why.Name != "strict" {
			t.Errorf("why is %+v", why)
		}
		wantBodyOn(t, open[0], "hello")
		must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
		wantBody(t, e.bystander, e.port(80), "hello")
		if bans := appliance.Bans(); len(bans) != 0 {
			t.Errorf("a limit with no ban made %+v", bans)
		}
	})
}

func TestSourceOverItsOpenConnectionsIsMarkedUntilItClosesSome(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		e.server.Listen(":22")
		appliance := e.server.Cutwater(oneLimit, "connections: 3")
		open := occupy(t, e.client, e.port(80), 3)

		// The engine refuses the excess until its mark reaches XDP.
		must.Eventually(t, "XDP to drop the excess", func() bool {
			if served(e.client, e.port(80)) {
				t.Fatal("a fourth connection was served")
			}
			return appliance.Stats().Drops["connections"] > 0
		})
		wantBodyOn(t, open[0], "hello")
		must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
		wantBody(t, e.bystander, e.port(80), "hello")

		for _, conn := range open {
			conn.Close()
		}
		must.Eventually(t, "the mark to lift", func() bool { return served(e.client, e.port(80)) })
		wantBalance(t, appliance)
	})
}

func TestSourceThatKeepsReachingALimitIsBannedFromOurListenersOnly(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		e.server.Listen(":22")
		appliance := e.server.Cutwater(oneLimit, "new_connections: 3/s, ban: 10m, ban_after: 2")
		stop := repeat(t, func() error {
			_ = e.client.Knock(e.port(80), 20*time.Millisecond) // Most are dropped.
			return nil
		})
		must.Eventually(t, "a ban", func() bool { return len(appliance.Bans()) > 0 })
		stop()

		ban, source := onlyBan(t, appliance), netip.PrefixFrom(e.family.client, e.family.automaticBits).Masked()
		if ban.Prefix != source.String() || ban.Origin != "limit" || ban.Scope != "service" || ban.Expires == nil || time.Until(*ban.Expires) > 10*time.Minute {
			t.Errorf("the ban is %+v", ban)
		}
		wantDropped(t, appliance, e.client, e.port(80))
		must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
		wantBody(t, e.bystander, e.port(80), "hello")
	})
}

func TestOrdinaryUserEnforcesConnectionLimitsAtAccept(t *testing.T) {
	t.Parallel()
	host, few, slow := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	exempt := netip.MustParseAddr("127.0.0.66")
	client, bystander := host.From(netip.MustParseAddr("127.0.0.77")), host.From(netip.MustParseAddr("127.0.0.78"))
	host.AsOrdinaryUser().Cutwater("listeners:\n"+responding+responding+`
firewall:
  allow: [%s]
  limits:
    - {name: few, ports: %d, connections: 2}
    - {name: slow, ports: %d, new_connections: {rate: 1/m, burst: 2}}
`, few, "hello", slow, "hello", exempt, netip.MustParseAddrPort(few).Port(), netip.MustParseAddrPort(slow).Port())

	for _, address := range []string{few, slow} {
		open := occupy(t, client, address, 2)
		wantReset(t, client, address)
		wantBodyOn(t, open[0], "hello")
		wantBody(t, bystander, address, "hello")
		occupy(t, host.From(exempt), address, 4)
		open[0].Close()
	}
	must.Eventually(t, "a closed connection to make room", func() bool { return served(client, few) })
	wantReset(t, client, slow)
}
