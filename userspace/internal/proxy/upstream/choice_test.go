package upstream

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func asBackup(server config.Server) config.Server {
	server.Backup = true
	return server
}

// dead returns a server that nothing listens at.
func dead(t *testing.T) config.Server {
	path := t.TempDir() + "/none"
	return config.Server{URL: "http+unix://" + path, Weight: 1, Protocol: config.HTTP1, Address: config.Address{Network: "unix", Address: path}}
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func (f *farm) drain(servers ...config.Server) {
	var names []Name
	for _, server := range servers {
		names = append(names, Name{"app", server.URL})
	}
	f.pools.Drain(names)
}

func (f *farm) warningCodes() (codes string) {
	for _, warning := range f.pools.Warnings() {
		codes += warning.Code
	}
	return codes
}

func TestBackupsServeOnlyWhileNoOtherIsUp(t *testing.T) {
	for _, maxRequests := range []int{0, 1} {
		var broken atomic.Bool
		primary := flaky(t, &broken)
		f := newFarm(t, limitedTo(maxRequests, 1, primary, asBackup(naming(t, "b", 1)), asBackup(naming(t, "c", 1)), naming(t, "z", 0)))
		want(t, "with all up", f.ask(3)+f.warningCodes(), "fff")
		want(t, "standing by", f.server(1).Standby, true)
		f.drain(primary)
		want(t, "after a drain", f.ask(4), "bcbc")
		f.drain()
		broken.Store(true)
		want(t, "failures", f.countFailures(maxFailures), maxFailures)
		awaitVerdict(t, f.group)
		want(t, "while it is down", f.ask(2)+f.warningCodes(), "bcupstream_backup")
		want(t, "standing by", f.server(1).Standby, false)
		broken.Store(false)
		f.sweep(int64(restSweeps))
		want(t, "once it is back", f.ask(2), "ff")
	}
}

func TestABackupTakesWhatNoOtherCanBeReachedFor(t *testing.T) {
	f := newFarm(t, of(asBackup(naming(t, "b", 1)), dead(t)))
	want(t, "a request", f.ask(1), "b")
	var tried Attempt
	must.Get(f.group.Connect(&tcpClient{ctx: t.Context()}, Call{Tried: &tried})).Close()
	want(t, "a tunnel", tried.Server, f.server(0).Server)
	want(t, "failures of the other", f.server(1).Failures, 2)
}

func TestABusyServerIsWaitedForAheadOfABackup(t *testing.T) {
	f := newFarm(t, limitedTo(1, 1, naming(t, "a", 1), asBackup(naming(t, "b", 1))))
	busy := f.begin(Call{})
	waiting := f.enqueue(post("/"), Call{})
	f.finish(busy)
	waiting.wantAnswer("a")
}

func TestWeightZeroGetsNoNewClientEvenAlone(t *testing.T) {
	f := newFarm(t, of(naming(t, "a", 0)))
	want(t, "the error", f.fail(post("/")), error(errAllDrained))
	want(t, "warnings", f.warningCodes(), "upstream_down")
}

func withCookie(cookie string) Call {
	call := Call{Steering: new(Steering)}
	call.Steering.SetCookie([]byte(cookie))
	return call
}

// visit returns who answers a cookie, and the cookie that is set.
func (f *farm) visit(cookie string) (server, newCookie string) {
	f.Helper()
	call := withCookie(cookie)
	server = f.send(request(http.MethodGet, nil), call)
	return server, string(call.Steering.NewCookie)
}

func sticky(upstream config.Upstream) config.Upstream {
	upstream.Sticky = &config.Sticky{Cookie: "server"}
	return upstream
}

func TestACookieKeepsItsServerForAsLongAsThatCanServe(t *testing.T) {
	for _, upstream := range []config.Upstream{{}, {Balance: config.LeastRequests}, {MaxRequests: 1}} {
		a, b, c := naming(t, "a", 1), naming(t, "b", 1), asBackup(naming(t, "c", 1))
		upstream.Servers = []config.Server{a, b, c}
		f := newFarm(t, sticky(upstream))
		wantVisit := func(what, cookie, server string, moved bool) (newCookie string) {
			t.Helper()
			got, newCookie := f.visit(cookie)
			want(t, what, fmt.Sprint(got, newCookie != ""), fmt.Sprint(server, moved))
			return newCookie
		}
		atA := wantVisit("no cookie", "", "a", true)
		atB := wantVisit("an unknown cookie", strings.Repeat("0", len(atA)), "b", true)
		wantVisit("a's cookie", atA, "a", false)
		wantVisit("a's cookie again", atA, "a", false)

		a.Weight = 0
		upstream.Servers = []config.Server{c, b, a}
		f = newFarm(t, sticky(upstream))
		wantVisit("on another node, at weight 0", atA, "a", false)
		want(t, "new clients", f.ask(2), "bb")
		f.group.members[2].health.noteProbe(errNoAnswer, config.Health{Fails: 1})
		want(t, "the new cookie", wantVisit("a is down", atA, "b", true), atB)
		f.drain(b)
		atC := wantVisit("b is drained", atB, "c", true)
		wantVisit("the backup's cookie", atC, "c", false)
		f.drain()
		wantVisit("the backup is not needed", atC, "b", true)
	}
}

func TestAStickyRequestWaitsForItsOwnServer(t *testing.T) {
	f := newFarm(t, sticky(limitedTo(1, 1, naming(t, "a", 1), naming(t, "b", 1))))
	_, cookie := f.visit("")
	busy := f.begin(withCookie(cookie))
	waiting := f.enqueue(post("/"), withCookie(cookie))
	f.finish(busy)
	waiting.wantAnswer("a")
}

// Browsers hold these cookies across an upgrade, so the values must never change.
func TestTokensAreFixedAndKeyed(t *testing.T) {
	plain := newToken(nil, "server", "http://192.0.2.1:3000")
	want(t, "without a secret", string(plain[:]), "b9af177fe1511ff6")
	want(t, "the same with one", newToken([]byte("secret"), "server", "http://192.0.2.1:3000") == plain, false)
}

func TestKeysSpreadAndOnlyALeavingServersMove(t *testing.T) {
	servers := []config.Server{at("192.0.2.1:80"), at("192.0.2.2:80"), at("192.0.2.3:80"), at("192.0.2.4:80")}
	hashing := func(servers []config.Server) *Group {
		return newFarm(t, config.Upstream{Servers: servers, Balance: config.Hash}).group
	}
	chosen := func(g *Group, key, client string) string {
		call := callBy(client)
		call.Steering = new(Steering)
		call.Steering.SetKey([]byte(key))
		return g.choose(0, g.wishOf(&call), nil).name.Server
	}
	all, fewer, counts := hashing(servers), hashing(servers[1:]), map[string]int{}
	for i := range 4000 {
		key := fmt.Sprint("user", i)
		before := chosen(all, key, one)
		if counts[before]++; before != servers[0].URL && chosen(fewer, key, another) != before {
			t.Fatalf("%s has moved", key)
		}
	}
	if slices.ContainsFunc(servers, func(server config.Server) bool { return counts[server.URL] < 900 }) {
		t.Errorf("the keys are spread as %v", counts)
	}
	for i := range 20 {
		client := fmt.Sprint("198.18.0.", i)
		want(t, "an empty key", chosen(all, "", client), chosenFor(all, callBy(client).Client.Addr()).name.Server)
	}
}
