package e2e_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// oneFeed belongs in an edge, and takes the feed's source. An edge's IPv4 clients share the server's subnet.
const oneFeed = filtering + `firewall: {feeds: [{name: bad, source: "%s", carve_outs: false}]}` + "\n"

// feedServer serves one list, on the loopback interface of its host.
type feedServer struct {
	*httptest.Server
	body atomic.Value
}

func newFeedServer(t *testing.T, host rig.Host, entries ...any) *feedServer {
	server := &feedServer{}
	server.publish(entries...)
	handler := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, server.body.Load().(string)) }
	server.Server = &httptest.Server{Listener: host.Listen(rig.FreeAddress()), Config: &http.Server{Handler: http.HandlerFunc(handler)}}
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func (s *feedServer) publish(entries ...any) { s.body.Store(lines(entries...)) }

// warnsOf reports whether status has a warning about the feed.
func warnsOf(appliance *rig.Appliance, feed string) bool {
	return slices.ContainsFunc(appliance.Status().Warnings, func(w struct{ Code, Message string }) bool {
		return strings.Contains(w.Code, "feed") && strings.Contains(w.Message, feed)
	})
}

func TestFileFeedIsWatchedAndWhyNamesItsLine(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		file := newListFile(t, stranger, otherStranger)
		appliance := e.server.Cutwater(oneFeed, file.path)
		listed, innocent := e.client.Connect(e.port(80), nil), e.bystander.Connect(e.port(80), nil)
		wantBodyOn(t, listed, "hello")

		file.replace("# scanners", stranger, "", "not an address", e.family.client)
		must.Succeed(t, listed.AwaitClose(rig.Patience))
		wantDroppedAs(t, "list", appliance, e.client, e.port(80))
		wantBodyOn(t, innocent, "hello")
		if why := wantWhy(t, appliance, e.family.client, "drop", "list"); why.Name != "bad" || why.File != file.path || why.Line != 5 {
			t.Errorf("why is %+v, want line 5 of %s", why, file.path)
		}
		if stats := appliance.Stats(); stats.Hit("list", "bad") != stats.Drops["list"] {
			t.Errorf("the feed's hits are not the drops: %+v", stats)
		}

		file.overwrite(stranger, otherStranger)
		awaitVerdict(t, appliance, e.family.client, "pass")
		must.Eventually(t, "the client to be served again", func() bool { return served(e.client, e.port(80)) })
	})
}

func TestURLFeedKeepsItsLastGoodList(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		client, bystander := e.family.client, e.family.bystander
		server := newFeedServer(t, e.server, stranger, otherStranger, bystander)
		appliance := e.server.Cutwater(oneFeed, server.URL)
		awaitVerdict(t, appliance, bystander, "drop") // unasked

		server.publish(stranger, otherStranger, "198.19.0.11", "198.19.0.13", client)
		appliance.Do("feeds", "refresh", "bad")
		wantBody(t, e.bystander, e.port(80), "hello")
		wantDroppedAs(t, "list", appliance, e.client, e.port(80))
		if why := wantWhy(t, appliance, client, "drop", "list"); why.File != server.URL || why.Line != 5 {
			t.Errorf("why is %+v, want line 5 of %s", why, server.URL)
		}

		for _, bad := range [][]any{{"<!DOCTYPE html>", "<html><h1>Try again later</h1></html>"}, {}, {bystander}} {
			server.publish(bad...)
			wantFailure(t, appliance.Try("feeds", "refresh", "bad"), 1, "bad")
			wantWhy(t, appliance, client, "drop", "list")
		}
		wantFailure(t, appliance.Try("feeds", "refresh"), 1, "--force")
		wantDroppedAs(t, "list", appliance, e.client, e.port(80))
		if !warnsOf(appliance, "bad") {
			t.Errorf("no warning of the refused list in %+v", appliance.Status())
		}

		appliance.Do("feeds", "refresh", "bad", "--force")
		wantBody(t, e.client, e.port(80), "hello")
		wantDroppedAs(t, "list", appliance, e.bystander, e.port(80))
		if warnsOf(appliance, "bad") {
			t.Errorf("the warning outlived its cause: %+v", appliance.Status())
		}
	})
}

func TestURLFeedIsEnforcedAfterARebootWithItsServerDown(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		server := newFeedServer(t, e.server, stranger, e.family.client)
		first := e.server.Cutwater(oneFeed, server.URL)
		first.Do("feeds", "refresh")
		first.Daemon.Stop(syscall.SIGTERM)

		// The new namespace has no pins, and nothing listens at the feed's address there.
		e = newEdge(t, e.family)
		second := e.server.Install()
		second.ConfigFile, second.StateDir = first.ConfigFile, first.StateDir
		second.Start()
		wantDroppedAs(t, "list", second, e.client, e.port(80))
		wantFailure(t, second.Try("feeds", "refresh"), 1, "bad", "refused")
		if why := wantWhy(t, second, e.family.client, "drop", "list"); why.Line != 2 {
			t.Errorf("why is %+v, want line 2", why)
		}
		wantBody(t, e.bystander, e.port(80), "hello")
	})
}

