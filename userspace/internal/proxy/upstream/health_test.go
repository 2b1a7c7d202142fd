package upstream

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// flaky returns a server named "f" that hangs up on requests while broken is set.
func flaky(t *testing.T, broken *atomic.Bool) config.Server {
	_, server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if broken.Load() {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, "f")
	})
	return server
}

// countFailures sends so many requests, and returns how many failed.
func (f *farm) countFailures(requests int) (failures int) {
	for range requests {
		if reply, err := f.group.RoundTrip(post("/"), Call{}); err != nil {
			failures++
		} else {
			f.finish(reply)
		}
	}
	return failures
}

func TestFailuresTakeAServerOutForAWhileEvenAcrossAReload(t *testing.T) {
	var broken atomic.Bool
	broken.Store(true)
	upstream := of(flaky(t, &broken), naming(t, "b", 1))
	f := newFarm(t, upstream)
	if failures := f.countFailures(20); failures != maxFailures {
		t.Errorf("%d requests failed", failures)
	}
	f.reload(upstream)
	if got, server := f.ask(4), f.server(0); got != "bbbb" || server.Healthy || server.Error == "" || server.Failures != maxFailures {
		t.Errorf("got %s, with %+v", got, server)
	}
	f.sweep(int64(restSweeps))
	if failures := f.countFailures(10); failures != 1 {
		t.Errorf("%d requests failed on its second chance", failures)
	}
	broken.Store(false)
	f.sweep(int64(restSweeps))
	if got := f.ask(4); strings.Count(got, "f") != 2 || f.logged("is down") != 2 || f.logged("back in use") != 2 {
		t.Errorf("got %s, and this log:\n%s", got, &f.log)
	}
}

func TestOnlyFailuresInARowCount(t *testing.T) {
	var broken atomic.Bool
	f := newFarm(t, of(flaky(t, &broken)))
	for i := range 4 * maxFailures {
		broken.Store(i%maxFailures != 0)
		f.countFailures(1)
		if !f.server(0).Healthy {
			t.Fatalf("down after request %d", i)
		}
	}
}

func TestServersThatAreAllDownAreStillTried(t *testing.T) {
	var broken atomic.Bool
	broken.Store(true)
	spare := naming(t, "drained", 1)
	f := newFarm(t, of(flaky(t, &broken), flaky(t, &broken), spare))
	f.pools.Drain([]Name{{"app", spare.URL}})
	f.countFailures(2 * maxFailures)
	if f.server(0).Healthy || f.server(1).Healthy {
		t.Fatal("a broken server is up")
	}
	broken.Store(false)
	if got := f.ask(1); got != "f" || !f.server(0).Healthy && !f.server(1).Healthy {
		t.Errorf("got %s, with %+v", got, f.pools.Report())
	}
}

func TestAClientsFaultNeverMarksAServerDown(t *testing.T) {
	_, server := serve(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	f := newFarm(t, of(server))
	for range maxFailures {
		gone := post("/")
		gone.Cancel(message.ErrClientGone)
		_ = f.fail(gone)
		for _, fault := range []error{io.ErrUnexpectedEOF, &message.Refusal{Status: http.StatusBadRequest}} {
			cut := post("/")
			cut.Length, cut.Body = 100, &body{text: "start", err: fault}
			_ = f.fail(cut)
		}
	}
	if got := f.server(0); !got.Healthy || got.Active != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestProbesTakeAServerOutAndBringItBack(t *testing.T) {
	var status atomic.Int64
	status.Store(http.StatusServiceUnavailable)
	_, server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && r.RequestURI == "/healthz?full" {
			w.WriteHeader(int(status.Load()))
		}
		_, _ = io.WriteString(w, "a")
	})
	upstream := of(server, naming(t, "b", 1))
	upstream.Health = &config.Health{Path: "/healthz?full", Every: 5 * time.Millisecond, Timeout: time.Minute, Fails: 2, Passes: 2}
	f := newFarm(t, upstream)
	must.Eventually(t, "the server to go down", func() bool { return !f.server(0).Healthy })
	f.reload(upstream)
	f.sweep(int64(restSweeps))
	if got, a := f.ask(4), f.server(0); got != "bbbb" || a.Error != "health check: status 503" {
		t.Errorf("got %s, with %+v", got, a)
	}
	status.Store(http.StatusFound)
	must.Eventually(t, "the server to come back", func() bool { return f.server(0).Healthy })
	if got := f.ask(4); strings.Count(got, "a") != 2 {
		t.Errorf("got %s", got)
	}
}

func TestAProbeFailsOnSilenceAndOnARefusedConnection(t *testing.T) {
	origin, server := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	silent := newFarm(t, of(server)).group.members[0].server
	get := prober{server: silent, checks: config.Health{Path: "/", Timeout: 20 * time.Millisecond}}
	connect := prober{server: silent, checks: config.Health{Timeout: time.Minute}}
	if slow, open := get.probe(t.Context()), connect.probe(t.Context()); slow == nil || open != nil {
		t.Errorf("GET gave %v, and connecting %v", slow, open)
	}
	origin.Close()
	if connect.probe(t.Context()) == nil {
		t.Error("a closed server passed")
	}
}

func TestOnlyProbesInARowChangeAProbedServer(t *testing.T) {
	// x and o are probes that fail and pass, X and O requests. The second line is the state after each.
	const events, want = "xxoxxx" + "oxoo" + "XXX" + "Ooo", "+++++-" + "---+" + "++-" + "--+"
	h := health{logger: slog.New(slog.DiscardHandler), probed: true}
	checks, broken := config.Health{Fails: 3, Passes: 2}, &net.OpError{Op: "dial", Err: errors.New("refused")}
	for i, event := range events {
		switch event {
		case 'x':
			h.noteProbe(broken, checks)
		case 'o':
			h.noteProbe(nil, checks)
		case 'X':
			h.failed(t.Context(), netip.Addr{}, broken)
		case 'O':
			h.answered(netip.Addr{}, nil)
		}
		if h.down.Load() != (want[i] == '-') {
			t.Fatalf("after %s, down is %v", events[:i+1], h.down.Load())
		}
	}
}
