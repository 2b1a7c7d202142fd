package e2e_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	gorilla "github.com/gorilla/websocket"
	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var (
	visitor = netip.MustParseAddr("127.0.0.71")
	flooder = netip.MustParseAddr("127.0.0.72")
)

// wantOnlyTheFlooderBanned repeats the flood until there is a ban. Bans are made in the order in which
// they were earned, so an earlier one for the visitor would show by then.
func wantOnlyTheFlooderBanned(t *testing.T, appliance *rig.Appliance, flood func()) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); len(appliance.Bans()) == 0 && time.Now().Before(deadline); {
		flood()
	}
	if ban := onlyBan(t, appliance); ban.Prefix != flooder.String()+"/32" {
		t.Errorf("the ban is %+v", ban)
	}
}

func pingFlood() offence {
	return offence{name: "pings", bytes: http2Frames(floodLength, func(f *http2.Framer, _ uint32) { _ = f.WritePing(false, [8]byte{}) })}
}

// loadPage asks for a page and its images on one connection, and counts the replies by status.
func loadPage(from rig.Host, address string, images int) map[int]int {
	statuses := map[int]int{}
	conn, err := from.Open(address, nil)
	if err != nil {
		return statuses
	}
	defer conn.Close()
	go io.WriteString(conn, strings.Repeat(rig.Request("/"), 1+images)) //nolint:errcheck // The replies show a failure.
	for range 1 + images {
		reply, err := conn.Receive()
		if err != nil {
			break
		}
		statuses[reply.Status]++
	}
	return statuses
}

func TestALimitBansAFloodButNotAReloadedPage(t *testing.T) {
	t.Parallel()
	for _, rate := range []string{"10/s", "50/s"} {
		host, address := rig.Loopback(t), rig.FreeAddress()
		appliance := host.Cutwater(`listeners: [{address: "%s", routes: [{limit: {requests: %s, ban: 10m}, respond: {body: hello}}]}]`, address, rate)
		for range 5 {
			if got := loadPage(host.From(visitor), address, 1000); got[200]+got[429] != 1001 || got[429] == 0 {
				t.Fatalf("at %s, the page got %v", rate, got)
			}
		}
		wantOnlyTheFlooderBanned(t, appliance, func() { loadPage(host.From(flooder), address, 5000) })
	}
}

// siteLimits returns the manual's limits that stand on a line of their own, as those of whole sites do.
func siteLimits(t *testing.T) []string {
	t.Helper()
	limits := map[string]bool{}
	for _, pattern := range []string{"README.md", "docs/*/*.md", "examples/*.yaml", "packaging/*.yaml"} {
		paths, err := filepath.Glob("../../" + pattern)
		must.Succeed(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			must.Succeed(t, err)
			for _, match := range regexp.MustCompile(`(?m)^#?[ -]+limit: (\{.*\}|\S+)`).FindAllSubmatch(text, -1) {
				limits[string(match[1])] = true
			}
		}
	}
	if len(limits) == 0 {
		t.Fatal("the manual has no limits")
	}
	return slices.Sorted(maps.Keys(limits))
}

func TestEverySiteLimitInTheManualAdmitsAPageOfThumbnails(t *testing.T) {
	t.Parallel()
	for _, limit := range siteLimits(t) {
		host, address := rig.Loopback(t), rig.FreeAddress()
		host.Cutwater(`listeners: [{address: "%s", routes: [{limit: %s, respond: {body: hello}}]}]`, address, limit)
		if got := loadPage(host, address, 120); got[200] != 121 { // with its scripts, styles and fonts
			t.Errorf("under %s, the page got %v", limit, got)
		}
	}
}

// A deafConn fails every read, so a handshake over it stops after its ClientHello.
type deafConn struct{ net.Conn }

func (deafConn) Read([]byte) (int, error) { return 0, io.EOF }

