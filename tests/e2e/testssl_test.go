//go:build slow

package e2e_test

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestSlowTestsslFindsNoWeakProtocolOrCipher(t *testing.T) {
	t.Parallel()
	testssl, host, address := rig.Program(t, "testssl"), rig.Loopback(t), rig.FreeAddress()
	host.Cutwater(`listeners: [{address: "%s", tls: %s, routes: [{respond: {status: 200}}]}]`, address, rig.NewCertificate(t).YAML())

	report := filepath.Join(rig.TempDir(t), "report.json")
	result := host.Start(testssl, "--nodns", "none", "--ip", netip.MustParseAddrPort(address).Addr().String(),
		"--quiet", "--color", "0", "--warnings", "off", "--jsonfile", report,
		"--protocols", "--standard", "--fs", "--server-preference", address).WaitFor(5 * time.Minute)
	text, err := os.ReadFile(report)
	must.Succeed(t, err)
	var findings []struct{ ID, Severity, Finding string }
	if err := json.Unmarshal(text, &findings); err != nil {
		t.Fatalf("%v in the report of %v", err, result)
	}

	good := map[string]bool{}
	for _, f := range findings {
		good[f.ID] = f.Severity == "OK"
		if slices.Contains([]string{"MEDIUM", "HIGH", "CRITICAL", "FATAL"}, f.Severity) {
			t.Errorf("%s: %s: %s", f.Severity, f.ID, f.Finding)
		}
	}
	// A scan that reached nothing would find nothing either.
	for _, id := range []string{"TLS1_2", "TLS1_3", "ALPN_HTTP2", "cipherlist_STRONG", "PFS"} {
		if !good[id] {
			t.Errorf("the scan does not find %s in order", id)
		}
	}
}
