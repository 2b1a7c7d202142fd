package e2e_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// originDeaths are the ways in which an origin fails: it gives up one request, or its connection ends.
var originDeaths = []func(*http.Request){
	func(*http.Request) { panic(http.ErrAbortHandler) },
	func(r *http.Request) {
		conn := r.Context().Value(originConnKey{}).(net.Conn)
		if secure, ok := conn.(*tls.Conn); ok {
			conn = secure.NetConn()
		}
		conn.Close()
	},
}

func (p pairing) failureBeforeTheHeadIs502() {
	for _, die := range originDeaths {
		var arrivals atomic.Int32
		reply, err := rig.Whole(p.another().conn.RoundTrip(p.request(http.MethodPost, p.serve(func(_ http.ResponseWriter, r *http.Request) {
			arrivals.Add(1)
			_, _ = io.Copy(io.Discard, r.Body)
			die(r)
		}), strings.NewReader("once"))))
		if err != nil || reply.Status != http.StatusBadGateway || arrivals.Load() != 1 {
			p.t.Fatalf("got %d, %v after %d attempts, want 502 after one", reply.Status, err, arrivals.Load())
		}
		p.another().wantServed()
	}
}

func (p pairing) failureAfterTheHeadAborts() {
	for _, die := range originDeaths {
		for _, length := range [][]string{nil, {"100"}} {
			seen, release := context.WithCancel(p.ctx)
			response := p.another().begin(p.request(http.MethodGet, p.serve(func(w http.ResponseWriter, r *http.Request) {
				w.Header()["Content-Length"] = length
				sendNow(w, "part")
				<-seen.Done()
				die(r)
			}), nil))
			p.wantNext(response.Body, "part")
			release()
			if rest, err := io.ReadAll(response.Body); err == nil || p.ctx.Err() != nil {
				p.t.Fatalf("with the length %v, the body went on with %q, %v, want an abort", length, rest, err)
			}
			p.another().wantServed()
		}
	}
}

func (p pairing) cancelReachesTheUpstream() {
	for _, afterHead := range []bool{false, true} {
		arrived, cancelled := make(chan struct{}), make(chan struct{})
		request := p.request(http.MethodGet, p.serve(func(w http.ResponseWriter, r *http.Request) {
			if afterHead {
				sendNow(w, "part")
			}
			close(arrived)
			<-r.Context().Done()
			close(cancelled)
		}), nil)
		ctx, cancel := context.WithCancel(p.ctx)
		client := p.another()
		if afterHead {
			p.wantNext(client.begin(request.WithContext(ctx)).Body, "part")
		} else {
			go client.conn.RoundTrip(request.WithContext(ctx)) //nolint:errcheck // It fails when cancelled.
		}
		p.await("the request to reach the origin", arrived)
		if p.front.Major == 1 {
			must.Succeed(p.t, client.conn.Reset())
		}
		cancel()
		p.await("the origin to be cancelled", cancelled)
		p.another().wantServed()
	}
}

func (p pairing) abandonedUploadNeverCompletes() {
	body, writer := p.upload()
	ended := make(chan struct{})
	var ending error
	response := p.begin(p.request(http.MethodPost, p.stream(func(w http.ResponseWriter, r *http.Request) {
		sendNow(w, "ready")
		_, ending = io.Copy(io.Discard, r.Body)
		close(ended)
	}), body))
	p.wantNext(response.Body, "ready")
	_, err := io.WriteString(writer, "part")
	must.Succeed(p.t, err)
	writer.CloseWithError(errors.New("abandoned"))
	if p.await("the upload to end at the origin", ended); ending == nil {
		p.t.Error("the origin took the part for the whole")
	}
	p.another().wantServed()
}

func (p pairing) earlyReplyArrives() {
	body, writer := p.upload()
	go io.WriteString(writer, "part") //nolint:errcheck // The reply may come first.
	p.want(p.request(http.MethodPost, p.stream(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "6")
		sendNow(w, "enough")
	}), body), http.StatusOK, "enough")
	p.another().wantServed()
}

func TestHTTP2LosesNothingUnderReload(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		crossing := newCrossroads(t, driver)
		var finishes []func()
		for _, front := range []rig.Protocol{rig.H2C, rig.H2} {
			for _, back := range []rig.Protocol{rig.HTTP1, rig.H2} {
				p := crossing.pair(t, front, back)
				path := p.serve(mirrorBody)
				finishes = append(finishes, p.holdStream(), repeat(t, func() error {
					return check("hello")(rig.Whole(p.conn.RoundTrip(p.request(http.MethodPost, path, strings.NewReader("hello")))))
				}))
			}
		}
		for _, workers := range []int{4, 1, 3} {
			crossing.configure(workers)
			crossing.Do("reload")
			if got := crossing.Status().Engine.Workers; got != workers {
				t.Fatalf("the engine has %d workers, want %d", got, workers)
			}
		}
		for _, finish := range finishes {
			finish()
		}
	})
}

func TestHTTP2StreamsFinishOnAnEngineThatIsReplaced(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		crossing := newCrossroads(t, driver)
		old := crossing.Status().Engine.PID
		busy := []pairing{crossing.pair(t, rig.H2, rig.H2C), crossing.pair(t, rig.H2C, rig.HTTP1)}
		finishes := []func(){busy[0].holdStream(), busy[1].holdStream()}

		crossing.Daemon.Stop(syscall.SIGKILL)
		must.Eventually(t, "GOAWAY on both connections, and the listeners to close", func() bool {
			refuses := func(address string) bool {
				return errors.Is(rig.Loopback(t).Knock(address, rig.Patience), syscall.ECONNREFUSED)
			}
			return busy[0].conn.Available() == 0 && busy[1].conn.Available() == 0 && refuses(crossing.plain) && refuses(crossing.secure)
		})
		crossing.Start()
		for i, p := range busy {
			p.reconnected().wantServed()
			finishes[i]()
		}
		awaitExit(t, old)
	})
}

// holdStream opens an exchange that stays unfinished both ways until finish checks its end.
func (p pairing) holdStream() (finish func()) {
	body, writer := p.upload()
	response := p.begin(p.request(http.MethodPost, p.stream(func(w http.ResponseWriter, r *http.Request) {
		sendNow(w, "ready")
		mirrorBody(w, r)
	}), body))
	p.wantNext(response.Body, "ready")
	return func() {
		_, err := io.WriteString(writer, "the rest")
		must.Succeed(p.t, err)
		writer.Close()
		must.Succeed(p.t, check("the rest")(rig.Whole(response, nil)))
	}
}
