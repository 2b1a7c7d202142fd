package e2e_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// curlThrough prints the body, then the status of the CONNECT.
func curlThrough(t *testing.T, from rig.Host, proxy string, arguments ...string) string {
	return from.Run(append([]string{
		rig.Program(t, "curl"), "--disable", "--silent", "--globoff", "--noproxy", "", "--max-time", "20",
		"--proxytunnel", "--proxy", proxy, "--write-out", "(%{http_connect})",
	}, arguments...)...).Stdout
}

func wantTunnelled(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %d bytes, %.60q, want %d, %.60q", len(got), got, len(want), want)
	}
}

func TestCurlTunnelsToAllowedTargets(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, address, page := rig.Loopback(t), rig.FreeAddress(), strings.Repeat("0123456789", 400_000)
		allowed := host.Serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) })
		other := host.Serve(func(http.ResponseWriter, *http.Request) { t.Error("a forbidden target was reached") })
		const users = "ann:$2a$04$XWnO96jXKcxuliHzL52R2utNh6U347u4Om.PliBXS1yYy9W1Gm80a" // the password is "secret"
		host.Cutwater(`
engine: {driver: %s}
listeners:
  - address: "%s"
    routes: [{connect: {allow: ["%s", "*:*"]}, basic_auth: {file: %s}}]
`, driver, address, allowed, rig.WriteFile(t, rig.TempDir(t), "users", users))

		wantTunnelled(t, curlThrough(t, host, address, "--proxy-anyauth", "-U", "ann:secret", "http://"+allowed), page+"(200)")
		wantTunnelled(t, curlThrough(t, host, address, "-U", "ann:wrong", "http://"+allowed), "(407)")
		wantTunnelled(t, curlThrough(t, host, address, "-U", "ann:secret", "http://"+other), "(403)")
	})
}

func TestTunnelsReachOtherHostsButNotTheAppliancesOwn(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		go http.Serve(e.client.Listen(":8080"), http.HandlerFunc(hello)) //nolint:errcheck // It ends with its listener.
		go http.Serve(e.server.Listen(":8080"), http.HandlerFunc(hello)) //nolint:errcheck // Likewise.
		e.server.Cutwater(`listeners: [{address: ":3128", routes: [{connect: {allow: ["*:8080"]}}]}]`)
		outside := netip.AddrPortFrom(e.family.bystander, 8080).String()
		wantTunnelled(t, curlThrough(t, e.client, e.port(3128), "http://"+outside), "hello(200)")
		wantTunnelled(t, curlThrough(t, e.client, e.port(3128), "http://"+e.port(8080)), "(403)")
	})
}

// tunnelOverTLS returns the two ends of a tunnel through a TLS listener.
func tunnelOverTLS(t *testing.T) (client *rig.Conn, server net.Conn, appliance *rig.Appliance) {
	host, address, certificate := rig.Loopback(t), rig.FreeAddress(), rig.NewCertificate(t)
	target := host.Listen(rig.FreeAddress())
	appliance = host.Cutwater(`listeners: [{address: "%s", tls: %s, routes: [{connect: {allow: ["%s"]}}]}]`,
		address, certificate.YAML(), target.Addr())
	client = host.Connect(address, certificate.Client())
	must.Succeed(t, client.Send("CONNECT "+target.Addr().String()+" HTTP/1.1\r\nHost: ignored\r\n\r\nearly"))
	head, err := http.ReadResponse(client.Reader, &http.Request{Method: http.MethodConnect})
	if err != nil || head.StatusCode != http.StatusOK {
		t.Fatalf("got %v, %v, want 200", head, err)
	}
	server, err = target.Accept()
	must.Succeed(t, err)
	t.Cleanup(func() { server.Close() })
	must.Succeed(t, server.SetDeadline(time.Now().Add(30*time.Second)))
	return client, server, appliance
}

func TestHalfClosedTunnelOutlivesSilenceAndReload(t *testing.T) {
	t.Parallel()
	client, server, appliance := tunnelOverTLS(t)
	must.Succeed(t, client.Conn.(*tls.Conn).CloseWrite())
	got, err := io.ReadAll(server)
	must.Succeed(t, err)
	wantTunnelled(t, string(got), "early")

	appliance.Do("reload")
	// An ordinary request is given up 2 s after its client's half-close.
	must.Succeed(t, client.SetReadDeadline(time.Now().Add(3*time.Second)))
	if _, err := client.Reader.ReadByte(); !rig.IsTimeout(err) {
		t.Fatalf("got %v, want silence", err)
	}
	must.Succeed(t, client.SetReadDeadline(time.Now().Add(30*time.Second)))
	_, _ = io.WriteString(server, "late")
	server.Close()
	got, err = io.ReadAll(client.Reader)
	must.Succeed(t, err)
	wantTunnelled(t, string(got), "late")
}

func TestTunnelCutBeneathTLSIsNoCleanEnd(t *testing.T) {
	t.Parallel()
	client, server, _ := tunnelOverTLS(t)
	must.Succeed(t, client.Conn.(*tls.Conn).NetConn().Close())
	if _, err := io.ReadAll(server); err == nil || rig.IsTimeout(err) {
		t.Errorf("got %v, want a reset", err)
	}
}

func TestConnectIsRefusedOverHTTP2(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	target := host.Serve(hello)
	host.Cutwater(`listeners: [{address: "%s", routes: [{connect: {allow: ["%s"]}}]}]`, address, target)
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodConnect, "http://"+address, nil)
	must.Succeed(t, err)
	request.Host = target
	reply, err := rig.Whole(transport.RoundTrip(request))
	must.Succeed(t, err)
	wantTunnelled(t, reply.Body, "405 Method Not Allowed: CONNECT needs HTTP/1.1\n")
}