func TestFeedCannotBlockPrivateRangesOrTheHostsOwnSubnet(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	file := newListFile(t, "198.18.0.0/15", "2001:db8::/48", "10.0.0.0/8", "100.64.0.0/10", "fc00::/7")
	appliance := e.server.Cutwater(filtering+`firewall: {block: [10.1.0.0/16], feeds: [{name: bad, source: "%s"}]}`, file.path)
	wantBody(t, e.client, e.port(80), "hello")
	// This client is on the link too, but outside the server's /64.
	wantDroppedAs(t, "list", appliance, e.client.From(ipv6.client), netip.AddrPortFrom(ipv6.server, 80).String())
	for _, spared := range []string{"10.0.0.1", "100.64.0.1", "fd00::1", "198.18.0.1", "198.18.0.254", "2001:db8::1", "2001:db8::ffff"} {
		wantWhy(t, appliance, netip.MustParseAddr(spared), "pass", "")
	}
	for _, listed := range []string{"10.1.0.1", "198.18.1.1"} {
		wantWhy(t, appliance, netip.MustParseAddr(listed), "drop", "list")
	}
	wantText(t, appliance.Do("feeds", "--json").Stdout, "10.0.0.0/8", "198.18.0.0/24", "2001:db8::/64")
}

func TestCarveOutsFollowAddressesAndGatewaysThatComeLater(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(filtering+`firewall: {feeds: ["%s"]}`, newListFile(t, "198.19.0.0/16").path)
	neighbour, gateway := netip.MustParseAddr("198.19.7.14"), netip.MustParseAddr("198.19.9.1")
	wantWhy(t, appliance, neighbour, "drop", "list")

	e.server.Script("ip address add 198.19.7.9/29 dev lab0")
	awaitVerdict(t, appliance, neighbour, "pass")
	wantWhy(t, appliance, netip.MustParseAddr("198.19.7.16"), "drop", "list")
	e.server.Script("ip route add 198.19.200.0/24 via %s dev lab0 onlink", gateway)
	awaitVerdict(t, appliance, gateway, "pass")
	e.server.Script("ip address del 198.19.7.9/29 dev lab0")
	awaitVerdict(t, appliance, neighbour, "drop")
}

func TestRestartsAndUpgradesAskNoPublisherAheadOfTime(t *testing.T) {
	t.Parallel()
	host := rig.Loopback(t)
	var requests atomic.Int32
	server := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.URL.Path == "/busy" {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = io.WriteString(w, lines(stranger))
	})
	appliance := host.Cutwater("listeners:\n"+responding+`firewall: {feeds: ["http://%[3]s/good", "http://%[3]s/busy"]}`, rig.FreeAddress(), "hello", server)
	must.Eventually(t, "both answers to be stored", func() bool {
		stored, _ := os.ReadFile(appliance.StateDir + "/feeds/requests.json")
		return strings.Count(string(stored), `"time"`) == 2 && !strings.Contains(string(stored), "unfinished")
	})
	appliance.Do("reload")
	appliance.Do("upgrade")
	appliance.Daemon.Stop(syscall.SIGKILL)
	appliance.Start()
	awaitWarning(t, appliance, "feed_missing", "busy", "429")
	wantWhy(t, appliance, stranger, "drop", "list")
	wantFailure(t, appliance.Try("feeds", "refresh", "busy"), 1, "Retry-After")
	appliance.Do("feeds", "refresh", "good")
	if got := requests.Load(); got != 3 {
		t.Errorf("the server got %d requests, want one for each feed and one for the refresh", got)
	}
}

func TestFeedTakesWholeRangesOfTheChosenCountries(t *testing.T) {
	t.Parallel()
	const config = "listeners:\n" + responding + `firewall: {feeds: [{source: "%s", format: %s, countries: [%s]}]}`
	file := newListFile(t, "ripencc|NL|ipv4|198.19.0.0|768|20100101|allocated", "ripencc|NO|ipv4|198.19.4.0|256|20100101|allocated")
	dutch, norwegian, address := netip.MustParseAddr("198.19.2.255"), netip.MustParseAddr("198.19.4.9"), rig.FreeAddress()
	appliance := rig.Loopback(t).Cutwater(config, address, "hello", file.path, "rir", "nl")
	wantWhy(t, appliance, dutch, "drop", "list")
	wantWhy(t, appliance, norwegian, "pass", "")

	appliance.Configure(config, address, "hello", file.path, "auto", "NO")
	appliance.Do("reload")
	wantWhy(t, appliance, dutch, "pass", "")
	wantWhy(t, appliance, norwegian, "drop", "list")

	appliance.Configure(config, address, "hello", file.path, "rri", "Norway")
	wantFailure(t, appliance.Try("check", "-c", appliance.ConfigFile), 2, `"rri"`, "two letters")
}

func TestPrefixInTwoFeedsStaysBlockedUntilBothDropIt(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		client := e.family.client
		first, second := newListFile(t, client, stranger), newListFile(t, stranger, client)
		appliance := e.server.Cutwater(filtering+`firewall: {feeds: [{name: first, source: "%s", carve_outs: false}, {name: second, source: "%s", carve_outs: false}]}`,
			first.path, second.path)

		first.replace(stranger, otherStranger)
		appliance.Do("feeds", "refresh", "first")
		wantDroppedAs(t, "list", appliance, e.client, e.port(80))
		if why := wantWhy(t, appliance, client, "drop", "list"); why.Name != "second" || why.Line != 2 {
			t.Errorf("why is %+v, want line 2 of the second feed", why)
		}

		second.replace(stranger, otherStranger)
		appliance.Do("feeds", "refresh", "second")
		wantBody(t, e.client, e.port(80), "hello")
	})
}
