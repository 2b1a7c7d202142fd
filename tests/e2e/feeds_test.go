package e2e_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// oneFeed belongs in an edge, and takes the feed's source.
const oneFeed = filtering + `firewall: {feeds: [{name: bad, source: "%s"}]}` + "\n"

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
		rig.Must(t, listed.AwaitClose(rig.Patience))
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
		rig.Eventually(t, "the client to be served again", func() bool { return served(e.client, e.port(80)) })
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

func TestFeedCannotBlockPrivateRangesOrTheHostItself(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	file := newListFile(t, "198.18.0.0/24", "2001:db8::/48", "10.0.0.0/8", "100.64.0.0/10", "fc00::/7")
	appliance := e.server.Cutwater(filtering+`firewall: {block: [10.1.0.0/16], feeds: [{name: bad, source: "%s"}]}`, file.path)
	for _, f := range []family{ipv4, ipv6} {
		wantDroppedAs(t, "list", appliance, e.client.From(f.client), netip.AddrPortFrom(f.server, 80).String())
		wantWhy(t, appliance, f.server, "pass", "")
	}
	for _, private := range []string{"10.0.0.1", "100.64.0.1", "fd00::1"} {
		wantWhy(t, appliance, netip.MustParseAddr(private), "pass", "")
	}
	wantWhy(t, appliance, netip.MustParseAddr("10.1.0.1"), "drop", "list")
	wantText(t, appliance.Do("feeds", "--json").Stdout, "10.0.0.0/8", ipv4.server.String(), ipv6.server.String())
}

func TestPrefixInTwoFeedsStaysBlockedUntilBothDropIt(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		client := e.family.client
		first, second := newListFile(t, client, stranger), newListFile(t, stranger, client)
		appliance := e.server.Cutwater(filtering+`firewall: {feeds: [{name: first, source: "%s"}, {name: second, source: "%s"}]}`,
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
