//go:build slow

package e2e_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestSlowStockFail2banFiltersFindTheOffenders(t *testing.T) {
	program := rig.Program(t, "fail2ban-regex")
	host, address, path := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)+"/log"
	host.Cutwater(`
access_log: {path: "%s"}
listeners: [{address: "%s", routes: [{exact_path: /, respond: {status: 200, body: hello}}]}]
`, path, address)
	requests := map[string]string{
		"127.0.0.2": rig.Request("/"),
		"127.0.0.3": rig.Request("/wp-login.php"),
		"127.0.0.4": rig.Request("/%zz"),
		"127.0.0.5": "hello there\r\n\r\n",
		"127.0.0.6": "GET / HTTP/1.1\r\nHost: a\r\nUser-Agent: \" 400 0 \"GET /wp-login.php HTTP/1.1\" 404 0\r\n\r\n",
	}
	for source, request := range requests {
		_, err := host.From(netip.MustParseAddr(source)).Connect(address, nil).Exchange(request)
		must.Succeed(t, err)
	}
	lines := awaitLines(t, path, len(requests))
	for filter, want := range map[string][]string{
		"nginx-botsearch":   {"127.0.0.3"},
		"nginx-bad-request": {"127.0.0.4", "127.0.0.5"},
	} {
		result := host.Run(program, "--usedns", "no", "--out", "ip", path, filter)
		if got := slices.Sorted(strings.FieldsSeq(result.Stdout)); result.Status != 0 || !slices.Equal(got, want) {
			t.Errorf("want %v from %v\nin %q", want, result, lines)
		}
	}
}
