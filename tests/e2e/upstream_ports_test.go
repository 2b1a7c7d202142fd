package e2e_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// socketsTo counts the host's TCP sockets, in any state, whose far end is the address.
func socketsTo(host rig.Host, address string) int {
	_, port, _ := strings.Cut(address, ":")
	number, _ := strconv.Atoi(port)
	count := 0
	for line := range strings.Lines(host.Run("cat", "/proc/net/tcp").Stdout) {
		if strings.HasSuffix(strings.Fields(line)[2], fmt.Sprintf(":%04X", number)) {
			count++
		}
	}
	return count
}

func TestClosingAnUpstreamConnectionHoldsNoPort(t *testing.T) {
	t.Parallel()
	host, certificate := rig.Inside(t, testhost.NewHost(t)), rig.NewCertificate(t)
	cookie := "Cookie: " + strings.Repeat("x", 9<<10) + "\r\n"
	for _, c := range []struct {
		name, listen, scheme, settings, field string
		reused                                bool
	}{
		{"PROXY", "proxy_protocol", "http", "proxy_protocol: v2", "", true},
		{"PROXY and TLS", "ssl proxy_protocol", "https", "proxy_protocol: v1, tls: {verify: false}", "", true},
		{"a large head", "ssl http2", "https", "tls: {verify: false}", cookie, true},
		{"no pool", "", "http", "idle_timeout: none", "", false},
		{"no pool for HTTP/2", "http2", "h2c", "idle_timeout: none", "", false},
	} {
		address, origin := rig.FreeAddress(), rig.FreeAddress()
		host.Nginx(origin, fmt.Sprintf(`large_client_header_buffers 4 16k;
			server { listen %s %s; ssl_certificate %s; ssl_certificate_key %s; return 200 $connection_requests; }`,
			origin, c.listen, certificate.CertFile, certificate.KeyFile))
		before := socketsTo(host, origin) // the wait for nginx leaves one
		host.Cutwater(`
listeners: [{address: "%s", routes: [{proxy: app}]}]
upstreams: {app: {servers: "%s://%s", %s}}`, address, c.scheme, origin, c.settings)
		for range 10 {
			conn := host.Connect(address, nil)
			for request := range 3 {
				want := map[bool]string{true: strconv.Itoa(request + 1), false: "1"}[c.reused]
				must.Succeed(t, check(want)(conn.Exchange("GET / HTTP/1.1\r\nHost: app\r\n"+c.field+"\r\n")))
			}
			conn.Close()
		}
		must.Eventually(t, c.name+" to leave no socket", func() bool { return socketsTo(host, origin) <= before })
	}
}

func TestProbesHoldNoPort(t *testing.T) {
	t.Parallel()
	host, address := rig.Inside(t, testhost.NewHost(t)), rig.FreeAddress()
	probed := make(chan struct{}, 1000)
	origin := host.Serve(func(http.ResponseWriter, *http.Request) { probed <- struct{}{} })
	const layout = `
listeners: [{address: "%s", routes: [{proxy: web}]}, {address: "%s", protocol: tcp, routes: [{proxy: raw}]}]
upstreams: {web: {servers: "http://%[3]s", %[4]s}, raw: {servers: "tcp://%[3]s", %[5]s}}`
	other := rig.FreeAddress()
	appliance := host.Cutwater(layout, address, other, origin, "health: {path: /, every: 10ms, timeout: 1m}", "health: {every: 10ms, timeout: 1m}")
	for range 10 {
		<-probed
	}
	appliance.Configure(layout, address, other, origin, "", "")
	appliance.Do("reload")
	must.Eventually(t, "no socket to be left", func() bool { return socketsTo(host, origin) == 0 })
}

func TestOurOwnLackOfPortsMarksNoServerDownButALackOfAddressesDoes(t *testing.T) {
	t.Parallel()
	host, address := rig.Inside(t, testhost.NewHost(t)), rig.FreeAddress()
	origin, beyond := host.Serve(hello), rig.FreeAddress()
	appliance := host.Cutwater(`
listeners: [{address: "%s", routes: [{proxy: app}]}, {address: "%s", routes: [{proxy: beyond}]}]
upstreams: {app: {servers: "http://%s"}, beyond: {servers: "http://[2001:db8::1]:80"}}`, address, beyond, origin)
	conns := []*rig.Conn{host.Connect(address, nil), host.Connect(beyond, nil)}
	const squeeze = `cd /proc/sys/net; echo 61000 61001 > ipv4/ip_local_port_range; echo 1 > ipv6/conf/all/disable_ipv6`
	if result := host.Run("sh", "-ec", squeeze); result.Status != 0 {
		t.Fatal(result)
	}
	host.Connect(origin, nil)
	host.Connect(origin, nil)
	for _, conn := range conns {
		for range 5 {
			if reply, err := conn.Get("/"); err != nil || reply.Status != http.StatusBadGateway {
				t.Fatalf("got %+v, %v", reply, err)
			}
		}
	}
	got := rig.Read[struct {
		Upstreams []struct{ Servers []upstreamServer }
	}](appliance, "upstreams").Upstreams
	if app, far := got[0].Servers[0], got[1].Servers[0]; !app.Healthy || !strings.Contains(far.Error, "cannot assign requested address") {
		t.Errorf("got %+v", got)
	}
}
