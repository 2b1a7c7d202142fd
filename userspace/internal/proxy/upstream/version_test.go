package upstream

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	xhttp2 "golang.org/x/net/http2"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// serveTLS starts origin with these protocols on offer, and returns an upstream that does not verify it.
func serveTLS(t *testing.T, origin *httptest.Server, protocols ...string) config.Upstream {
	if origin.TLS == nil {
		origin.TLS = new(tls.Config)
	}
	origin.TLS.NextProtos = append([]string{}, protocols...)
	origin.StartTLS()
	t.Cleanup(origin.Close)
	server := at(origin.Listener.Addr().String())
	server.TLS, server.Protocol = true, config.Negotiate
	return config.Upstream{Servers: []config.Server{server}, TLS: config.UpstreamTLS{SkipVerify: true}}
}

func tellVersion(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }

func grpcCall() *message.Request {
	r := post("/")
	r.Header.Add("Content-Type", "application/grpc+proto")
	return r
}

func TestAFixedVersionIsTheOnlyOneSpoken(t *testing.T) {
	start := func(protocol string, offered ...string) *farm {
		upstream := serveTLS(t, httptest.NewUnstartedServer(http.HandlerFunc(tellVersion)), offered...)
		upstream.Servers[0].Protocol = protocol
		return newFarm(t, upstream)
	}
	if got := start(config.HTTP1, "h2", "http/1.1").get(); got != "HTTP/1.1" {
		t.Errorf("1.1 spoke %s", got)
	}
	if f := start(config.HTTP2, "http/1.1", "h2"); f.get() != "HTTP/2.0" || f.group.MaySpeakHTTP1() {
		t.Errorf("2 spoke %s", f.get())
	}
	if err := start(config.HTTP2).fail(post("/")); !errors.Is(err, errNoHTTP2) {
		t.Errorf("got %v", err)
	}
}

func TestAServerThatRequiresHTTP1GetsItFromThenOn(t *testing.T) {
	for _, how := range []rebuff{
		func(frames *xhttp2.Framer, stream uint32) error {
			return frames.WriteRSTStream(stream, xhttp2.ErrCodeHTTP11Required)
		},
		func(frames *xhttp2.Framer, _ uint32) error {
			return frames.WriteGoAway(0, xhttp2.ErrCodeHTTP11Required, nil)
		},
	} {
		small := request(http.MethodPost, &body{text: "small", err: io.EOF})
		small.Length = 5
		for want, r := range map[string]*message.Request{"": post("/"), "small": small, uploaded: request(http.MethodPost, newHeld())} {
			origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				received, _ := io.ReadAll(r.Body)
				_, _ = w.Write(received)
			}))
			var rebuffs atomic.Int64
			origin.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
				"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) { rebuffEach(conn, how, &rebuffs) },
			}
			upstream := serveTLS(t, origin, "h2", "http/1.1")
			f := newFarm(t, upstream)
			got := f.send(r, Call{})
			f.reload(upstream)
			f.send(post("/"), Call{Worker: 1})
			if got != want || rebuffs.Load() != 1 || f.pools.Failures() != 0 {
				t.Errorf("%d bytes of %d, after %d rebuffs and %d failures", len(got), len(want), rebuffs.Load(), f.pools.Failures())
			}
			if err := f.fail(grpcCall()); !errors.Is(err, message.ErrNotSent) {
				t.Errorf("gRPC must stay with HTTP/2, and got %v", err)
			}
			f.pools.Close()
		}
	}
}

// rebuffEach rebuffs every stream once it has ended or used up its window.
func rebuffEach(conn io.ReadWriter, how rebuff, count *atomic.Int64) {
	const window = 65535
	_, _ = io.CopyN(io.Discard, conn, int64(len(xhttp2.ClientPreface)))
	frames := xhttp2.NewFramer(conn, conn)
	_ = frames.WriteSettings()
	received := 0
	for frame, err := frames.ReadFrame(); err == nil; frame, err = frames.ReadFrame() {
		if data, ok := frame.(*xhttp2.DataFrame); ok {
			received += len(data.Data())
		}
		if part, ok := frame.(interface{ StreamEnded() bool }); ok && (part.StreamEnded() || received == window) {
			count.Add(1)
			_ = how(frames, frame.Header().StreamID)
		}
	}
}

func TestAServerMayRequireHTTP1AsItGreets(t *testing.T) {
	origin := httptest.NewUnstartedServer(http.HandlerFunc(tellVersion))
	origin.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			var greeting bytes.Buffer
			frames := xhttp2.NewFramer(&greeting, nil)
			_ = frames.WriteSettings()
			_ = frames.WriteGoAway(0, xhttp2.ErrCodeHTTP11Required, nil)
			_, _ = greeting.WriteTo(conn)
			_, _ = io.Copy(io.Discard, conn)
		},
	}
	upstream := serveTLS(t, origin, "h2", "http/1.1")
	for range 10 { // the request races with the GOAWAY
		if got := newFarm(t, upstream).ask(1); got != "HTTP/1.1" {
			t.Errorf("got %s", got)
		}
	}
}

func TestASignInKeepsNoGRPCCallFromHTTP2(t *testing.T) {
	v := newFarm(t, serveTLS(t, httptest.NewUnstartedServer(http.HandlerFunc(tellVersion)), "h2", "http/1.1")).visitor()
	call := grpcCall()
	call.Peer = v.peer
	if got := v.present("Negotiate ticket") + v.send(call, v.call) + v.present(""); got != "HTTP/1.1HTTP/2.0HTTP/1.1" {
		t.Errorf("got %s", got)
	}
}
