package firewall

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const listener = "listeners: [{address: ':8080', routes: [{respond: {status: 200}}]}]\n"

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := config.Parse(config.Sources{Main: "edge.yaml", Dir: "/", Files: map[string][]byte{"edge.yaml": []byte(text)}})
	must.Succeed(t, err)
	return c
}

func open(t *testing.T, options Options) *Firewall {
	t.Helper()
	f, err := Open(options)
	must.Succeed(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func prefixOf(text string) netip.Prefix {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen())
	}
	return netip.MustParsePrefix(text)
}

// ban is forced, so that the machine's own addresses do not matter.
func ban(t *testing.T, f *Firewall, bans ...report.Ban) report.BanResult {
	t.Helper()
	result, err := f.Ban(report.BanRequest{Bans: report.EachBan(bans...), Force: true})
	must.Succeed(t, err)
	return result
}

func wantBans(t *testing.T, f *Firewall, want ...string) {
	t.Helper()
	list, err := f.Bans()
	must.Succeed(t, err)
	var got []string
	for _, ban := range list.Bans {
		got = append(got, ban.Prefix.String()+" "+ban.Origin)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("bans: got %q, want %q", got, want)
	}
}
