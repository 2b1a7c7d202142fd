package e2e_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// banFile writes so many addresses, and then the tail.
func banFile(t *testing.T, addresses int, tail string) string {
	var text []byte
	for i := range addresses {
		text = fmt.Appendf(text, "240.%d.%d.%d\n", i>>16, i>>8&255, i&255)
	}
	path := filepath.Join(t.TempDir(), "bans")
	must.Succeed(t, os.WriteFile(path, append(text, tail...), 0o600))
	return path
}

func TestBanFileTooLargeIsRefusedBeforeItsEndAndChangesNothing(t *testing.T) {
	t.Parallel()
	appliance := rig.Loopback(t).Cutwater("firewall: {max_bans: 10000}\nlisteners: [{address: %q, routes: [{respond: {body: hello}}]}]", rig.FreeAddress())
	appliance.Do("ban", "198.18.0.7")
	// Only a reader that went on to the end would find the bad line.
	tooLarge, faulty := banFile(t, 200000, "nonsense"), banFile(t, 9000, "nonsense")
	for _, daemon := range []bool{true, false} {
		if !daemon {
			appliance.Daemon.Stop(syscall.SIGTERM)
		}
		if result := appliance.Try("ban", "--file", tooLarge); result.Status != 1 || !strings.Contains(result.Stderr, "more than the 10000 bans") {
			t.Errorf("a file too large: %v", result)
		}
		if result := appliance.Try("ban", "--file", faulty); result.Status != 2 || !strings.Contains(result.Stderr, ":9001: ") {
			t.Errorf("a file with a bad last line: %v", result)
		}
		if bans := appliance.Bans(); len(bans) != 1 {
			t.Errorf("there are %d bans", len(bans))
		}
	}
}

func TestBanThatFindsTheTableFullIsCountedAsLost(t *testing.T) {
	t.Parallel()
	host, address, metrics := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	appliance := host.Cutwater(`
metrics: {address: "%s"}
firewall: {max_bans: 1}
listeners: [{address: "%s", routes: [{limit: {requests: 1/h, ban: 1h, ban_after: 1}, respond: {body: hello}}]}]
`, metrics, address)
	appliance.Do("ban", "198.18.0.7")
	conn := host.From(netip.MustParseAddr("127.0.0.78")).Connect(address, nil)
	wantBodyOn(t, conn, "hello")
	must.Succeed(t, conn.Send(rig.Request("/")))

	type stats struct{ Lost map[string]map[string]int }
	must.Eventually(t, "the lost ban", func() bool { return rig.Read[stats](appliance, "stats").Lost["bans"]["refused"] == 1 })
	takeScrape(t, host, metrics).want(t, map[string]float64{`bans_lost_total{reason="refused"}`: 1, `marks_lost_total{reason="backlog"}`: 0})
	if text := appliance.Do("stats").Stdout; !strings.Contains(text, "lost bans") {
		t.Errorf("stats prints:\n%s", text)
	}
}
