package e2e_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// lines puts each value on a line of its own.
func lines(values ...any) string {
	var text strings.Builder
	for _, value := range values {
		fmt.Fprintln(&text, value)
	}
	return text.String()
}

// listFile is a feed's file, in a directory of its own.
type listFile struct {
	t         *testing.T
	dir, path string
}

func newListFile(t *testing.T, entries ...any) listFile {
	dir := rig.TempDir(t)
	return listFile{t, dir, rig.WriteFile(t, dir, "list.txt", lines(entries...))}
}

// replace renames a new file into place, as careful tools do.
func (f listFile) replace(entries ...any) {
	must.Succeed(f.t, os.Rename(rig.WriteFile(f.t, f.dir, "list.new", lines(entries...)), f.path))
}

// overwrite writes in place, as a shell does.
func (f listFile) overwrite(entries ...any) { rig.WriteFile(f.t, f.dir, "list.txt", lines(entries...)) }

func awaitVerdict(t *testing.T, appliance *rig.Appliance, address netip.Addr, verdict string) {
	t.Helper()
	must.Eventually(t, "the verdict "+verdict, func() bool { return appliance.Why(address.String()).Verdict == verdict })
}

// These addresses pad lists. Nothing is sent to them.
var (
	stranger      = netip.MustParseAddr("198.19.0.7")
	otherStranger = netip.MustParseAddr("198.19.0.9")
)

func TestAllowBeatsBlockFeedsBansAndRules(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		e.server.Listen(":22")
		client, bystander := e.family.client, e.family.bystander
		appliance := e.server.Cutwater(filtering+`
firewall:
  allow: ["%[1]s"]
  block: ["%[1]s", "%[2]s"]
  feeds: [{name: bad, source: "%[3]s", carve_outs: false}]
  rules: [{protocol: tcp, ports: 22, action: drop}]
`, client, bystander, newListFile(t, client).path)
		wantText(t, appliance.Do("ban", client.String()).String(), "no effect")

		wantBody(t, e.client, e.port(80), "hello")
		must.Succeed(t, e.client.Knock(e.port(22), rig.Patience))
		wantWhy(t, appliance, client, "pass", "")

		wantDroppedAs(t, "list", appliance, e.bystander, e.port(80))
		if why := wantWhy(t, appliance, bystander, "drop", "list"); why.File != appliance.ConfigFile || why.Line != 9 {
			t.Errorf("why is %+v, want line 9 of the configuration", why)
		}
	})
}

func TestAllowFeedSkipsBansAndBlockFeedsButNotBlockOrRules(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		e.server.Listen(":22")
		both := newListFile(t, e.family.client, e.family.bystander).path
		appliance := e.server.Cutwater(filtering+`
firewall:
  block: ["%s"]
  feeds: [{name: bad, source: "%[2]s", carve_outs: false}, {name: good, source: "%[2]s", action: allow}]
  rules: [{protocol: tcp, ports: 22, action: drop}]
`, e.family.bystander, both)
		appliance.Do("ban", e.family.client.String())

		wantBody(t, e.client, e.port(80), "hello")
		wantDroppedAs(t, "rule", appliance, e.client, e.port(22))
		wantDroppedAs(t, "list", appliance, e.bystander, e.port(80))
	})
}

func TestBlockAddedByReloadClosesOpenConnections(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		appliance := e.server.Cutwater(filtering)
		blocked, innocent := e.client.Connect(e.port(80), nil), e.bystander.Connect(e.port(80), nil)
		wantBodyOn(t, blocked, "hello")

		appliance.Configure(filtering+`firewall: {block: ["%s"]}`, e.family.client)
		appliance.Do("reload")
		wantDroppedAs(t, "list", appliance, e.client, e.port(80))
		must.Succeed(t, blocked.AwaitClose(rig.Patience))
		wantBodyOn(t, innocent, "hello")
	})
}

func TestTrustFeedNamesTheProxies(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		proxies := newListFile(t, e.family.client)
		appliance := e.server.Cutwater(filtering+`
firewall:
  feeds: [{name: cdn, source: "%s", action: trust}, {name: bad, source: "%s", carve_outs: false}]
`, proxies.path, newListFile(t, stranger, e.family.client).path)
		want := func(conn *rig.Conn, forwardedFor netip.Addr, status int) {
			t.Helper()
			reply, err := conn.Exchange(fmt.Sprintf("GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: %s\r\n\r\n", forwardedFor))
			if err != nil || reply.Status != status {
				t.Errorf("for %s: got %d, %v, want %d", forwardedFor, reply.Status, err, status)
			}
		}

		proxy := e.client.Connect(e.port(80), nil)
		want(proxy, stranger, http.StatusForbidden)
		want(proxy, otherStranger, http.StatusOK)
		want(e.bystander.Connect(e.port(80), nil), stranger, http.StatusOK)

		proxies.replace(e.family.bystander)
		appliance.Do("feeds", "refresh", "cdn")
		want(e.bystander.Connect(e.port(80), nil), stranger, http.StatusForbidden)
		wantDroppedAs(t, "list", appliance, e.client, e.port(80))
	})
}

func TestOrdinaryUserEnforcesListsAtAccept(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	blocked, allowed, listed := netip.MustParseAddr("127.0.0.65"), netip.MustParseAddr("127.0.0.66"), netip.MustParseAddr("127.0.0.77")
	file := newListFile(t, stranger)
	appliance := host.AsOrdinaryUser().Cutwater("listeners:\n"+responding+`
firewall:
  allow: [%s]
  block: [127.0.0.64/30]
  feeds: [{name: bad, source: "%s", carve_outs: false}]
`, address, "hello", allowed, file.path)
	wantReset(t, host.From(blocked), address)
	wantWhy(t, appliance, blocked, "drop", "list")
	wantBody(t, host.From(allowed), address, "hello")

	open := host.From(listed).Connect(address, nil)
	wantBodyOn(t, open, "hello")
	file.replace(stranger, listed)
	must.Succeed(t, open.AwaitClose(rig.Patience))
	wantReset(t, host.From(listed), address)

	file.replace(stranger, otherStranger)
	appliance.Do("feeds", "refresh")
	wantBody(t, host.From(listed), address, "hello")
}

func TestWhatOnlyTheKernelEnforcesNeedsAnInterface(t *testing.T) {
	t.Parallel()
	appliance := rig.Loopback(t).Install()
	for _, setting := range []string{"rules: [{action: drop}]", "limits: [{name: dns, protocol: udp, ports: 53, packets: 5/s}]"} {
		appliance.Configure("firewall:\n  %s\n", setting)
		wantFailure(t, appliance.Try("check", "-c", appliance.ConfigFile), 2, appliance.ConfigFile+":2", "interfaces")
	}
}
