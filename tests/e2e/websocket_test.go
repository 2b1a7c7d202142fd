package e2e_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	gorilla "github.com/gorilla/websocket"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// limitedWebSockets takes other settings, a listener's address and an origin's.
const limitedWebSockets = `
%s
listeners:
  - address: "%s"
    routes: [{proxy: "http://%s", websocket: {max_message: 1KiB, messages: 20/m}}]
`

// Frames from a client, with a mask of zeros.
const (
	wsGreeting = "\x81\x82\x00\x00\x00\x00hi"
	wsPong     = "\x8a\x80\x00\x00\x00\x00"
	wsUnmasked = "\x81\x02hi"
)

func (e wsEnd) wantEcho(t *testing.T, kind int, sent []byte) {
	t.Helper()
	must.Succeed(t, e.write(kind, sent))
	if gotKind, got, err := e.read(); err != nil || gotKind != kind || !bytes.Equal(got, sent) {
		t.Fatalf("%d bytes of kind %d came back as %d of kind %d, %v", len(sent), kind, len(got), gotKind, err)
	}
}

// wantClosed reads past any messages.
func (e wsEnd) wantClosed(t *testing.T, want int) {
	t.Helper()
	var err error
	for err == nil {
		_, _, err = e.read()
	}
	if wsCloseCode(err) != want {
		t.Errorf("the client got %v, want code %d", err, want)
	}
}

// converse crosses each form of a frame's length, and ends with a close frame.
func (codes wsEcho) converse(t *testing.T, client wsEnd) {
	t.Helper()
	if client.subprotocol != wsSubprotocol {
		t.Errorf("the subprotocol is %q", client.subprotocol)
	}
	for _, size := range []int{0, 125, 126, 65535, 65536, 300_000} {
		noise := make([]byte, size)
		rand.Read(noise)
		client.wantEcho(t, gorilla.BinaryMessage, noise)
		client.wantEcho(t, gorilla.TextMessage, bytes.Repeat([]byte("€"), size/3))
	}
	must.Succeed(t, client.close(4001))
	codes.wantClosed(t, 4001)
}

func TestWebSocketPackageTalksToOtherLibraries(t *testing.T) {
	t.Parallel()
	for _, other := range wsLibraries {
		t.Run(other.name, func(t *testing.T) {
			echo := newWSEcho()
			echo.converse(t, other.dial(t, "ws://"+serveWithOurs(t, echo.handle), nil))
			echo.converse(t, dialWithOurs(t, "ws://"+other.serve(t, echo.handle), nil))
		})
	}
}

func TestWebSocketsCrossTheProxyBetweenAnyTwoLibraries(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, certificate, echo := rig.Loopback(t), rig.NewCertificate(t), newWSEcho()
		plain, secure := rig.FreeAddress(), rig.FreeAddress()
		routes := "{path: /tls, proxy: secure}"
		for _, server := range wsLibraries {
			routes += ", {path: /" + server.name + `, proxy: "http://` + server.serve(t, echo.handle) + `"}`
		}
		appliance := host.Cutwater(`
engine: {driver: %s}
upstreams: {secure: %s}
listeners: [{address: "%s", routes: [%[6]s]}, {address: "%[4]s", tls: %[5]s, routes: [%[6]s]}]
`, driver, host.ServeOver(rig.HTTPS1, certificate, &http.Server{Handler: gorillaHandler(echo.handle)}), plain, secure, certificate.YAML(), routes)

		for _, client := range wsLibraries {
			t.Run(client.name, func(t *testing.T) {
				for _, server := range wsLibraries {
					echo.converse(t, client.dial(t, "ws://"+plain+"/"+server.name, nil))
				}
				echo.converse(t, client.dial(t, "wss://"+secure+"/tls", certificate.Client()))
			})
		}
		awaitAbuse(t, appliance, nil)
	})
}

func TestWebSocketBreachClosesBothSidesWithItsCodeAndNobodyElse(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, address, echo := rig.Loopback(t), rig.FreeAddress(), newWSEcho()
		appliance := host.Cutwater(limitedWebSockets, "engine: {workers: 1, driver: "+driver+"}", address, serveWithGorilla(t, echo.handle))
		innocent := dialWithCoder(t, "ws://"+address, nil)
		counts := map[string]uint64{}
		for _, breach := range []struct {
			name, wire, counter string
			code                int
		}{
			{"no mask", wsUnmasked, "websocket_protocol", 1002},
			{"a bit that was not negotiated", "\xc1\x80\x00\x00\x00\x00", "websocket_protocol", 1002},
			{"a close reason that is not text", "\x88\x83\x00\x00\x00\x00\x03\xe8\xff", "websocket_protocol", 1007},
			{"a terabyte announced", "\x82\xff\x00\x00\x01\x00\x00\x00\x00\x00mask", "", 1009},
			{"a megabyte sent", "\x82\xff\x00\x00\x00\x00\x00\x10\x00\x00mask" + strings.Repeat("x", 1<<20), "", 1009},
			{"too many messages", strings.Repeat(wsGreeting, 100), "websocket_messages", 1008},
			{"too many pongs", strings.Repeat(wsPong, floodLength), "websocket_messages", 1008},
		} {
			t.Run(breach.name, func(t *testing.T) {
				offender, socket := dialRawWebSocket(t, host.From(netip.MustParseAddr("127.0.0.77")), address)
				go io.WriteString(socket, breach.wire) //nolint:errcheck // The appliance may close before the end.
				offender.wantClosed(t, breach.code)
				echo.wantClosed(t, breach.code)
				if breach.counter != "" {
					counts[breach.counter]++
				}
				awaitAbuse(t, appliance, counts)
				innocent.wantEcho(t, gorilla.TextMessage, []byte("hello"))
			})
		}
		if bans := appliance.Bans(); len(bans) > 0 {
			t.Errorf("nothing asked for these bans: %+v", bans)
		}
	})
}

