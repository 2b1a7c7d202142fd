package e2e_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

const (
	relayedClient = "198.18.0.7"
	textHeader    = "PROXY TCP4 " + relayedClient + " 198.18.0.1 4000 80\r\n"
	binaryStart   = "\r\n\r\n\x00\r\nQUIT\n"
)

var (
	balancer = netip.MustParseAddr("127.0.0.2")
	outsider = netip.MustParseAddr("127.0.0.3")
)

// relayedSite is an appliance that wants the PROXY protocol from the balancer, before an origin that
// answers with the client's address.
type relayedSite struct {
	*rig.Appliance
	host               rig.Host
	certificate        rig.Certificate
	plain, secure, log string
}

func newRelayedSite(t *testing.T) relayedSite {
	s := relayedSite{nil, rig.Loopback(t), rig.NewCertificate(t), rig.FreeAddress(), rig.FreeAddress(), rig.TempDir(t) + "/log"}
	origin := s.host.Serve(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("X-Forwarded-For")) })
	s.Appliance = s.host.Cutwater(`
trusted_proxies: [%[1]s]
access_log: {path: "%[2]s"}
listeners:
  - {address: "%[3]s", proxy_protocol: true, routes: [{proxy: "http://%[6]s"}]}
  - {address: "%[4]s", proxy_protocol: true, tls: %[5]s, routes: [{proxy: "http://%[6]s"}]}
`, balancer, s.log, s.plain, s.secure, s.certificate.YAML(), origin)
	return s
}

func (s relayedSite) get(from netip.Addr, header string) (rig.Reply, error) {
	return s.host.From(from).Connect(s.plain, nil).Exchange(header + "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
}

func TestPROXYHeaderOfATrustedPeerNamesTheClient(t *testing.T) {
	t.Parallel()
	s := newRelayedSite(t)
	must.Succeed(t, check(relayedClient)(s.get(balancer, textHeader)))
	wantText(t, awaitLines(t, s.log, 1)[0], relayedClient+" - - [")
	// The client is not trusted, so what it says of further hops is not believed.
	must.Succeed(t, check(relayedClient)(s.host.From(balancer).Connect(s.plain, nil).Exchange(
		textHeader+"GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 198.18.0.99\r\n\r\n")))

	for header, client := range map[string]string{
		textHeader: relayedClient,
		"PROXY TCP6 2001:db8::7 2001:db8::1 4000 80\r\n": "2001:db8::7",
		"PROXY UNKNOWN\r\n":              balancer.String(),
		binaryStart + "\x20\x00\x00\x00": balancer.String(),
		binaryStart + "\x21\x11\x00\x10\xc6\x12\x00\x07\xc6\x12\x00\x01\x0f\xa0\x00\x50\x04\x00\x01\x00": relayedClient,
	} {
		must.Succeed(t, check(client)(s.get(balancer, header)))

		conn := s.host.From(balancer).Connect(s.secure, nil)
		must.Succeed(t, conn.Send(header))
		session := tls.Client(conn.Conn, s.certificate.Client())
		wantBodyOn(t, &rig.Conn{Conn: session, Reader: bufio.NewReader(session)}, client)
	}
}

func TestPROXYListenerClosesWhatItCannotBelieve(t *testing.T) {
	t.Parallel()
	s := newRelayedSite(t)
	for _, bad := range []struct {
		from   netip.Addr
		header string
	}{{outsider, textHeader}, {outsider, ""}, {balancer, ""}, {balancer, "PROXY TCP4 nonsense\r\n"}} {
		// The reset may come before the connection is seen to be open.
		conn, err := s.host.From(bad.from).Open(s.plain, nil)
		if err == nil {
			_, err = conn.Exchange(bad.header + rig.Request("/"))
			conn.Close()
		}
		if err == nil || rig.IsTimeout(err) {
			t.Errorf("%q from %s gave %v, want the connection closed", bad.header, bad.from, err)
		}
	}
	must.Succeed(t, check(relayedClient)(s.get(balancer, textHeader)))
}

func TestBanReachesAClientBehindThePROXYProtocol(t *testing.T) {
	t.Parallel()
	s := newRelayedSite(t)
	open := s.host.From(balancer).Connect(s.plain, nil)
	must.Succeed(t, check(relayedClient)(open.Exchange(textHeader+rig.Request("/"))))
	s.Do("ban", relayedClient)
	if reply, err := open.Get("/"); reply.Status != http.StatusForbidden {
		t.Errorf("the open connection got %d, %v, want 403", reply.Status, err)
	}
	if reply, err := s.get(balancer, textHeader); reply.Status != http.StatusForbidden {
		t.Errorf("a new connection got %d, %v, want 403", reply.Status, err)
	}
	must.Succeed(t, check("198.18.0.8")(s.get(balancer, "PROXY TCP4 198.18.0.8 198.18.0.1 4000 80\r\n")))
}

func TestPROXYHeadersOfHAProxyAreUnderstood(t *testing.T) {
	t.Parallel()
	s := newRelayedSite(t)
	for _, options := range []string{"send-proxy", "send-proxy-v2 proxy-v2-options crc32c"} {
		front := rig.FreeAddress()
		s.host.StartServer(front, rig.Program(t, "haproxy"), "-db", "-f", rig.WriteFile(t, rig.TempDir(t), "haproxy.cfg", fmt.Sprintf(`
global
	maxconn 100
listen relay
	bind %s
	timeout connect 30s
	timeout client 30s
	timeout server 30s
	server edge %s source %s %s
`, front, s.secure, balancer, options)))
		wantBodyOn(t, s.host.From(outsider).Connect(front, s.certificate.Client()), outsider.String())
	}
}

func TestNginxUnderstandsOurPROXYHeaders(t *testing.T) {
	t.Parallel()
	host, origin := rig.Loopback(t), rig.FreeAddress()
	host.Nginx(origin, fmt.Sprintf(`server {
		listen %s proxy_protocol;
		return 200 "$proxy_protocol_addr:$proxy_protocol_port $proxy_protocol_server_addr:$proxy_protocol_server_port";
	}`, origin))
	for _, version := range []string{"v1", "v2"} {
		address := rig.FreeAddress()
		host.Cutwater(`
listeners: [{address: "%s", routes: [{proxy: app}]}]
upstreams: {app: {servers: "http://%s", proxy_protocol: %s}}
`, address, origin, version)
		// A connection that was opened for one client must not serve the next.
		for _, client := range []netip.Addr{balancer, outsider, balancer} {
			conn := host.From(client).Connect(address, nil)
			wantBodyOn(t, conn, conn.LocalAddr().String()+" "+address)
		}
	}
}
