//go:build slow

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestSlowEveryReportAnswersFor120000Servers(t *testing.T) {
	const groups, each = 120, 1000
	var upstreams strings.Builder
	for group := range groups {
		fmt.Fprintf(&upstreams, "\n  u%d:\n    servers:", group)
		for i := range each {
			fmt.Fprintf(&upstreams, "\n    - http://127.0.0.%d:%d", group+1, i+1) // none is ever dialed
		}
	}
	host, metrics := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Cutwater("metrics: {address: %q}\nlisteners: [{address: %q, routes: [{proxy: u0}]}]\nupstreams:%s",
		metrics, rig.FreeAddress(), upstreams.String())
	engine := appliance.Status().Engine.PID

	for _, command := range []string{"upstreams", "top"} {
		if listed := strings.Count(appliance.Do(command, "--json").Stdout, `"healthy"`); listed != groups*each {
			t.Errorf("%s lists %d servers", command, listed)
		}
	}
	appliance.Stats()
	takeScrape(t, host, metrics).want(t, map[string]float64{
		"supervisor_up": 1, `upstream_server_healthy{server="http://127.0.0.120:1000",upstream="u119"}`: 1,
	})
	if now := appliance.Status().Engine.PID; now != engine {
		t.Errorf("the engine was %d, and is %d", engine, now)
	}
}
