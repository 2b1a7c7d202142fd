package http2

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

func TestABadRequestEndsOnlyItsStream(t *testing.T) {
	const malformed = "PROTOCOL_ERROR"
	refused := make(chan int, 1)
	client := dialRaw(t, serve(t, &Server{
		Handler: message.HandlerFunc(func(message.ResponseWriter, *message.Request) {}),
		Refused: func(_ *message.Peer, fault *message.Refusal) { refused <- fault.Status },
	}))
	for i, test := range []struct {
		fields []string
		want   string
	}{
		{get("Upper", "a"), malformed},
		{get("a b", "a"), malformed},
		{get("a", "b\r\nc: d"), malformed},
		{get("a", " b"), malformed},
		{get("connection", "close"), malformed},
		{get("transfer-encoding", "chunked"), malformed},
		{get("te", "gzip"), malformed},
		{get("host", "b"), malformed},
		{get("content-length", "1"), malformed},
		{get("content-length", "0", "content-length", "0"), malformed},
		{get(":path", "/"), malformed},
		{get()[2:], malformed},
		{append(get()[:7], "/a b"), malformed},
		{append(get()[:7], "http://b/"), malformed},
		{append(get()[:7], "/"+strings.Repeat("a", maxPseudoSize)), "414"},
		{get("a", strings.Repeat("a", maxHeaderSize)), "431"},
		{get(slices.Repeat([]string{"a", "b"}, 101)...), "431"},
		{get("expect", "more"), "417"},
		{get(slices.Repeat([]string{"a", "b"}, 100)...), "200"},
		{get(slices.Repeat([]string{"cookie", "a=b"}, 200)...), "200"},
		{get("host", "A"), "200"},
	} {
		client.head(uint32(2*i+1), true, test.fields...)
		if got := client.outcome(); got != test.want {
			t.Fatalf("%.30q: got %s, want %s", test.fields, got, test.want)
		}
		if test.want != "200" {
			await(t, refused)
		}
	}
}

func TestCookiesAreJoined(t *testing.T) {
	cookies := make(chan string, 1)
	client := dialRaw(t, handle(t, func(_ message.ResponseWriter, r *message.Request) { cookies <- string(r.Header.Get("Cookie")) }))
	client.head(1, true, get("cookie", "a=1", "other", "x", "cookie", "b=2")...)
	if got := await(t, cookies); got != "a=1; b=2" {
		t.Errorf("got %q", got)
	}
}

func TestABodyThatOverrunsIsNeverWhole(t *testing.T) {
	arrived, bodies := make(chan struct{}), make(chan string, 1)
	client := dialRaw(t, handle(t, func(w message.ResponseWriter, r *message.Request) {
		<-arrived
		_, _ = w.Write(nil)
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	client.head(1, false, get("content-length", "2")...)
	_ = client.WriteData(1, false, []byte("ab"))
	_ = client.WritePing(false, [8]byte{})
	next[*http2.PingFrame](client)
	close(arrived)
	client.expect("200")
	_ = client.WriteData(1, true, []byte("c"))
	client.expect("PROTOCOL_ERROR")
	if body := await(t, bodies); body == "ab" {
		t.Error("the handler got the declared length")
	}
}

func TestBrokenHandlersResetOnlyTheirStream(t *testing.T) {
	panics := make(chan any, 1)
	client := dialRaw(t, serve(t, &Server{Panicked: func(value any) { panics <- value },
		Handler: message.HandlerFunc(func(w message.ResponseWriter, r *message.Request) {
			switch _ = w.WriteHead(&message.Response{Status: http.StatusOK, Length: 2}); string(r.Header.Get("do")) {
			case "panic":
				panic("broken")
			case "overrun":
				_, _ = w.Write([]byte("abc"))
			case "well":
				_, _ = w.Write([]byte("ab"))
			}
		})}))
	for i, action := range []string{"panic", "overrun", "nothing"} {
		client.head(uint32(2*i+1), true, get("do", action)...)
		client.expect("INTERNAL_ERROR")
	}
	client.head(7, true, get("do", "well")...)
	client.expect("200")
	if value := await(t, panics); value != "broken" {
		t.Errorf("got the panic %v", value)
	}
}

func TestAnEarlyReplyStopsTheUpload(t *testing.T) {
	client := dialRaw(t, handle(t, func(message.ResponseWriter, *message.Request) {}))
	client.head(1, false, get()...)
	client.expect("200", "NO_ERROR")
	_ = client.WriteData(1, false, []byte("on its way"))
	client.head(1, true, "a", "trailer")
	client.head(3, true, get()...)
	client.expect("200")
}

func TestUnreadBodiesAreBounded(t *testing.T) {
	fill := func(client *raw, id uint32) {
		client.head(id, false, get()...)
		for range uploadWindows.first / maxFrameSize {
			_ = client.WriteData(id, false, make([]byte, maxFrameSize))
		}
	}
	address := handle(t, untilCancelled)
	client := dialRaw(t, address)
	fill(client, 1)
	_ = client.WriteData(1, false, []byte("x"))
	client.expect("FLOW_CONTROL_ERROR")

	client = dialRaw(t, address)
	for i := range uint32(uploadWindows.covered + 1) {
		fill(client, 2*i+1)
	}
	client.expect("GOAWAY FLOW_CONTROL_ERROR")
}

func TestRepliesKeepToTheWindow(t *testing.T) {
	client := dialRaw(t, handle(t, func(w message.ResponseWriter, _ *message.Request) { _, _ = w.Write([]byte("abcdef")) }),
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1})
	expect := func(want string) {
		t.Helper()
		if got := string(next[*http2.DataFrame](client).Data()); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	client.head(1, true, get()...)
	expect("a")
	_ = client.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 3})
	expect("bc")
	_ = client.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 0})
	_ = client.WriteWindowUpdate(1, 4)
	expect("d")
}

