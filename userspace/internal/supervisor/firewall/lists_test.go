package firewall

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/feeds"
)

func writeFeed(t *testing.T, dir, name string, lines ...string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must.Succeed(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	return path
}

func ask(t *testing.T, f *Firewall, source string) report.Why {
	t.Helper()
	why, err := f.Why(report.Flow{Source: netip.MustParseAddr(source)})
	must.Succeed(t, err)
	return why
}

func refresh(t *testing.T, f *Firewall) report.Feeds {
	t.Helper()
	refreshed, err := f.RefreshFeeds(report.RefreshRequest{})
	must.Succeed(t, err)
	return refreshed
}

// everyList blocks 240.0.0.0/24 by a feed, and has an exception of each kind.
func everyList(t *testing.T, dir string) string {
	return listener + "trusted_proxies: [240.0.0.3, 240.0.0.2]\nfirewall:\n  allow: 240.0.0.1\n  block: 240.0.0.0/30\n  feeds:" +
		"\n  - {mode: observe, source: " + writeFeed(t, dir, "trial", "240.0.0.0/16") + "}" +
		"\n  - " + writeFeed(t, dir, "bad", "# header", "240.0.0.0/24") +
		"\n  - {action: allow, source: " + writeFeed(t, dir, "good", "240.0.0.4") + "}" +
		"\n  - {action: trust, source: " + writeFeed(t, dir, "cdn", "240.9.9.9", "240.0.0.5") + "}\n"
}

func TestWhyAndTheEnginesRolesNameAndJudgeAlike(t *testing.T) {
	f := open(t, Options{})
	must.Succeed(t, f.Apply(parse(t, everyList(t, t.TempDir()))))
	table, roles := f.Lists()
	for _, c := range []struct {
		source, name, file      string
		line, observed          int
		denied, exempt, trusted bool
	}{
		{"240.0.0.1", "firewall.allow", "edge.yaml", 4, 0, false, true, false},
		{"240.0.0.2", "firewall.block", "edge.yaml", 5, 0, true, true, true},
		{"240.0.0.4", "good", "good", 1, 0, false, true, false},
		{"240.0.0.5", "cdn", "cdn", 2, 0, false, true, true},
		{"::ffff:240.0.0.6", "bad", "bad", 2, 1, true, false, false},
		{"240.0.1.1", "", ".", 0, 1, false, false, false},
	} {
		why, set := ask(t, f, c.source), table.Lookup(netip.MustParseAddr(c.source))
		if why.Name != c.name || filepath.Base(why.File) != c.file || why.Line != c.line || len(why.Observed) != c.observed || (why.Reason == "list") != c.denied {
			t.Errorf("%s: %+v", c.source, why)
		}
		if roles.Denies(set, false) != c.denied || roles.Denies(set, true) != (c.denied || !c.exempt) || roles.Exempts(set) != c.exempt || roles.Trusts(set) != c.trusted {
			t.Errorf("%s is on the lists %b, with the roles %+v", c.source, set, roles)
		}
	}
}

func TestAnObservingFirewallDeniesNobodyAndSaysSo(t *testing.T) {
	f := open(t, Options{})
	must.Succeed(t, f.Apply(parse(t, everyList(t, t.TempDir())+"  mode: observe")))
	notes := ban(t, f, report.Ban{Prefix: prefixOf("240.0.0.0")}).Notes
	table, roles := f.Lists()
	why := ask(t, f, "240.0.0.0")
	if roles.Denies(table.Lookup(why.Address), true) || why.Verdict != report.VerdictPass || len(why.Observed) != 4 || !strings.Contains(notes[0], "observe") {
		t.Errorf("%+v, %q", why, notes)
	}
}

func TestWithNoDaemonABanReadsOnlyTheListsThatExempt(t *testing.T) {
	options, dir := Options{StateDir: t.TempDir()}, t.TempDir()
	f := open(t, options)
	must.Succeed(t, f.Apply(parse(t, everyList(t, dir))))
	f.WatchFeeds()
	refresh(t, f)
	must.Succeed(t, f.Close())
	must.Succeed(t, os.RemoveAll(dir))

	f = open(t, options)
	stored := f.policy.Load()
	all := stored.lists
	stored.lists = func() (*catalog, error) { t.Error("every list was read"); return all() }
	for source, list := range map[string]string{"240.0.0.1": "firewall.allow (edge.yaml:4)", "240.0.0.4": "good:1)", "240.0.0.5": "cdn:2)"} {
		must.Succeed(t, f.AutoBan(netip.MustParseAddr(source), time.Hour, report.OriginLimit, ""))
		if notes := ban(t, f, report.Ban{Prefix: prefixOf(source)}).Notes; len(notes) != 1 || !strings.HasSuffix(notes[0], list) {
			t.Errorf("%s: %q", source, notes)
		}
	}
	wantBans(t, f, "240.0.0.1/32 manual", "240.0.0.4/32 manual", "240.0.0.5/32 manual")
	_, err := f.Stats()
	must.Succeed(t, err)
	if read, _ := stored.exemptions(); read.roles.Listed != 0 {
		t.Error("a block feed was read")
	}
	stored.lists = all
	if why := ask(t, f, "240.0.0.6"); why.Name != "bad" || why.Line != 2 {
		t.Errorf("from the last good copy: %+v", why)
	}
}

func TestOnlyNewContentIsCompiledAndAnnounced(t *testing.T) {
	f, dir, announced := open(t, Options{}), t.TempDir(), 0
	text := everyList(t, dir)
	must.Succeed(t, f.Apply(parse(t, text)))
	f.OnLists(func() { announced++; f.Interfaces() })
	first, _ := f.Lists()

	must.Succeed(t, f.Apply(parse(t, text+"  max_bans: 9")))
	writeFeed(t, dir, "bad", "#", "#", "240.0.0.0/24")
	refresh(t, f)
	if table, _ := f.Lists(); table != first || announced != 0 || ask(t, f, "240.0.0.6").Line != 3 {
		t.Errorf("the same content: announced %d times, %+v", announced, ask(t, f, "240.0.0.6"))
	}
	writeFeed(t, dir, "bad", "240.1.0.0/24")
	refresh(t, f)
	if announced != 1 || ask(t, f, "240.0.0.6").Reason != "" || ask(t, f, "240.1.0.6").Name != "bad" {
		t.Errorf("new content: announced %d times, %+v", announced, ask(t, f, "240.1.0.6"))
	}
}

func TestListsOverCapacityLeaveTheLastGoodOnes(t *testing.T) {
	f := open(t, Options{})
	c := parse(t, everyList(t, t.TempDir()))
	must.Succeed(t, f.Apply(c))
	const copies = 40
	huge := feeds.Loaded{Feed: c.Firewall.Feeds[1], Prefixes: make([]netip.Prefix, lists.MaxPrefixes/copies)}
	wantError(t, f.enforceFeeds(slices.Repeat([]feeds.Loaded{huge}, copies)), "the longest is bad")
	if why := ask(t, f, "240.0.0.6"); why.Name != "bad" {
		t.Errorf("%+v", why)
	}
}

func TestWhySaysWhatTheQuestionLeavesOpen(t *testing.T) {
	f := open(t, Options{})
	c := parse(t, filtered+"firewall:\n  rules:\n  - {to: 198.18.0.1, action: pass}\n  - {name: rest, action: drop}")
	must.Succeed(t, f.configure(c, func(*policy) error { return nil }))
	if why := ask(t, f, "240.0.0.1"); why.Name != "rest" || why.Line != 6 || len(why.Notes) != 1 || !strings.Contains(why.Notes[0], "edge.yaml:5 may match first; give --to") {
		t.Errorf("%+v", why)
	}
}

func TestAFeedReachesTheKernelButNeverUndoesADetach(t *testing.T) {
	inLab(t, func(l lab) {
		dir := t.TempDir()
		flow := report.Flow{Source: netip.MustParseAddr("240.0.0.1"), To: testhost.Server4, Port: 22, Protocol: "tcp", Interface: testhost.NIC}
		f := l.start(filtered + "firewall: {feeds: " + writeFeed(t, dir, "bad", "240.0.0.2") + "}")
		must.Succeed(t, f.Close())

		f = open(t, l.options)
		writeFeed(t, dir, "bad", "240.0.0.1")
		_, err := f.Attach(testhost.NIC)
		must.Succeed(t, err)
		if l.judge(f, flow)["drop list"] != 1 || refresh(t, f).Feeds[0].Hits != 1 {
			t.Error("attach did not enforce the feed, or its hit is missing")
		}
		writeFeed(t, dir, "bad", "240.0.0.2")
		if refresh(t, f); l.judge(f, flow)["drop list"] != 0 {
			t.Error("the old list is still enforced")
		}
		must.Succeed(t, f.DetachAll())
		writeFeed(t, dir, "bad", "240.0.0.1")
		if refresh(t, f); loader.Pinned(l.options.PinDir) {
			t.Error("the feed pinned the program again")
		}
	})
}

func TestAChangeUnderWayHoldsUpNoReader(t *testing.T) {
	inLab(t, func(l lab) {
		f := l.start(filtered + "firewall: {limits: {name: web, connections: 1}}")
		f.mutex.Lock()
		defer f.mutex.Unlock()
		must.Succeed(t, f.Mark(testhost.Client4, "web", time.Now().Add(time.Hour)))
		must.Succeed(t, f.AutoBan(testhost.Bystander4, time.Hour, report.OriginLimit, ""))
		if why := ask(t, f, testhost.Client4.String()); why.Reason != report.ReasonConnections || len(l.stats(f).Hits) != 1 {
			t.Errorf("%+v", why)
		}
	})
}
