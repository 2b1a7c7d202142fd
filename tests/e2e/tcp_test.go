package e2e_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// tcpRelaying takes a listener's address and a server's URL.
const tcpRelaying = `
listeners: [{address: "%s", protocol: tcp, routes: [{proxy: "%s"}]}]
`

// eachTCPPairing runs the test with and without TLS on each side, and lets it open connections.
func eachTCPPairing(t *testing.T, driver string, test func(t *testing.T, open func() (client, server tcpEnd))) {
	certificate := rig.NewCertificate(t)
	for _, pairing := range []string{"plain to plain", "tls to plain", "plain to tls", "tls to tls"} {
		t.Run(pairing, func(t *testing.T) {
			host, address := rig.Loopback(t), rig.FreeAddress()
			origin := newTCPOrigin(t, host)
			front, back := "", fmt.Sprintf(`servers: "%s"`, origin)
			if strings.HasPrefix(pairing, "tls") {
				front = ", tls: " + certificate.YAML()
			}
			if strings.HasSuffix(pairing, "tls") {
				back = fmt.Sprintf(`servers: "tcp+tls://%s", tls: {ca: %s, server_name: %s}`, origin.Addr(), certificate.CertFile, rig.ServerName)
			}
			appliance := host.Cutwater(`
engine: {driver: %s}
listeners: [{address: "%s", protocol: tcp, routes: [{proxy: app}]%s}]
upstreams: {app: {%s}}
`, driver, address, front, back)
			test(t, func() (client, server tcpEnd) {
				if client = dialTCP(t, host, address); front != "" {
					client = client.asClient(certificate.Client())
				}
				if server = origin.accept(); strings.HasSuffix(pairing, "tls") {
					server = server.asServer(certificate)
				}
				server.send("the server speaks first")
				client.expect("the server speaks first")
				return client, server
			})
			must.Eventually(t, "every connection to be let go", func() bool {
				return tcpStatsOf(appliance).Open == 0 && firstServer(appliance).Active == 0
			})
		})
	}
}

func TestTCPRelayEndsEachDirectionAlone(t *testing.T) {
	noise := make([]byte, 5<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It never fails.
	carry := func(from, to tcpEnd) {
		go func() {
			if _, err := from.Write(noise); err == nil { // Any failure shows at the other end.
				_ = from.Conn.(interface{ CloseWrite() error }).CloseWrite()
			}
		}()
		to.expect(string(noise))
		to.expectEnd(io.EOF)
	}
	eachDriver(t, func(t *testing.T, driver string) {
		eachTCPPairing(t, driver, func(_ *testing.T, open func() (client, server tcpEnd)) {
			client, server := open()
			carry(client, server)
			carry(server, client)

			client, server = open()
			carry(server, client)
			carry(client, server)
		})
	})
}

func TestTCPRelayNeverPassesACutAsACleanEnd(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		eachTCPPairing(t, driver, func(t *testing.T, open func() (client, server tcpEnd)) {
			for _, clientCuts := range []bool{true, false} {
				ends := func() (cutter, other tcpEnd) {
					if cutter, other = open(); clientCuts {
						return cutter, other
					}
					return other, cutter
				}
				cutter, other := ends()
				cutter.reset()
				other.expectEnd(syscall.ECONNRESET)

				if _, secure := cutter.Conn.(*tls.Conn); secure {
					cutter, other = ends()
					must.Succeed(t, cutter.socket.CloseWrite()) // with no close_notify
					other.expectEnd(syscall.ECONNRESET)
				}
			}
		})
	})
}

func TestTCPListenerRoutesByServerName(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, passing, ending := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
		exact, wild, rest := newTCPOrigin(t, host), newTCPOrigin(t, host), newTCPOrigin(t, host)
		ours, theirs := rig.NewCertificate(t), rig.NewCertificate(t)
		host.Cutwater(`
engine: {driver: %s}
listeners:
  - address: "%s"
    protocol: tcp
    routes: &routes [{sni: app.test, proxy: "%s"}, {sni: "*.app.test", proxy: "%s"}, {proxy: "%s"}]
  - {address: "%s", protocol: tcp, tls: %s, routes: *routes}
`, driver, passing, exact, wild, rest, ending, ours.YAML())

		for name, origin := range map[string]tcpOrigin{"app.test": exact, "APP.test": exact, "db.app.test": wild, "a.b.app.test": rest, "": rest} {
			asking := func(certificate rig.Certificate) *tls.Config {
				settings := certificate.Client()
				settings.ServerName, settings.NextProtos = name, []string{"imap"}
				settings.InsecureSkipVerify = origin != exact
				return settings
			}
			dialTCP(t, host, passing).asClient(asking(theirs)).converse(origin.accept().asServer(theirs))
			dialTCP(t, host, ending).asClient(asking(ours)).converse(origin.accept())
		}

		other := dialTCP(t, host, passing)
		other.send("S")
		rest.accept().expect("S")
	})
}

