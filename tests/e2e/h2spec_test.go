package e2e_test

import (
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestH2specPassesInFullThroughTheProxy(t *testing.T) {
	// This builds the version that go.mod names, and prints its path.
	h2spec, err := exec.Command("go", "tool", "-n", "h2spec").Output()
	if err != nil {
		t.Fatalf("build h2spec: %v", err)
	}
	eachDriver(t, func(t *testing.T, driver string) {
		host, address := rig.Loopback(t), rig.FreeAddress()
		// An answer before the request's end would race with the errors that h2spec waits for.
		origin := host.Serve(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			hello(w, r)
		})
		host.Cutwater(`
engine: {driver: %s}
listeners: [{address: "%s", tls: %s, routes: [{proxy: "http://%s"}]}]
`, driver, address, rig.NewCertificate(t).YAML(), origin)

		ip, port, err := net.SplitHostPort(address)
		must.Succeed(t, err)
		result := host.Run(strings.TrimSpace(string(h2spec)), "-t", "-k", "-o", "2", "-h", ip, "-p", port)
		if !strings.Contains(result.Stdout, "145 tests, 145 passed, 0 skipped, 0 failed") {
			if _, failures, found := strings.Cut(result.Stdout, "Failures:"); found {
				result.Stdout = failures
			}
			t.Error(result)
		}
	})
}