func TestWebSocketBreachClosesTLSClientsWithItsCode(t *testing.T) {
	t.Parallel()
	address, certificate, echo := rig.FreeAddress(), rig.NewCertificate(t), newWSEcho()
	rig.Loopback(t).Cutwater(`listeners: [{address: "%s", tls: %s, routes: [{proxy: "http://%s", websocket: {max_message: 1KiB}}]}]`,
		address, certificate.YAML(), serveWithOurs(t, echo.handle))
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		settings := certificate.Client()
		settings.MaxVersion = version
		client := dialWithCoder(t, "wss://"+address, settings)
		client.wantEcho(t, gorilla.BinaryMessage, make([]byte, 1024))
		must.Succeed(t, client.write(gorilla.BinaryMessage, make([]byte, 1025)))
		client.wantClosed(t, 1009)
		echo.wantClosed(t, 1009)
	}
}

func TestWebSocketFramePassesBeforeItsEndHasArrived(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	host.Cutwater(proxying, address, host.Serve(func(w http.ResponseWriter, r *http.Request) {
		c, err := new(gorilla.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer c.Close()
		if kind, message, err := c.NextReader(); err == nil {
			start, _ := io.ReadAll(io.LimitReader(message, 5))
			_ = c.WriteMessage(kind, start)
		}
	}))
	client, socket := dialRawWebSocket(t, host, address)
	_, err := io.WriteString(socket, "\x82\xfe\xff\xff\x00\x00\x00\x00start")
	must.Succeed(t, err)
	if _, got, err := client.read(); string(got) != "start" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWebSocketSurvivesAReloadThatRemovesItsRoute(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Cutwater("engine: {workers: 2}"+proxying, address, serveWithCoder(t, newWSEcho().handle))
	var clients []wsEnd
	for range 8 {
		clients = append(clients, dialWithGorilla(t, "ws://"+address, nil))
	}
	appliance.Configure("engine: {workers: 1}\nlisteners:\n"+responding, address, "new")
	appliance.Do("reload")
	wantBody(t, host, address, "new")
	for _, client := range clients {
		client.wantEcho(t, gorilla.TextMessage, []byte("still here"))
	}
}

func TestWebSocketRatesPassATrustedProxyBy(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	host.Cutwater(limitedWebSockets, "trusted_proxies: [127.0.0.77]", address, serveWithGorilla(t, newWSEcho().handle))
	client, _ := dialRawWebSocket(t, host.From(netip.MustParseAddr("127.0.0.77")), address)
	for range 100 {
		client.wantEcho(t, gorilla.TextMessage, []byte("hello"))
	}
}

func TestThirdWebSocketFloodOrBadFrameIsBannedInXDP(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		appliance := e.server.Cutwater(limitedWebSockets, "interfaces: [{name: lab0, mode: native}]\nfirewall: {abuse: {ban: 10m, ban_after: 3}}",
			e.port(80), e.server.Serve(gorillaHandler(newWSEcho().handle)))
		wire, code := strings.Repeat(wsGreeting, 100), 1008
		if e.family == ipv6 {
			wire, code = wsUnmasked, 1002
		}
		for i := range 3 {
			if bans := appliance.Bans(); len(bans) > 0 {
				t.Fatalf("%d offences earned %+v", i, bans)
			}
			offender, socket := dialRawWebSocket(t, e.client, e.port(80))
			_, err := io.WriteString(socket, wire)
			must.Succeed(t, err)
			if i < 2 {
				offender.wantClosed(t, code)
			}
		}
		must.Eventually(t, "a ban", func() bool { return len(appliance.Bans()) > 0 })
		if ban := onlyBan(t, appliance); ban.Origin != "abuse" {
			t.Errorf("the ban is %+v", ban)
		}
		wantDropped(t, appliance, e.client, e.port(80))
		bystander, _ := dialRawWebSocket(t, e.bystander, e.port(80))
		bystander.wantEcho(t, gorilla.TextMessage, []byte("hello"))
	})
}
