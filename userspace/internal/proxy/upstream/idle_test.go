package upstream

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func request(method string, content message.Body) *message.Request {
	r := &message.Request{Method: method, Target: []byte("/"), Body: content}
	if content != nil {
		r.Length = int64(len(uploaded))
	}
	return r
}

func (f *farm) send(r *message.Request, call Call) string {
	f.Helper()
	reply, err := f.group.RoundTrip(r, call)
	if err != nil {
		f.Fatal(err)
	}
	return f.finish(reply)
}

func (f *farm) get() string {
	f.Helper()
	return f.send(request(http.MethodGet, nil), Call{})
}

// uploaded is too long to leave with the head, or for a replay to keep.
var uploaded = strings.Repeat("0123456789", maxKept/5)

func streamed() *body { return &body{text: uploaded, err: io.EOF} }

// A held body comes in pieces, and is lost if it is interrupted.
type held struct {
	body
	interrupted atomic.Bool
}

func newHeld() *held { return &held{body: *streamed()} }

func (h *held) Rewind()    { h.text = uploaded }
func (h *held) Interrupt() { h.interrupted.Store(true) }

func (h *held) Next() ([]byte, error) {
	if h.interrupted.Load() {
		return nil, errInterrupted
	}
	piece := make([]byte, 8<<10)
	n, err := h.Read(piece)
	return piece[:n], err
}

func TestAConnectionRestsNoLongerThanEitherSideKeepsIt(t *testing.T) {
	for _, c := range []struct {
		keepAlive         string
		configured, limit time.Duration
	}{
		{"", 0, time.Minute},
		{"", 3 * time.Second, 3 * time.Second},
		{"", time.Hour, time.Hour},
		{"timeout=5, max=100", 0, 4 * time.Second},
		{"timeout=1", 0, time.Second / 2},
		{"timeout=600", 0, time.Minute},
	} {
		_, server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Keep-Alive", c.keepAlive)
			tellPeer(w, r)
		})
		f := newFarm(t, config.Upstream{Servers: []config.Server{server}, IdleTimeout: c.configured})
		first := f.get()
		for _, rest := range []time.Duration{c.limit - 1, c.limit - 1, c.limit} {
			if f.wait(rest); (f.get() == first) != (rest < c.limit) {
				t.Errorf("%+v: wrong connection after %s", c, rest)
			}
		}
		f.wait(c.limit)
		if f.sweep(1); f.group.members[0].server.idle.of(0).pop() != nil {
			t.Errorf("%+v: a sweep left the connection open", c)
		}
	}
}

func TestIdleTimeoutAppliesToBothVersions(t *testing.T) {
	_, plain := serve(t, tellPeer)
	for _, server := range []config.Server{plain, serveH2C(t, 10, atOnce())} {
		f := newFarm(t, config.Upstream{Servers: []config.Server{server}, IdleTimeout: time.Second})
		first := f.get()
		if f.wait(time.Second); f.get() == first {
			t.Errorf("%s: the connection outlasted the timeout", server.Protocol)
		}
		f.reload(config.Upstream{Servers: []config.Server{server}, Unpooled: true})
		if f.ask(3); f.dials.Load() != 2+3 {
			t.Errorf("%s: %d dials", server.Protocol, f.dials.Load())
		}
	}
}

func TestOnlyARepeatableRequestGetsAConnectionThatHasRested(t *testing.T) {
	_, server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		tellPeer(w, r)
	})
	for name, c := range map[string]struct {
		request *message.Request
		rest    time.Duration
		reuses  bool
	}{
		"a prompt POST":  {request(http.MethodPost, streamed()), briefRest - 1, true},
		"a late POST":    {request(http.MethodPost, nil), briefRest, false},
		"a held POST":    {request(http.MethodPost, newHeld()), briefRest, false},
		"a streamed PUT": {request(http.MethodPut, streamed()), briefRest, false},
		"a held PUT":     {request(http.MethodPut, newHeld()), briefRest, true},
		"a GET":          {request(http.MethodGet, nil), briefRest, true},
	} {
		f := newFarm(t, of(server))
		first := f.get()
		if f.wait(c.rest); (f.send(c.request, Call{}) == first) != c.reuses {
			t.Errorf("%s: want reuse to be %v", name, c.reuses)
		}
		if pooled := len(f.group.members[0].server.idle.of(0).connections); pooled > 1 {
			t.Errorf("%s: the pool has grown to %d", name, pooled)
		}
	}
}

func TestOnlyAnIdempotentRequestWithAHeldBodyIsSentAgain(t *testing.T) {
	for name, c := range map[string]struct {
		request *message.Request
		read    int // by the server, before it hangs up
		again   bool
	}{
		"a held PUT":           {request(http.MethodPut, newHeld()), len(uploaded), true},
		"a held PUT cut short": {request(http.MethodPut, newHeld()), 1, true},
		"a held POST":          {request(http.MethodPost, newHeld()), len(uploaded), false},
		"a streamed PUT":       {request(http.MethodPut, streamed()), len(uploaded), false},
	} {
		var requests atomic.Int64
		_, server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) == 2 {
				_, _ = io.CopyN(io.Discard, r.Body, int64(c.read))
				panic(http.ErrAbortHandler)
			}
			received, _ := io.ReadAll(r.Body)
			_, _ = w.Write(received)
		})
		f := newFarm(t, of(server, naming(t, "other", 0)))
		f.get()
		if !c.again {
			_ = f.fail(c.request)
		} else if got := f.send(c.request, Call{}); got != uploaded {
			t.Errorf("%s: the server got %d bytes", name, len(got))
		}
	}
}

func TestAConnectionRestsWhileASlowClientTakesItsReply(t *testing.T) {
	_, server := serve(t, tellPeer)
	f := newFarm(t, of(server))
	reply := f.begin(Call{})
	if f.wait(briefRest); f.finish(reply) == f.ask(1) {
		t.Error("a POST got a connection that its server had long been done with")
	}
}

func TestOnlyARepeatableRequestGetsAnHTTP2ConnectionThatHasRested(t *testing.T) {
	server := serveH2C(t, 10, atOnce())
	for name, c := range map[string]struct {
		request *message.Request
		rest    time.Duration
		dials   int64
	}{
		"a prompt POST": {post("/"), briefRest - 1, 1},
		"a late POST":   {post("/"), briefRest, 2},
		"a GET":         {request(http.MethodGet, nil), briefRest, 1},
		"a gRPC call":   {grpcCall(), briefRest, 1},
	} {
		f := newFarm(t, of(server))
		f.get()
		f.wait(c.rest)
		f.send(c.request, Call{})
		if pooled := len(f.group.members[0].server.shared.of(0).connections); f.dials.Load() != c.dials || pooled != 1 {
			t.Errorf("%s: %d dials, and %d connections are kept", name, f.dials.Load(), pooled)
		}
	}
}
