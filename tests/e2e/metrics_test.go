package e2e_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// A scrape is a page of metrics.
type scrape struct {
	text string
	// samples holds each value by its series as the page spells it, less "cutwater_".
	samples map[string]float64
}

// tryScrape follows an engine that hands over, as Prometheus would.
func tryScrape(from rig.Host, address string) (scrape, error) {
	reply, err := from.Get(address, "/metrics")
	if err == nil && reply.Status == http.StatusTemporaryRedirect {
		reply, err = from.Get(address, reply.Header.Get("Location"))
	}
	if err == nil && reply.Status != http.StatusOK {
		err = fmt.Errorf("the scrape got %d: %s", reply.Status, reply.Body)
	}
	page := scrape{reply.Body, map[string]float64{}}
	for line := range strings.Lines(reply.Body) {
		if at := strings.LastIndex(line, " "); err == nil && !strings.HasPrefix(line, "#") {
			page.samples[strings.TrimPrefix(line[:at], "cutwater_")], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
		}
	}
	return page, err
}

func takeScrape(t *testing.T, from rig.Host, address string) scrape {
	t.Helper()
	page, err := tryScrape(from, address)
	must.Succeed(t, err)
	return page
}

func (s scrape) want(t *testing.T, samples map[string]float64) {
	t.Helper()
	for series, want := range samples {
		if got, found := s.samples[series]; !found || got != want {
			t.Errorf("%s is %v (found: %t), want %v", series, got, found, want)
		}
	}
}

const measured = `
metrics: {address: "%s"}
engine: {workers: %d}
listeners:
  - name: web
    address: "%s"
    routes: [%s {name: app, respond: {body: hello}}]
`

const appReplies = `route_responses_total{class="2xx",listener="web",route="app"}`

func TestMetricsSurviveReloadsAndFollowTheFile(t *testing.T) {
	t.Parallel()
	host, web, first, second := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress(), rig.FreeAddress()
	appliance := host.AsOrdinaryUser().Cutwater(measured, first, 1, web, "")
	wantBody(t, host, web, "hello")

	appliance.Configure(measured, second, 3, web, "{path: /new, respond: {}},")
	appliance.Do("reload")
	wantBody(t, host, web, "hello")
	page := takeScrape(t, host, second)
	page.want(t, map[string]float64{
		appReplies: 2, `route_latency_seconds_count{listener="web",route="app"}`: 2,
		`route_responses_total{class="2xx",listener="web",route="/new"}`: 0,
		"http_requests_total": 2, "connections_accepted_total": 2, "last_reload_successful": 1, "ready": 1,
		`warnings{code="shared_user"}`: 1,
	})
	if err := host.Knock(first, rig.Patience); err == nil {
		t.Error("the old address still accepts")
	}

	appliance.Configure(measured, web, 3, web, "")
	wantFailure(t, appliance.Try("reload"), 2, "overlaps")
	takeScrape(t, host, second).want(t, map[string]float64{appReplies: 2, "last_reload_successful": 0})

	appliance.Configure(measured, web, 3, second, "") // the two addresses change places
	appliance.Do("reload")
	wantBody(t, host, second, "hello")
	takeScrape(t, host, web).want(t, map[string]float64{appReplies: 3, "last_reload_successful": 1})

	appliance.Configure(measured, "none", 3, second, "")
	appliance.Do("reload")
	if err := host.Knock(web, rig.Patience); err == nil {
		t.Error("metrics are off, and their address still accepts")
	}
}

func TestMetricsLoseNoScrapeToANewEngineOrAnUpgrade(t *testing.T) {
	t.Parallel()
	host, web, address := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	appliance := host.Cutwater(measured, address, 2, web, "")
	appliance.Do("ban", "198.18.7.7")
	whole := map[string]float64{"supervisor_up": 1, "bans": 1}

	killed := appliance.Status().Engine.PID
	must.Succeed(t, syscall.Kill(killed, syscall.SIGKILL))
	must.Eventually(t, "the engine to be gone", func() bool { return syscall.Kill(killed, 0) != nil })
	takeScrape(t, host, address).want(t, whole)

	for range 3 {
		for upgrade := host.Start(appliance.CommandLine("upgrade")...); ; {
			takeScrape(t, host, address).want(t, whole)
			if !upgrade.Running() {
				if result := upgrade.Result(); result.Status != 0 {
					t.Fatal(result)
				}
				break
			}
		}
	}
}

func TestMetricsOfTheEngineOutlastAStuckSupervisor(t *testing.T) {
	t.Parallel()
	host, web, address := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	appliance := host.Cutwater(measured, address, 1, web, "")
	wantBody(t, host, web, "hello")
	appliance.Daemon.Signal(syscall.SIGSTOP)
	must.Eventually(t, "a scrape to miss the supervisor", func() bool {
		page := takeScrape(t, host, address)
		page.want(t, map[string]float64{appReplies: 1})
		return page.samples["supervisor_up"] == 0 && !strings.Contains(page.text, "cutwater_bans")
	})
	appliance.Daemon.Signal(syscall.SIGCONT)
	takeScrape(t, host, address).want(t, map[string]float64{"supervisor_up": 1})
}

func TestMetricsAreNoPublicListener(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(`
interfaces: [{name: lab0, mode: native}]
metrics: ":9477"
firewall: {limits: [{name: few, new_connections: 1/m}]}
listeners:
  - address: ":80"
    routes: [{limit: {requests: 1/m, ban: 10m, ban_after: 1}, respond: {body: hello}}]
`)
	conn := e.client.Connect(e.port(80), nil)
	wantBodyOn(t, conn, "hello")
	must.Succeed(t, conn.Send(rig.Request("/")))
	must.Eventually(t, "the ban", func() bool { return len(appliance.Bans()) == 1 })
	wantDropped(t, appliance, e.client, e.port(80))

	wantWhy(t, appliance, e.family.client, "drop", "ban")
	for range 3 {
		takeScrape(t, e.client, e.port(9477)).want(t, map[string]float64{"bans": 1, "connections_accepted_total": 1})
	}
	if page := takeScrape(t, e.client, e.port(9477)); page.samples[`drops_total{reason="ban"}`] == 0 {
		t.Errorf("no drop shows in:\n%s", page.text)
	}
	if listeners := appliance.Status().Listeners; len(listeners) != 1 {
		t.Errorf("status lists %+v", listeners)
	}
}

// everyMetric starts an appliance that has one of all that has metrics, and scrapes it.
func everyMetric(t *testing.T) scrape {
	t.Helper()
	e, address := newEdge(t, ipv4), rig.FreeAddress()
	feed := rig.WriteFile(t, rig.TempDir(t), "feed", "198.18.200.0/24\n198.18.202.0/24\n")
	e.server.Cutwater(`
interfaces: [{name: lab0, mode: native}]
metrics: "%s"
firewall: {feeds: [{name: two, source: %s}]}
balancers: [{name: dns, address: "%s", protocol: udp, servers: [%s]}]
upstreams: {unused: {servers: ["http://%s"], max_requests: 1}}
listeners:
  - {name: secure, address: ":443", tls: %s, routes: [{path: /caf%%E9, respond: {}}]}
  - {name: web, address: ":80", routes: [{name: '"} 1 \n {{x}}', proxy: "http://%s"}]}
`, address, feed, netip.AddrPortFrom(e.family.server, 53), e.family.client, rig.FreeAddress(), rig.NewCertificate(t).YAML(), e.server.Serve(hello))
	wantBody(t, e.client, e.port(80), "hello")
	return takeScrape(t, e.server, address)
}
