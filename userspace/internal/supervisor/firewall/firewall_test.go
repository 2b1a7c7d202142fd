package firewall

import (
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestUnbanLiftsExactlyWhatItNames(t *testing.T) {
	f := open(t, Options{})
	ban(t, f,
		report.Ban{Prefix: prefixOf("::ffff:198.18.0.7")},
		report.Ban{Prefix: prefixOf("198.18.0.7"), Origin: "fail2ban"},
		report.Ban{Prefix: prefixOf("::ffff:198.18.0.9/120")},
		report.Ban{Prefix: prefixOf("2001:db8::/64")})
	must.Succeed(t, f.AutoBan(netip.MustParseAddr("2001:db8::7"), time.Hour, report.OriginLimit, ""))
	wantBans(t, f, "198.18.0.0/24 manual", "198.18.0.7/32 fail2ban", "198.18.0.7/32 manual", "2001:db8::/64 limit", "2001:db8::/64 manual")

	for _, step := range []struct {
		request           report.UnbanRequest
		lifted, remaining int
	}{
		{report.UnbanRequest{Prefix: prefixOf("198.18.0.7"), Origin: "fail2ban"}, 1, 2},
		{report.UnbanRequest{Prefix: prefixOf("::ffff:198.18.0.7")}, 1, 1},
		{report.UnbanRequest{Prefix: prefixOf("198.18.0.7")}, 0, 1},
		{report.UnbanRequest{Prefix: prefixOf("198.18.0.0/16")}, 0, 0},
		{report.UnbanRequest{Prefix: prefixOf("2001:db8::8")}, 1, 1},
		{report.UnbanRequest{All: true, Origin: "fail2ban"}, 0, 0},
		{report.UnbanRequest{All: true}, 2, 0},
	} {
		result, err := f.Unban(step.request)
		if err != nil || result.Lifted != step.lifted || len(result.Remaining) != step.remaining {
			t.Fatalf("%+v: got %+v, %v", step, result, err)
		}
	}
	_, err := f.Unban(report.UnbanRequest{})
	wantError(t, err, "--all")
}

func TestOneBadBanRefusesTheRequest(t *testing.T) {
	f := open(t, Options{})
	good := report.Ban{Prefix: prefixOf("198.18.0.7")}
	for message, bad := range map[string]report.Ban{
		"no prefix": {},
		"scope":     {Prefix: good.Prefix, Scope: "world"},
		"origin":    {Prefix: good.Prefix, Origin: strings.Repeat("x", 65)},
		"node":      {Prefix: good.Prefix, Node: strings.Repeat("x", 65)},
		"reason":    {Prefix: good.Prefix, Reason: strings.Repeat("x", 513)},
	} {
		_, err := f.Ban(report.BanRequest{Bans: report.EachBan(good, bad), Force: true})
		wantError(t, err, message)
	}
	wantBans(t, f)
}

func TestListedBansCanBeBannedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := open(t, Options{}), open(t, Options{})
		ban(t, from,
			report.Ban{Prefix: prefixOf("198.18.0.1"), Expires: new(time.Now().Add(time.Second))},
			report.Ban{Prefix: prefixOf("198.18.0.2"), Reason: "line\nbreak\t\x1b[2J é"})
		must.Succeed(t, from.AutoBan(netip.MustParseAddr("::ffff:198.18.0.3"), time.Hour, report.OriginLimit, strings.Repeat("€", 200)))
		must.Succeed(t, from.AutoBan(netip.MustParseAddr("198.18.0.4"), time.Hour, "trap", ""))
		listed, _ := from.Bans()
		if !listed.Bans[3].Automatic {
			t.Errorf("got %+v", listed.Bans[3])
		}
		time.Sleep(time.Minute)

		if result := ban(t, to, listed.Bans...); result.Banned != 3 || !strings.Contains(result.Notes[0], "expired") {
			t.Errorf("got %+v", result)
		}
		copied, _ := to.Bans()
		got, _ := json.Marshal(copied.Bans)
		if want, _ := json.Marshal(listed.Bans[1:]); string(got) != string(want) {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestTrustedProxiesEscapeBansAlsoWithNoDaemon(t *testing.T) {
	options := Options{StateDir: t.TempDir()}
	f := open(t, options)
	must.Succeed(t, f.Apply(parse(t, "trusted_proxies:\n  - 2001:db8::/32\n  - 198.18.1.0/24\n")))
	must.Succeed(t, f.Close())

	f = open(t, options)
	proxy := netip.MustParseAddr("198.18.1.1")
	must.Succeed(t, f.AutoBan(proxy, time.Hour, report.OriginLimit, ""))
	for prefix, note := range map[string]string{
		"198.18.1.1":    "the ban on 198.18.1.1/32 is recorded but has no effect: it is in trusted_proxies (edge.yaml:3)",
		"198.18.0.0/16": "the ban on 198.18.0.0/16 has no effect on 198.18.1.0/24, which is in trusted_proxies (edge.yaml:3)",
		"198.18.2.1":    "",
	} {
		if got := ban(t, f, report.Ban{Prefix: prefixOf(prefix)}).Notes; strings.Join(got, "") != note {
			t.Errorf("%s: got %q", prefix, got)
		}
	}
	wantBans(t, f, "198.18.0.0/16 manual", "198.18.1.1/32 manual", "198.18.2.1/32 manual")
	why, err := f.Why(report.Flow{Source: proxy})
	if err != nil || why.Verdict != "pass" || why.Name != "trusted_proxies" || why.File != "edge.yaml" || why.Line != 3 {
		t.Errorf("got %+v, %v", why, err)
	}
}

func TestWhyNamesTheBanThatLastsLongest(t *testing.T) {
	f := open(t, Options{})
	must.Succeed(t, f.Apply(parse(t, listener)))
	source, expires := netip.MustParseAddr("198.18.0.7"), time.Now().Add(time.Hour)
	ban(t, f, report.Ban{Prefix: prefixOf("198.18.0.0/24"), Origin: "tool", Reason: "a scan", Expires: &expires})
	must.Succeed(t, f.AutoBan(source, 2*time.Hour, report.OriginLimit, "too fast"))

	why, err := f.Why(report.Flow{Source: source})
	if err != nil || why.Reason != "ban" || why.Name != "limit" || why.Ban.Reason != "too fast" || why.Flow.Port != 8080 {
		t.Errorf("by default: %+v, %v", why, err)
	}
	why, err = f.Why(report.Flow{Source: source, Port: 22})
	if err != nil || why.Name != "tool" || why.Ban.Reason != "a scan" || !why.Expires.Equal(expires) {
		t.Errorf("to another port: %+v, %v", why, err)
	}
	for message, flow := range map[string]report.Flow{
		"no source":        {},
		"one family":       {Source: source, To: netip.MustParseAddr("2001:db8::1")},
		"unknown protocol": {Source: source, Protocol: "256"},
	} {
		_, err := f.Why(flow)
		wantError(t, err, message)
	}
}

func TestEmptyAnswersHaveTheirListsAndReasons(t *testing.T) {
	f := open(t, Options{})
	bans, _ := f.Bans()
	stats, _ := f.Stats()
	lifted, _ := f.Unban(report.UnbanRequest{All: true})
	text, err := json.Marshal([]any{bans, stats, lifted, ban(t, f), f.Interfaces(), f.Warnings()})
	must.Succeed(t, err)
	const ofTheEngine = `"http":null,"connections":null,"tcp":null,"hub":null,"rpc":null,"rdma":null,"budget":null`
	if before, after, found := strings.Cut(string(text), ofTheEngine); !found || strings.Contains(before+after, "null") {
		t.Errorf("only the engine's counters may be null: %s", text)
	}
	for _, reason := range strings.Fields("ban list rule packet_rate connection_rate connections malformed") {
		if _, ok := stats.Drops[reason]; !ok {
			t.Errorf("drops lacks %s", reason)
		}
	}
}

func TestSecondCommandWaitsForTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := Options{StateDir: t.TempDir()}
		first := open(t, options)
		if _, err := Open(options); !errors.Is(err, ErrLocked) {
			t.Fatalf("a second writer: %v", err)
		}
		ban(t, first, report.Ban{Prefix: prefixOf("198.18.0.7")})
		time.AfterFunc(time.Second, func() { first.Close() })
		wantBans(t, open(t, options), "198.18.0.7/32 manual")
	})
}

func TestUnreadableLastGoodConfigurationStopsOnlyAttach(t *testing.T) {
	for _, text := range []string{`{"version": 2}`, `{"vers`} {
		dir := t.TempDir()
		must.Succeed(t, os.WriteFile(filepath.Join(dir, lastGoodName), []byte(text), 0o600))
		f := open(t, Options{StateDir: dir})
		ban(t, f, report.Ban{Prefix: prefixOf("198.18.0.7")})
		_, err := f.Attach("no-such-nic")
		wantError(t, err, lastGoodName)
		before := len(f.Warnings())
		must.Succeed(t, f.Apply(parse(t, listener)))
		if before != 1 || len(f.Warnings()) != 0 {
			t.Errorf("%d warnings, and after Apply %v", before, f.Warnings())
		}
	}
}