func TestSilenceEndsStreamsAndConnections(t *testing.T) {
	const brief = 50 * time.Millisecond
	abuses := make(chan string, 1)
	start := func(timeouts message.Timeouts, settings ...http2.Setting) *raw {
		server := &Server{Abused: func(_ *message.Peer, kind string) { abuses <- kind }}
		server.Handler = message.HandlerFunc(func(w message.ResponseWriter, r *message.Request) {
			if r.SetStallTimeout(brief); r.Body != nil {
				_, _ = io.Copy(io.Discard, r.Body)
			} else {
				_, _ = w.Write([]byte("unwanted"))
			}
		})
		server.SetTimeouts(timeouts)
		return dialRaw(t, serve(t, server), settings...)
	}
	client := start(message.Timeouts{}, http2.Setting{ID: http2.SettingInitialWindowSize})
	client.head(1, true, get()...)
	client.expect("200", "CANCEL")
	client.head(3, false, get()...)
	client.expect("408")

	start(message.Timeouts{Idle: brief}).expect("GOAWAY NO_ERROR")

	client = start(message.Timeouts{Header: 10 * brief})
	_ = client.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: encode(get()...)})
	client.expect("GOAWAY ENHANCE_YOUR_CALM")
	if kind := await(t, abuses); kind != abuseSlowHeaders {
		t.Errorf("got %s", kind)
	}
}

func TestDrainServesWhatWasOnItsWay(t *testing.T) {
	server := &Server{Handler: message.HandlerFunc(func(_ message.ResponseWriter, r *message.Request) {
		if r.Body != nil {
			_, _ = io.Copy(io.Discard, r.Body)
		}
	})}
	client := dialRaw(t, serve(t, server))
	client.head(1, true, get()...)
	client.expect("200")
	server.Drain()
	warning := next[*http2.GoAwayFrame](client).LastStreamID
	ping := next[*http2.PingFrame](client).Data
	client.head(3, false, get()...)
	_ = client.WritePing(true, ping)
	if last := next[*http2.GoAwayFrame](client).LastStreamID; warning != maxStreamID || last != 3 {
		t.Fatalf("the GOAWAYs name %d and %d", warning, last)
	}
	client.head(5, true, get()...)
	_ = client.WriteData(3, true, nil)
	if id := next[*headFrame](client).StreamID; id != 3 {
		t.Errorf("stream %d was answered", id)
	}
	if frame, err := client.ReadFrame(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v and %v, not the end", frame, err)
	}
}

func TestDrainWaitsForASlowReaderOfTheLastReply(t *testing.T) {
	t.Parallel()
	started, finish := make(chan struct{}), make(chan struct{})
	server := &Server{Handler: message.HandlerFunc(func(message.ResponseWriter, *message.Request) {
		close(started)
		<-finish
	})}
	client := dialRaw(t, serve(t, server))
	client.head(1, true, get()...)
	await(t, started)
	server.Drain()
	_ = client.WritePing(true, next[*http2.PingFrame](client).Data)
	next[*http2.GoAwayFrame](client)
	close(finish)
	must.Get(io.ReadAll(client.conn))
	// A closed socket answers one write with a reset, which fails the next.
	for start := time.Now(); time.Since(start) < lingerTime+time.Second; time.Sleep(lingerTime / 20) {
		if err := client.WriteWindowUpdate(0, 1); err != nil {
			t.Fatal(err)
		}
	}
}

func TestCloseIdleNeedsNoAnswer(t *testing.T) {
	server := &Server{Handler: message.HandlerFunc(untilCancelled)}
	client := dialRaw(t, serve(t, server))
	next[*http2.SettingsFrame](client)
	server.CloseIdle()
	if last := next[*http2.GoAwayFrame](client).LastStreamID; last != 0 {
		t.Errorf("the GOAWAY names %d", last)
	}
	must.Get(io.ReadAll(client.conn))
}
