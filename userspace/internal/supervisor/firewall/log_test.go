package firewall

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestManualAndAutomaticBansAreLoggedAlike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		f := open(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		must.Succeed(t, f.Apply(parse(t, listener+"trusted_proxies: 198.18.1.1")))
		ban(t, f, report.Ban{Prefix: prefixOf("198.18.0.7"), Reason: "scan"})
		for _, source := range []string{"2001:db8::7", "198.18.1.1"} {
			must.Succeed(t, f.AutoBan(netip.MustParseAddr(source), time.Hour, report.OriginLimit, "fast"))
		}
		for _, want := range []string{
			`msg=banned prefix=198.18.0.7/32 origin=manual reason=scan expires=never`,
			`msg="banned automatically" prefix=2001:db8::/64 origin=limit reason=fast expires=2000-01-01T01:00:00.000Z`,
		} {
			if !strings.Contains(log.String(), want) {
				t.Errorf("the log lacks %s:\n%s", want, &log)
			}
		}
		if strings.Contains(log.String(), "198.18.1.1") {
			t.Errorf("an exempt source is logged as banned:\n%s", &log)
		}
	})
}