func TestTCPListenerPassesCurlThroughToItsServer(t *testing.T) {
	t.Parallel()
	host, address, origin, certificate := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress(), rig.NewCertificate(t)
	host.Nginx(origin, fmt.Sprintf(`server {
		listen %s ssl proxy_protocol; ssl_certificate %s; ssl_certificate_key %s;
		return 200 "$ssl_server_name $proxy_protocol_addr";
	}`, origin, certificate.CertFile, certificate.KeyFile))
	host.Cutwater(`
listeners: [{address: "%s", protocol: tcp, routes: [{sni: app.test, proxy: app}]}]
upstreams: {app: {servers: "tcp://%s", proxy_protocol: v2}}
`, address, origin)
	result := host.Run(rig.Program(t, "curl"), "--silent", "--show-error", "--noproxy", "*", "--interface", outsider.String(),
		"--cacert", certificate.CertFile, "--connect-to", "::"+address, "https://app.test/")
	if result.Stdout != "app.test "+outsider.String() {
		t.Errorf("got %v", result)
	}
}

func TestTCPListenerBoundsTheWaitAndTheSizeOfAHello(t *testing.T) {
	t.Parallel()
	host, hasty, patient := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	named, rest := newTCPOrigin(t, host), newTCPOrigin(t, host)
	appliance := host.Cutwater(`
listeners:
  - {address: "%s", protocol: tcp, timeouts: {header: 1s}, routes: &routes [{sni: app.test, proxy: "%s"}, {proxy: "%s"}]}
  - {address: "%s", protocol: tcp, timeouts: {header: 1h}, routes: *routes}
`, hasty, named, rest, patient)

	silent := dialTCP(t, host, hasty)
	wantTurnedAway(t, host, hasty, "\x16\x03\x01\x02\x00\x01")
	silent.converse(rest.accept())

	record := "\x16\x03\x01\x40\x00\x01\x00\xff\xff" + strings.Repeat("\x00", 1<<14-4)
	wantTurnedAway(t, host, patient, record+record)
	if got := tcpStatsOf(appliance); got.Refused != 2 {
		t.Errorf("got %+v, want two refused", got)
	}
	awaitAbuse(t, appliance, map[string]uint64{"slow_headers": 1, "failed_handshakes": 1})
}

func TestTCPRelayResetsBothEndsAfterAStall(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	origin := newTCPOrigin(t, host)
	host.Cutwater(`listeners: [{address: "%s", protocol: tcp, routes: [{proxy: "%s", timeouts: {stall: 500ms}}]}]`, address, origin)
	client, server := dialTCP(t, host, address), origin.accept()
	client.expectEnd(syscall.ECONNRESET)
	server.expectEnd(syscall.ECONNRESET)
}

func TestTCPOutcomesAreCountedAndLogged(t *testing.T) {
	t.Parallel()
	host, address, log := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)+"/log"
	origin := newTCPOrigin(t, host)
	appliance := host.Cutwater(`
access_log: {path: "%s", format: json}
listeners:
  - address: "%s"
    protocol: tcp
    routes:
      - {name: db, from: %s, limit: {requests: {rate: 1/h, burst: 1}}, proxy: "%s"}
      - {name: gone, from: %s, proxy: "tcp://%s"}
`, log, address, balancer, origin, outsider, rig.FreeAddress())

	client, server := origin.reach(host.From(balancer), address)
	for _, from := range []rig.Host{host.From(balancer), host.From(outsider), host} {
		wantTurnedAway(t, from, address, "")
	}
	client.closeWrite()
	server.closeWrite()
	want := tcpStats{Connections: 4, Unrouted: 1, Limited: 1, Failed: 1, Sent: 6, Received: 5}
	must.Eventually(t, fmt.Sprintf("the counters %+v", want), func() bool { return tcpStatsOf(appliance) == want })
	wantText(t, appliance.Do("stats").Stdout, "1 unrouted")

	var got []string
	for _, line := range awaitLines(t, log, 4) {
		var entry map[string]any
		must.Succeed(t, json.Unmarshal([]byte(line), &entry))
		got = append(got, fmt.Sprintf("%v %v %v %v %v %v", entry["status"], entry["protocol"], entry["client"], entry["route"], entry["bytes_received"], entry["bytes_sent"]))
	}
	slices.Sort(got)
	if want := []string{
		"200 TCP 127.0.0.2 db 5 6", "404 TCP 127.0.0.1 <nil> 0 0", "429 TCP 127.0.0.2 db 0 0", "502 TCP 127.0.0.3 gone 0 0",
	}; !slices.Equal(got, want) {
		t.Errorf("the log has %q, want %q", got, want)
	}
}