func TestHandshakesThatFailAsABrowsersDoEarnABanOnlyInAFlood(t *testing.T) {
	t.Parallel()
	certificate := rig.NewCertificate(t)
	sayHello := func(conn net.Conn) { _ = tls.Client(deafConn{conn}, certificate.Client()).Handshake() }
	shakeHands := func(settings *tls.Config) func(net.Conn) {
		return func(conn net.Conn) { _ = tls.Client(conn, settings).Handshake() }
	}
	stall := func(conn net.Conn) { _, _ = io.WriteString(conn, "\x16\x03\x01\x07\x00\x01") }
	secure := "tls: " + certificate.YAML() + ", routes: [{respond: {body: hello}}]"
	const hasty = "timeouts: {header: 1s}, "
	for _, mishap := range []struct {
		name, listener, counter string
		act                     func(net.Conn)
	}{
		{"dropped", secure, "failed_handshakes", func(conn net.Conn) { sayHello(conn); conn.Close() }},
		{"distrustful", secure, "failed_handshakes", shakeHands(&tls.Config{ServerName: "other.test"})},
		{"an unknown name", strings.Replace(secure, "tls: {", "tls: {unknown_names: refuse, ", 1), "failed_handshakes", shakeHands(&tls.Config{ServerName: "other.test"})},
		{"outdated", secure, "failed_handshakes", shakeHands(&tls.Config{ServerName: rig.ServerName, MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS10})},
		{"http to a TLS port", secure, "failed_handshakes", func(conn net.Conn) { _, _ = io.WriteString(conn, rig.Request("/")) }},
		{"https to a plain port", "routes: [{respond: {body: hello}}]", "failed_handshakes", sayHello},
		{"stalled", hasty + secure, "slow_headers", stall},
		{"stalled on a TCP listener", hasty + `protocol: tcp, routes: [{sni: a.test, proxy: "tcp://127.0.0.1:1"}]`, "slow_headers", stall},
	} {
		t.Run(mishap.name, func(t *testing.T) {
			host, address := rig.Loopback(t), rig.FreeAddress()
			appliance := host.Cutwater("firewall: {abuse: {ban: 10m}}\nlisteners: [{address: %q, %s}]", address, mishap.listener)
			// befall returns once the appliance has ended the connections.
			befall := func(source netip.Addr, times int) {
				var conns []net.Conn
				for range times {
					conn, err := host.From(source).Dial(address, rig.Patience)
					if err != nil {
						break // it is banned
					}
					must.Succeed(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
					mishap.act(conn)
					conns = append(conns, conn)
				}
				for _, conn := range conns {
					_, _ = io.Copy(io.Discard, conn)
					conn.Close()
				}
			}
			befall(visitor, 5*24)
			awaitAbuse(t, appliance, map[string]uint64{mishap.counter: 5 * 24})
			wantOnlyTheFlooderBanned(t, appliance, func() { befall(flooder, 400) })
		})
	}
}

func TestCancelledImagesKeepTheirConnectionButRapidResetsAreBanned(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	origin := host.Serve(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	appliance := host.Cutwater(`
firewall: {abuse: {ban: 10m}}
listeners: [{address: "%s", routes: [{proxy: "http://%s"}]}]
`, address, origin)
	cancel := func(f *http2.Framer, i uint32) {
		openPost(f, 2*i+1, true)
		_ = f.WritePriority(2*i+1, http2.PriorityParam{Weight: 200})
		_ = f.WritePriority(2*i+1, http2.PriorityParam{Weight: 100})
		_ = f.WriteRSTStream(2*i+1, http2.ErrCodeCancel)
	}

	// Three seconds' worth come at once, as they do after a stall.
	conn := host.From(visitor).Connect(address, nil)
	must.Succeed(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err := conn.Write(http2Frames(900, cancel))
	must.Succeed(t, err)
	framer := http2.NewFramer(conn, conn)
	must.Succeed(t, framer.WritePing(false, [8]byte{}))
	for answered := false; !answered; {
		frame, err := framer.ReadFrame()
		if err != nil || frame.Header().Type == http2.FrameGoAway {
			t.Fatalf("the connection ended: %v, %v", frame, err)
		}
		answered = frame.Header().Type == http2.FramePing
	}

	offence{name: "rapid resets", bytes: http2Frames(floodLength, cancel)}.commit(t, host.From(flooder), address)
	wantOnlyTheFlooderBanned(t, appliance, func() {})
	awaitAbuse(t, appliance, map[string]uint64{"http2_resets": 1})
}

func TestAWebSocketGetsItsBurstAndOneExcessEarnsNoBan(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Cutwater(`
firewall: {abuse: {ban: 10m}}
listeners: [{address: "%s", routes: [{proxy: "http://%s", websocket: {messages: {rate: 2/h, burst: 50}}}]}]
`, address, serveWithGorilla(t, newWSEcho().handle))
	page, socket := dialRawWebSocket(t, host.From(visitor), address)
	for i := range 50 {
		page.wantEcho(t, gorilla.TextMessage, fmt.Append(nil, i))
	}
	_, err := io.WriteString(socket, wsGreeting)
	must.Succeed(t, err)
	page.wantClosed(t, 1008)
	awaitAbuse(t, appliance, map[string]uint64{"websocket_messages": 1})

	pingFlood().commit(t, host.From(flooder), address)
	wantOnlyTheFlooderBanned(t, appliance, func() {})
}
