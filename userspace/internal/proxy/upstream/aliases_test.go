package upstream

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// serveNames answers with the name that a connection asked for. Its certificate is for *.example.com.
func serveNames(t *testing.T, protocol string, hello func(name string) error) (config.Upstream, *httptest.Server) {
	origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.TLS.ServerName) }))
	origin.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	origin.TLS = &tls.Config{GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) { return nil, hello(h.ServerName) }}
	upstream := serveTLS(t, origin, protocol)
	upstream.TLS.FollowsHost = true
	return upstream, origin
}

func anyName(string) error { return nil }

func callFor(host, client string) Call {
	call := callBy(client)
	call.Steering = &Steering{Host: []byte(host)}
	return call
}

func (f *farm) getFrom(host string) string {
	f.Helper()
	return f.send(request(http.MethodGet, nil), callFor(host, one))
}

func TestNamesShareNoConnection(t *testing.T) {
	for _, protocol := range []string{"http/1.1", "h2"} {
		upstream, origin := serveNames(t, protocol, anyName)
		f := verifying(t, upstream, origin)
		for _, host := range []string{"a.example.com", "b.example.com", "a.example.com", "b.example.com"} {
			want(t, protocol, f.getFrom(host), host)
		}
		for _, host := range []string{"", "a b", strings.Repeat("a", maxNameLength+1)} {
			want(t, "no valid host", f.getFrom(host), "example.com")
		}
		want(t, "dials", f.dials.Load(), 3)
	}
}

func TestOddNamesNeitherHarmTheServerNorDisplaceGoodOnes(t *testing.T) {
	upstream, origin := serveNames(t, "http/1.1", func(name string) error {
		if strings.HasPrefix(name, "refused") {
			return errors.ErrUnsupported
		}
		return nil
	})
	f := verifying(t, upstream, origin)
	f.getFrom("good.example.com")
	for i := range maxAliases + 10 {
		host := fmt.Sprintf("refused%d.example.com", i)
		if i < 2*maxFailures {
			host = fmt.Sprintf("unverified%d.test", i)
		}
		_, err := f.group.RoundTrip(post("/"), callFor(host, fmt.Sprint("198.18.0.", i%200)))
		want(t, "a failed handshake", errors.Is(err, errHandshake), true)
	}
	m, dials := f.group.members[0], f.dials.Load()
	want(t, "suspected", m.health.suspected.Load(), false)
	want(t, "pools", len(m.server.aliases.all()), maxAliases)
	f.getFrom("good.example.com")
	want(t, "dials for the good name", f.dials.Load(), dials)

	origin.Close()
	for range maxFailures {
		_, _ = f.group.RoundTrip(post("/"), callFor("odd.test", one))
	}
	f.wantHealthy(false)
}

func TestNamesShareABoundOnIdleConnectionsAndCloseThemAll(t *testing.T) {
	upstream, _ := serveNames(t, "http/1.1", anyName)
	f := newFarm(t, upstream)
	idle := &f.group.members[0].server.aliases.idle
	idle.Add(maxAliasedIdle) // as if other names had these
	var replies []io.Closer
	for range leastAliasedIdle + 2 {
		reply := f.begin(callFor("a.test", one))
		must.Get(io.ReadAll(reply))
		replies = append(replies, reply)
	}
	for _, reply := range replies {
		reply.Close()
	}
	f.getFrom("a.test")
	want(t, "kept", idle.Load()-maxAliasedIdle, leastAliasedIdle)
	f.wait(config.DefaultUpstreamIdle)
	f.sweep(1)
	want(t, "kept past the idle timeout", idle.Load()-maxAliasedIdle, 0)
	f.getFrom("a.test")
	f.reload(of())
	want(t, "kept past a reload", idle.Load()-maxAliasedIdle, 0)
}

func TestChecksAskForANameThatWorks(t *testing.T) {
	var asked atomic.Value
	upstream, _ := serveNames(t, "http/1.1", func(name string) error { asked.Store(name); return nil })
	f := newFarm(t, upstream)
	f.getFrom("good.test")
	asked.Store("")
	must.Succeed(t, f.group.members[0].check(t.Context()))
	want(t, "the check's name", asked.Load(), "good.test")
	upstream.Health = &config.Health{Path: "/", Host: "Probe.test:8443", Every: time.Hour, Timeout: must.Patience, Fails: 1, Passes: 1}
	f.reload(upstream)
	must.Eventually(t, "a probe for health.host", func() bool { return asked.Load() == "probe.test" })
}