func TestTCPServerNameStaysTextInTheLog(t *testing.T) {
	t.Parallel()
	host, address, log := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)+"/log"
	host.Cutwater(`
access_log: {path: "%s"}
listeners: [{address: "%s", protocol: tcp, routes: [{sni: app.test, proxy: "%s"}]}]
`, log, address, newTCPOrigin(t, host))
	dialTCP(t, host, address).asClient(&tls.Config{ServerName: "a\"\n\x1b"}).expectEnd(syscall.ECONNRESET)
	wantText(t, awaitLines(t, log, 1)[0], `] "TCP a\x22\x0A\x1B" 404 0 "-" "-"`)
}

func TestBanResetsBothEndsOfATCPRelay(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		origin := newTCPOrigin(t, e.server)
		appliance := e.server.Cutwater("interfaces: [{name: lab0, mode: native}]"+tcpRelaying, ":5432", origin)
		client, server := origin.reach(e.client, e.port(5432))
		other, othersServer := origin.reach(e.bystander, e.port(5432))

		appliance.Do("ban", e.family.client.String())
		server.expectEnd(syscall.ECONNRESET)
		client.expectEnd(syscall.ECONNRESET)
		wantDropped(t, appliance, e.client, e.port(5432))
		other.converse(othersServer)
	})
}

func TestHalfClosedTCPRelayEndsWhenItsClientResets(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, address := rig.Loopback(t), rig.FreeAddress()
		origin := newTCPOrigin(t, host)
		appliance := host.Cutwater("engine: {driver: "+driver+"}"+tcpRelaying, address, origin)
		client, server := origin.reach(host, address)
		client.closeWrite()
		server.expectEnd(io.EOF)
		client.reset()
		must.Eventually(t, "the silent server to be let go", func() bool { return firstServer(appliance).Active == 0 })
	})
}

func TestHalfClosedTCPRelayEndsWhenItsClientIsBanned(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, address := rig.Loopback(t), rig.FreeAddress()
		origin := newTCPOrigin(t, host)
		appliance := host.Cutwater("engine: {driver: "+driver+"}"+tcpRelaying, address, origin)
		client, server := origin.reach(host.From(outsider), address)
		client.closeWrite()
		server.expectEnd(io.EOF)
		appliance.Do("ban", outsider.String())
		client.expectEnd(syscall.ECONNRESET)
		must.Eventually(t, "the silent server to be let go", func() bool { return firstServer(appliance).Active == 0 })
	})
}

func TestTCPRouteLimitCanEarnABan(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	origin := newTCPOrigin(t, host)
	appliance := host.Cutwater(`
listeners: [{address: "%s", protocol: tcp, routes: [{limit: {requests: {rate: 1/h, burst: 1}, ban: 10m, ban_after: 2}, proxy: "%s"}]}]
`, address, origin)
	_, server := origin.reach(host.From(outsider), address)
	wantTurnedAway(t, host.From(outsider), address, "")
	appliance.Do("reload") // The bucket and the strike outlast it.
	wantTurnedAway(t, host.From(outsider), address, "")
	server.expectEnd(syscall.ECONNRESET)
	if ban := onlyBan(t, appliance); ban.Prefix != outsider.String()+"/32" || ban.Origin != "limit" {
		t.Errorf("the ban is %+v", ban)
	}
	origin.reach(host, address)
}

func TestTCPRelayKnowsItsClientByThePROXYHeader(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	origin := newTCPOrigin(t, host)
	appliance := host.Cutwater(`
trusted_proxies: [%s]
listeners: [{address: "%s", protocol: tcp, proxy_protocol: true, routes: [{from: 198.18.0.0/24, proxy: app}]}]
upstreams: {app: {servers: "%s", proxy_protocol: v1}}
`, balancer, address, origin)
	open := func(header string) (client, server tcpEnd) {
		client = dialTCP(t, host.From(balancer), address)
		client.send(header + "early")
		server = origin.accept()
		server.expect(header + "early")
		return client, server
	}
	client, server := open(textHeader)
	other, othersServer := open("PROXY TCP4 198.18.0.8 198.18.0.1 4000 80\r\n")
	bulk := strings.Repeat("0123456789", 200_000)
	go io.WriteString(client, bulk) //nolint:errcheck // A failure shows at the other end.
	server.expect(bulk)

	appliance.Do("ban", relayedClient)
	client.expectEnd(syscall.ECONNRESET)
	server.expectEnd(syscall.ECONNRESET)
	wantTurnedAway(t, host.From(balancer), address, textHeader)
	wantTurnedAway(t, host.From(outsider), address, "")
	other.converse(othersServer)
}

