package firewall

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const balancing = filtered + `balancers:
- {name: web, address: '198.19.0.80:80', servers: 198.18.0.2}
- {name: dns, address: '198.19.0.53:53', protocol: udp, servers: 198.18.0.3}
firewall: {allow: 198.18.9.1, block: 198.18.9.2}
`

func TestWhyFollowsAFlowToItsBalancer(t *testing.T) {
	inLab(t, func(l lab) {
		f := l.start(balancing)
		f.Balancers().Watch()
		must.Eventually(t, "both servers are found", func() bool {
			_, warnings := f.Balancers().Status(f.Interfaces())
			return len(warnings) == 0
		})
		addr := netip.MustParseAddr
		client, banned, web, dns := addr("198.18.9.9"), addr("198.18.9.3"), addr("198.19.0.80"), addr("198.19.0.53")
		must.Succeed(t, f.AutoBan(banned, time.Hour, report.OriginLimit, ""))
		want := func(flow report.Flow, want, note string) {
			t.Helper()
			answer, err := f.Why(flow)
			must.Succeed(t, err)
			got := strings.Join(strings.Fields(strings.Join([]string{answer.Verdict, answer.Reason, answer.Balancer, answer.Server}, " ")), " ")
			if notes := strings.Join(answer.Notes, "; "); got != want || !strings.Contains(notes, note) {
				t.Errorf("%+v: got %q (%s), want %q (%s)", flow, got, notes, want, note)
			}
		}
		want(report.Flow{Source: client}, "pass", "")
		want(report.Flow{Source: client, To: web, Port: 81}, "pass", "")
		want(report.Flow{Source: client, To: dns, Port: 53}, "pass", "--protocol udp")
		want(report.Flow{Source: client, To: web}, "forward web", "--source-port")
		want(report.Flow{Source: client, SourcePort: 9, Port: 80}, "forward web 198.18.0.2", "")
		want(report.Flow{Source: client, SourcePort: 9, Protocol: "udp"}, "forward dns 198.18.0.3", "")
		want(report.Flow{Source: addr("198.18.9.1"), SourcePort: 9, To: web}, "forward web 198.18.0.2", "")
		want(report.Flow{Source: addr("198.18.9.2"), To: web}, "drop list", "")
		want(report.Flow{Source: banned, To: dns, Protocol: "udp"}, "drop ban", "")
		want(report.Flow{Source: banned, To: dns, Port: 54, Protocol: "udp"}, "pass", "")
		must.Succeed(t, f.Balancers().SetDrained("web", "198.18.0.2", true))
		want(report.Flow{Source: client, To: web}, "drop no_server web", "")

		// With no daemon, a command that loads the program again keeps the servers' states.
		must.Succeed(t, f.Close())
		f = open(t, l.options)
		_, err := f.Attach(testhost.NIC)
		must.Succeed(t, err)
		want(report.Flow{Source: client, To: web}, "drop no_server web", "")
		if got := l.stats(f).Balancers; len(got) != 2 || got[0].Servers[0].State != "drained" || got[1].Servers[0].State != "up" {
			t.Errorf("stats has the balancers %+v", got)
		}

		must.Succeed(t, f.DetachAll())
		must.Succeed(t, f.Close())
		f = open(t, l.options)
		want(report.Flow{Source: client, To: web}, "forward web", "nothing is forwarded")
	})
}
