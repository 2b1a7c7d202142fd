package e2e_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestAbusiveClientIsLimitedThenDroppedInXDP(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		certificate, origin := rig.NewCertificate(t), rig.FreeAddress()
		e.server.Nginx(origin, `server { listen `+origin+`; return 200 "nginx sees $http_x_forwarded_for"; }`)
		e.server.Listen(":22")
		appliance := e.server.Cutwater(`
interfaces: [{name: lab0, mode: native}]
listeners:
  - address: ":443"
    tls: %s
    routes:
      - limit: {name: app, requests: {rate: 1/m, burst: 3}, ban: 10m, ban_after: 3}
        proxy: http://%s
`, certificate.YAML(), origin)
		if attached := appliance.Status().Interfaces; len(attached) != 1 || attached[0].Mode != "native" {
			t.Fatalf("interfaces are %+v, want one in native mode", attached)
		}
		curl := func(source netip.Addr) string {
			return e.client.Run(rig.Program(t, "curl"), "--disable", "--silent", "--noproxy", "*", "--max-time", "20",
				"--cacert", certificate.CertFile, "--interface", source.String(), "--connect-to", "::"+e.port(443),
				"--write-out", " (%{http_code})", "https://"+rig.ServerName).Stdout
		}
		wantServed := func(source netip.Addr) {
			t.Helper()
			wantText(t, curl(source), fmt.Sprintf("nginx sees %s (200)", source))
		}
		client, bystander := e.family.client, e.family.bystander

		for range 3 {
			wantServed(client)
		}
		for range 2 {
			wantText(t, curl(client), "(429)")
		}
		wantServed(bystander)
		if bans := appliance.Bans(); len(bans) != 0 {
			t.Fatalf("banned before the third refusal: %+v", bans)
		}

		// The ban may cut this connection before its reply arrives.
		must.Succeed(t, e.client.Connect(e.port(443), certificate.Client()).Send(rig.Request("/")))
		must.Eventually(t, "the ban", func() bool { return len(appliance.Bans()) > 0 })
		wantDropped(t, appliance, e.client, e.port(443))
		wantServed(bystander)
		if err := e.client.Knock(e.port(22), rig.Patience); err != nil {
			t.Errorf("an automatic ban cut off another port: %v", err)
		}

		ban, prefix := onlyBan(t, appliance), netip.PrefixFrom(client, e.family.automaticBits).Masked()
		if ban.Prefix != prefix.String() || ban.Origin != "limit" || ban.Scope != "service" {
			t.Errorf("the ban is %+v, want %v, limit, service", ban, prefix)
		}
		why := appliance.Why(client.String())
		if why.Verdict != "drop" || why.Reason != "ban" || why.Expires == nil || time.Until(*why.Expires).Round(5*time.Minute) != 10*time.Minute {
			t.Errorf("why is %+v, want a drop by a ban of ten minutes", why)
		}
		for _, question := range [][]string{{bystander.String()}, {client.String(), "--port", "22"}} {
			if why := appliance.Why(question...); why.Verdict != "pass" {
				t.Errorf("why %v is %+v, want a pass", question, why)
			}
		}
		stats := appliance.Stats()
		if p := stats.Packets; p.Passed == 0 || p.Received != p.Passed+p.Dropped || p.Dropped != stats.Drops["ban"] {
			t.Errorf("the counters do not add up: %+v", stats)
		}
		if stats.HTTP == nil || stats.HTTP.Requests != 8 {
			t.Errorf("http is %+v, want 8 requests", stats.HTTP)
		}

		appliance.Do("unban", client.String())
		if err := e.client.Knock(e.port(443), rig.Patience); err != nil {
			t.Errorf("after unban: %v", err)
		}
	})
}

func TestDemoTellsTheStory(t *testing.T) {
	t.Parallel()
	testhost.NewHost(t) // It skips where namespaces are not allowed.
	before := interfaceNames(t)
	demo := rig.Loopback(t).Install()
	wantText(t, demo.Do("demo").Stdout, "native", "200", "429", "ban", "drop")
	if after := interfaceNames(t); after != before {
		t.Errorf("the machine's interfaces were %s and are now %s", before, after)
	}
	for _, dir := range []string{demo.RunDir, demo.StateDir, demo.PinDir} {
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("the demo used the operator's %s", dir)
		}
	}
}

func TestDemoWithoutRootShowsWhatItCanAndSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	result := rig.Loopback(t).AsOrdinaryUser().Install().Do("demo")
	wantText(t, result.Stdout+result.Stderr, "200", "429", "ban", "XDP", "root")
}

func interfaceNames(t *testing.T) string {
	interfaces, err := net.Interfaces()
	must.Succeed(t, err)
	var names []string
	for _, nic := range interfaces {
		names = append(names, nic.Name)
	}
	return strings.Join(names, ", ")
}