func TestTCPRelayCrossesUnixSockets(t *testing.T) {
	t.Parallel()
	host, address, name := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)
	origin := newTCPOrigin(t, host)
	host.Cutwater(`
listeners:
  - {address: "%[1]s", protocol: tcp, routes: [{proxy: "tcp+unix://@%[2]s"}]}
  - {address: "unix:@%[2]s", protocol: tcp, routes: [{proxy: "%[3]s"}]}
`, address, name, origin)
	client, server := origin.reach(host, address)
	client.closeWrite()
	server.expectEnd(io.EOF)
	server.send("late")
	client.expect("late")
}

func TestTCPServersFailOverAndDrain(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	origin, gone := newTCPOrigin(t, host), "tcp://"+rig.FreeAddress()
	appliance := host.Cutwater(`
listeners: [{address: "%s", protocol: tcp, routes: [{proxy: app}]}]
upstreams: {app: {servers: ["%s", "%s"]}}
`, address, gone, origin)
	for range 6 {
		client, server := origin.reach(host, address)
		client.Close()
		server.Close()
	}
	if got := firstServer(appliance); got.Healthy || got.Active != 0 {
		t.Errorf("after three failures, got %+v", got)
	}

	client, server := origin.reach(host, address)
	wantFailure(t, appliance.Try("drain", "app", origin.String(), "--wait", "100ms"), 1, "still busy")
	wantTurnedAway(t, host, address, "")
	client.converse(server)
	client.Close()
	server.Close()
	appliance.Do("drain", "app", origin.String(), "--wait", "60s")
}

func TestTCPHealthProbesFollowTheServer(t *testing.T) {
	t.Parallel()
	host, address, later := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	appliance := host.Cutwater(`
listeners: [{address: "%s", protocol: tcp, routes: [{proxy: app}]}]
upstreams: {app: {servers: "tcp://%s", health: {every: 100ms, timeout: 20s}}}
`, address, later)
	must.Eventually(t, "the server to go down", func() bool { return !firstServer(appliance).Healthy })
	tcpOrigin{host.Listen(later).(*net.TCPListener), t}.accept().expectEnd(io.EOF) // A probe sends nothing.
	must.Eventually(t, "the server to come back", func() bool { return firstServer(appliance).Healthy })
}

func TestTCPRelayRefusesAServerThatItCannotVerify(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	impostor := httptest.NewTLSServer(http.HandlerFunc(hello))
	defer impostor.Close()
	appliance := host.Cutwater(`
listeners: [{address: "%s", protocol: tcp, routes: [{proxy: app}]}]
upstreams: {app: {servers: "tcp+tls://%s", tls: {ca: %s, server_name: app.test}}}
`, address, impostor.Listener.Addr(), rig.NewCertificate(t).CertFile)
	for range 3 {
		wantTurnedAway(t, host, address, rig.Request("/"))
	}
	wantText(t, firstServer(appliance).Error, "certificate")
}

func TestReloadKeepsTCPRelaysWhateverBecomesOfTheirListener(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, address := rig.Loopback(t), rig.FreeAddress()
		before, after := newTCPOrigin(t, host), newTCPOrigin(t, host)
		appliance := host.Cutwater("engine: {workers: 2, driver: "+driver+"}"+tcpRelaying, address, before)
		var clients, servers [6]tcpEnd
		for i := range clients {
			clients[i], servers[i] = before.reach(host, address)
		}
		reload := func(format string, arguments ...any) {
			t.Helper()
			appliance.Configure("engine: {workers: 1, driver: "+driver+"}"+format, arguments...)
			appliance.Do("reload")
			for i, client := range clients {
				client.converse(servers[i])
			}
		}

		for range 2 {
			reload(proxying, address, host.Serve(hello))
			idle := host.Connect(address, nil)
			wantBodyOn(t, idle, "hello")
			reload(tcpRelaying, address, after)
			must.Succeed(t, idle.AwaitClose(rig.Patience))
			after.reach(host, address)
		}
		reload(tcpRelaying, rig.FreeAddress(), after)
		if got := tcpStatsOf(appliance); got.Connections != len(clients)+2 || got.Open != got.Connections {
			t.Errorf("got %+v", got)
		}
	})
}

func TestStopResetsTCPRelaysAtItsTimeout(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	origin := newTCPOrigin(t, host)
	appliance := host.Cutwater("engine: {stop_timeout: 200ms}"+tcpRelaying, address, origin)
	client, server := origin.reach(host, address)
	if result := appliance.Daemon.Stop(syscall.SIGTERM); result.Status != 0 {
		t.Errorf("got %v", result)
	}
	client.expectEnd(syscall.ECONNRESET)
	server.expectEnd(syscall.ECONNRESET)
}
