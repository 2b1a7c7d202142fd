package e2e_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func wantStatusFrom(t *testing.T, host rig.Host, source, address, path string, want int) {
	t.Helper()
	reply, err := host.From(netip.MustParseAddr(source)).Get(address, path)
	must.Succeed(t, err)
	if reply.Status != want {
		t.Errorf("%s from %s got %d, want %d", path, source, reply.Status, want)
	}
}

func TestAFromThatKeepsNobodyOutIsRefusedOrClosed(t *testing.T) {
	t.Parallel()
	const guarded = `
listeners:
  - address: %[1]s
    routes:
      - {path: /admin, %[3]s: 127.0.0.2, proxy: "%[2]s"}
      - {proxy: "%[2]s"}`
	host, address := rig.Loopback(t), rig.FreeAddress()
	application := "http://" + host.Serve(hello)
	appliance := host.Cutwater(guarded, address, application, "from")
	onlyTheOfficeGetsIn := func() {
		t.Helper()
		wantStatusFrom(t, host, "127.0.0.2", address, "/admin", http.StatusOK)
		wantStatusFrom(t, host, "127.0.0.3", address, "/admin", http.StatusForbidden)
		wantStatusFrom(t, host, "127.0.0.3", address, "/Admin", http.StatusForbidden)
		wantStatusFrom(t, host, "127.0.0.3", address, "/", http.StatusOK)
	}
	onlyTheOfficeGetsIn()
	appliance.Do("upgrade")
	onlyTheOfficeGetsIn()
	if warnings := fmt.Sprint(appliance.Status().Warnings); !strings.Contains(warnings, `treated as "allow"`) {
		t.Errorf("the warnings are %s", warnings)
	}
	for _, command := range [][]string{{"check", "-c", appliance.ConfigFile}, {"reload"}} {
		if result := appliance.Try(command...); result.Status == 0 || !strings.Contains(result.String(), `:5: "from" keeps nobody out`) {
			t.Errorf("%s gave %s", command[0], result)
		}
	}

	appliance.Configure(guarded, address, application, "allow")
	appliance.Do("reload")
	onlyTheOfficeGetsIn()
}

func TestAllowGuardsATCPRoute(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	server := "tcp://" + host.Serve(hello)
	host.Cutwater(`listeners: [{address: "%s", protocol: tcp, routes: [{allow: 127.0.0.2, proxy: "%s"}]}]`, address, server)
	wantStatusFrom(t, host, "127.0.0.2", address, "/", http.StatusOK)
	if reply, err := host.From(netip.MustParseAddr("127.0.0.3")).Get(address, "/"); err == nil {
		t.Errorf("an outsider got %d", reply.Status)
	}
}

func TestAClientInATrustedRangeIsLimitedAndNeverBanned(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Cutwater(`
trusted_proxies: [127.0.0.1, 198.19.0.0/16]
client_header: CF-Connecting-IP
firewall: {allow: 198.19.0.9}
listeners: [{address: "%s", routes: [{respond: {}, limit: {requests: 1/h, ban: 1h, ban_after: 1}}]}]`, address)
	conn := host.Connect(address, nil)
	for _, step := range []struct {
		client string
		want   int
	}{{"198.19.0.1", 429}, {"198.19.0.9", 200}, {"198.18.0.1", 429}} {
		for _, want := range []int{200, step.want} {
			reply, err := conn.Exchange("GET / HTTP/1.1\r\nHost: a\r\nCF-Connecting-IP: " + step.client + "\r\n\r\n")
			must.Succeed(t, err)
			if reply.Status != want {
				t.Errorf("%s got %d, want %d", step.client, reply.Status, want)
			}
		}
	}
	must.Eventually(t, "the untrusted client's ban", func() bool { return strings.Contains(fmt.Sprint(appliance.Bans()), "198.18.0.1") })
	onlyBan(t, appliance)
}

func TestAllowGuardsAnRPCRoute(t *testing.T) {
	s := startRPC(t, "", "", "allow: 127.0.0.2")
	outsider := s.dial()
	outsider.send(requestFrame(1, 1, "outside"))
	outsider.wantError(1, rpcwire.CodeNoMethod)
	dialFrames(t, s.host.From(netip.MustParseAddr("127.0.0.2")), s.address).send(requestFrame(1, 1, "inside"))
	if got := s.accept().expect(rpcwire.Request); string(got.Body) != "inside" {
		t.Errorf("the server got %q", got.Body)
	}
}
