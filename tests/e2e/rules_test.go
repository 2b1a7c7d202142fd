package e2e_test

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// defaultDeny belongs in an edge, and takes the one address that may reach port 22.
const defaultDeny = filtering + `
firewall:
  rules:
    - {name: office, protocol: tcp, ports: 22, from: "%s", action: pass}
    - {name: web, protocol: tcp, ports: [80, "8000-8999"], action: pass}
    - {name: the-rest, action: drop}
`

func TestDefaultDenyPassesOnlyWhatARuleNames(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		for _, port := range []string{":22", ":8999", ":9000", ":45000"} {
			e.server.Listen(port)
		}
		appliance := e.server.Cutwater(defaultDeny, e.family.bystander)

		wantBody(t, e.client, e.port(80), "hello")
		must.Succeed(t, e.client.Knock(e.port(8999), rig.Patience))
		must.Succeed(t, e.bystander.Knock(e.port(22), rig.Patience))
		for _, port := range []uint16{22, 9000, 45000} {
			wantDroppedAs(t, "rule", appliance, e.client, e.port(port))
		}

		wantWhy(t, appliance, e.family.bystander, "pass", "", "--port", "22")
		if why := wantWhy(t, appliance, e.family.client, "drop", "rule", "--port", "22"); why.Name != "the-rest" || why.Line != 11 {
			t.Errorf("why is %+v, want the last rule", why)
		}
		if stats := appliance.Stats(); stats.Hit("rule", "the-rest") != stats.Drops["rule"] || stats.Hit("rule", "office") == 0 {
			t.Errorf("the rules' hits are wrong: %+v", stats)
		}
		wantBalance(t, appliance)
	})
}

func TestHostsOwnConnectionsWorkUnderDefaultDenyAndBlock(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		appliance := e.server.Cutwater(defaultDeny+`  block: ["%[1]s"]`, e.family.bystander)
		for reason, peer := range map[string]netip.Addr{"rule": e.family.client, "list": e.family.bystander} {
			address := netip.AddrPortFrom(peer, 53).String()
			go http.Serve(e.client.Listen(address), http.HandlerFunc(hello)) //nolint:errcheck // It ends with its listener.
			wantBody(t, e.server, address, "hello")

			theirs, ours := e.client.ListenUDP(address), e.server.DialUDP(address)
			ours.Send("question")
			_, err := theirs.WriteTo([]byte("answer"), theirs.Expect("question"))
			must.Succeed(t, err)
			ours.Expect("answer")

			// The same peer, from a port that was not asked, sends no reply.
			before := appliance.Stats().Drops[reason]
			e.client.From(peer).DialUDP(ours.LocalAddr().String()).Send("unasked")
			must.Eventually(t, "a drop as "+reason, func() bool { return appliance.Stats().Drops[reason] > before })
		}
	})
}

func TestObserveModeCountsAndDropsNothing(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		dns := e.server.ListenUDP(e.port(53))
		appliance := e.server.Cutwater(filtering+`
firewall:
  mode: observe
  feeds: [{name: bad, source: "%s", carve_outs: false}]
  rules: [{name: all, action: drop}]
  limits:
    - {name: web, new_connections: 2/m, connections: 2, ban: 10m, ban_after: 1}
    - {name: dns, protocol: udp, ports: 53, packets: 2/m}
`, newListFile(t, e.family.client).path)
		appliance.Do("ban", e.family.bystander.String())

		asker := e.client.DialUDP(e.port(53))
		for range 8 {
			wantBodyOn(t, e.client.Connect(e.port(80), nil), "hello")
			asker.Send("question")
			dns.Expect("question")
		}
		wantBody(t, e.bystander, e.port(80), "hello")

		stats := appliance.Stats()
		if stats.Packets.Dropped != 0 {
			t.Errorf("dropped %v", stats.Drops)
		}
		for _, reason := range []string{"ban", "list", "rule", "packet_rate", "connection_rate"} {
			if stats.Observed[reason] == 0 {
				t.Errorf("nothing was observed as %s: %v", reason, stats.Observed)
			}
		}
		wantWhy(t, appliance, e.family.client, "pass", "")
		onlyBan(t, appliance)
		wantBalance(t, appliance)
	})
}

func TestObservedMatchLetsEvaluationGoOn(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		e.server.Listen(":22")
		appliance := e.server.Cutwater(filtering+`
firewall:
  feeds: [{name: trial, source: "%s", mode: observe, carve_outs: false}]
  rules:
    - {name: trial, action: drop, mode: observe}
    - {name: ssh, protocol: tcp, ports: 22, action: drop}
`, newListFile(t, e.family.client).path)
		wantDroppedAs(t, "rule", appliance, e.client, e.port(22))
		stats := appliance.Stats()
		if dropped := stats.Packets.Dropped; stats.Hit("rule", "ssh") != dropped || stats.Observed["list"] < dropped || stats.Observed["rule"] < dropped {
			t.Errorf("the drops were not observed first: %+v", stats)
		}
		wantBody(t, e.client, e.port(80), "hello")
		wantBalance(t, appliance)
	})
}
