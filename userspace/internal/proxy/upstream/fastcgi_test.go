package upstream

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/fastcgi"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func tellScript(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(w, "ran "+fcgi.ProcessEnv(r)["SCRIPT_FILENAME"])
}

func listenFastCGI(t *testing.T, network string) (net.Listener, config.Upstream) {
	address := "127.0.0.1:0"
	if network == "unix" {
		address = t.TempDir() + "/s"
	}
	listener := must.Get(net.Listen(network, address))
	t.Cleanup(func() { listener.Close() })
	server := config.Server{URL: "fastcgi", Weight: 1, Protocol: config.FastCGI, Address: config.Address{Network: network, Address: listener.Addr().String()}}
	return listener, config.Upstream{Servers: []config.Server{server}, Unpooled: true}
}

func serveFastCGI(listener net.Listener, handler http.HandlerFunc) {
	go func() { _ = fcgi.Serve(listener, handler) }()
}

func TestFastCGIGetsItsParamsAndIsPooledOnlyOnRequest(t *testing.T) {
	call := Call{Params: &[]fastcgi.Param{{Name: "SCRIPT_FILENAME", Value: []byte("/a.php")}}}
	for _, network := range []string{"tcp", "unix"} {
		listener, upstream := listenFastCGI(t, network)
		serveFastCGI(listener, tellScript)
		for unpooled, dials := range map[bool]int64{true: 3, false: 1} {
			upstream.Unpooled = unpooled
			f := newFarm(t, upstream)
			want(t, "with params", f.send(request(http.MethodGet, nil), call), "ran /a.php")
			want(t, "without", f.get(), "ran ")
			want(t, "with a body", f.send(request(http.MethodPost, streamed()), call), "ran /a.php")
			want(t, fmt.Sprint("dials by ", network), f.dials.Load(), dials)

			endless := request(http.MethodPost, streamed())
			endless.Length = message.UnknownLength
			refusal, _ := errors.AsType[*message.Refusal](f.fail(endless))
			want(t, "411 for no length", refusal != nil && refusal.Status == http.StatusLengthRequired, true)
			want(t, "failures and load", fmt.Sprint(f.server(0).Failures, f.server(0).Active), "0 0")
		}
	}
}

func TestAFastCGIProbeNamesItsPathAndTheCheckNoScript(t *testing.T) {
	var script atomic.Value
	listener, upstream := listenFastCGI(t, "unix")
	serveFastCGI(listener, func(w http.ResponseWriter, r *http.Request) {
		script.Store(fcgi.ProcessEnv(r)["SCRIPT_FILENAME"])
		w.WriteHeader(http.StatusNotFound)
	})
	f := newFarm(t, upstream)
	must.Succeed(t, f.group.members[0].check(t.Context()))
	want(t, "the check's script", script.Load(), "")
	upstream.Health = &config.Health{Path: "/ping?full", Every: time.Hour, Timeout: must.Patience, Fails: 1, Passes: 1}
	f.reload(upstream)
	must.Eventually(t, "the probe to fail", func() bool { return !f.server(0).Healthy })
	want(t, "the probe's script", script.Load(), "/ping")
}

func TestAFullBacklogIsWaitedForAndIsNoDeath(t *testing.T) {
	listener, upstream := listenFastCGI(t, "unix")
	must.Succeed(t, must.Get(listener.(*net.UnixListener).SyscallConn()).Control(func(socket uintptr) { _ = syscall.Listen(int(socket), 0) }))
	defer must.Get(net.Dial("unix", listener.Addr().String())).Close()
	f := newFarm(t, upstream)
	health := &f.group.members[0].health
	health.answered(callBy(third).Client.Addr(), nil)
	var full error
	for range maxFailures {
		_, full = f.group.RoundTrip(post("/"), Call{ConnectTimeout: 20 * time.Millisecond})
	}
	health.noteProbe(syscall.EAGAIN, config.Health{Fails: 1})
	want(t, "the error", isBacklogFull(full), true)
	want(t, "suspected", health.suspected.Load(), false)
	f.wantHealthy(true)

	f.sweep(2)
	health.noteProbe(syscall.EAGAIN, config.Health{Fails: 1})
	f.wantHealthy(false) // it has answered nobody for long

	dials := f.dials.Load()
	waiting := &pending{farm: f, done: make(chan struct{})}
	go func() {
		defer close(waiting.done)
		waiting.reply, waiting.err = f.group.RoundTrip(post("/"), Call{})
	}()
	must.Eventually(t, "several attempts", func() bool { return f.dials.Load() > dials+3 })
	serveFastCGI(listener, tellScript)
	waiting.wantAnswer("ran ")
}

func TestAFullBacklogIsPassedOverForAnotherServer(t *testing.T) {
	full, _ := listenFastCGI(t, "unix")
	must.Succeed(t, must.Get(full.(*net.UnixListener).SyscallConn()).Control(func(socket uintptr) { _ = syscall.Listen(int(socket), 0) }))
	defer must.Get(net.Dial("unix", full.Addr().String())).Close()
	free, upstream := listenFastCGI(t, "unix")
	serveFastCGI(free, tellScript)
	first := upstream.Servers[0]
	first.Address.Address, first.URL = full.Addr().String(), "full"
	upstream.Servers = append([]config.Server{first}, upstream.Servers...)
	f := newFarm(t, upstream)
	for range 2 {
		must.Get(f.group.RoundTrip(post("/"), Call{ConnectTimeout: must.Patience})).Close()
	}
	want(t, "few dials", f.dials.Load() <= 4, true)
}

func TestErrorOutputIsLoggedWithinAQuota(t *testing.T) {
	_, upstream := listenFastCGI(t, "unix")
	f := newFarm(t, upstream)
	log := f.group.members[0].server.stderr
	for range maxStderrLines + 3 {
		log(post("/a.php?secret"), []byte("one\ntwo\n"))
	}
	want(t, "lines", f.logged(`path=/a.php text="one\ntwo" skipped=0`), maxStderrLines)
	f.wait(logInterval)
	log(post("/"), []byte("three"))
	want(t, "the next line", f.logged("text=three skipped=3"), 1)
}
