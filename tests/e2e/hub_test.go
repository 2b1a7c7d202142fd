package e2e_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	coder "github.com/coder/websocket"
	gorilla "github.com/gorilla/websocket"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

const (
	hubToken  = "a-token"
	hubBearer = "Authorization: Bearer " + hubToken
)

// A hubSite is an appliance with hub routes on one plain address.
type hubSite struct {
	*rig.Appliance
	t       *testing.T
	address string
}

// startHub takes a listener's routes, in which TOKEN is the token's file. Other keys may follow them.
func startHub(t *testing.T, routes string, arguments ...any) hubSite {
	address, token := rig.FreeAddress(), rig.WriteFile(t, rig.TempDir(t), "token", hubToken+"\n")
	routes = strings.ReplaceAll(fmt.Sprintf(routes, arguments...), "TOKEN", token)
	return hubSite{rig.Loopback(t).Cutwater("listeners:\n- address: %q\n  routes: %s\n", address, routes), t, address}
}

// ask makes a request, such as "POST /a", whose reply must end.
func (s hubSite) ask(line, body string, fields ...string) rig.Reply {
	s.t.Helper()
	conn := rig.Loopback(s.t).Connect(s.address, nil)
	defer conn.Close()
	head := append([]string{line + " HTTP/1.1", "Host: " + s.address}, fields...)
	if !strings.HasSuffix(body, "0\r\n\r\n") && body != "" {
		head = append(head, fmt.Sprint("Content-Length: ", len(body)))
	}
	reply, err := conn.Exchange(strings.Join(head, "\r\n") + "\r\n\r\n" + body)
	must.Succeed(s.t, err)
	return reply
}

func (s hubSite) publish(target, text string) (id string) {
	s.t.Helper()
	var answer struct{ ID string }
	if reply := s.ask("POST "+target, text, hubBearer); reply.Status != http.StatusOK || json.Unmarshal([]byte(reply.Body), &answer) != nil {
		s.t.Fatalf("a publish got %d %q", reply.Status, reply.Body)
	}
	return answer.ID
}

type hubCounters struct{ Channels, Subscribers, Published, Dropped int }

func (s hubSite) counters() hubCounters {
	return rig.Read[struct{ Hub hubCounters }](s.Appliance, "stats").Hub
}

func (s hubSite) socket(path string) *gorilla.Conn {
	s.t.Helper()
	conn, response, err := new(gorilla.Dialer).Dial("ws://"+s.address+path, nil)
	must.Succeed(s.t, err)
	response.Body.Close()
	s.t.Cleanup(func() { conn.Close() })
	must.Succeed(s.t, conn.SetReadDeadline(time.Now().Add(rig.Patience)))
	return conn
}

func (s hubSite) wantMessage(conn *gorilla.Conn, want string) {
	s.t.Helper()
	if kind, got, err := conn.ReadMessage(); err != nil || kind != gorilla.TextMessage || string(got) != want {
		s.t.Fatalf("got %d %.50q, %v, want the text %.50q", kind, got, err, want)
	}
}

func (s hubSite) wantClosed(conn *gorilla.Conn, code int) {
	s.t.Helper()
	if _, _, err := conn.ReadMessage(); !gorilla.IsCloseError(err, code) {
		s.t.Errorf("got %v, want close code %d", err, code)
	}
}

// An eventStream is a reply that has begun.
type eventStream struct {
	t      *testing.T
	status int
	header http.Header
	body   *bufio.Reader
}

func (s hubSite) events(p rig.Protocol, path string, fields ...string) eventStream {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), rig.Patience)
	s.t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL(s.address, path), nil)
	must.Succeed(s.t, err)
	for field := range slices.Chunk(fields, 2) {
		request.Header.Set(field[0], field[1])
	}
	response, err := p.Connect(s.t, s.address, rig.Certificate{}).RoundTrip(request) //nolint:bodyclose // it ends with the test
	must.Succeed(s.t, err)
	return eventStream{s.t, response.StatusCode, response.Header, bufio.NewReader(response.Body)}
}

func (e eventStream) want(text string) {
	e.t.Helper()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(e.body, got); err != nil || string(got) != text {
		e.t.Fatalf("got %.100q, %v, want %.100q", got, err, text)
	}
}

func plainEvent(id, data string) string { return "id: " + id + "\ndata: " + data + "\n\n" }

func TestHubReachesEveryKindOfSubscriberAcrossAReload(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		s := startHub(t, "[{hub: TOKEN, compress: true}]\nengine: {driver: %s}", driver)
		curl := rig.Loopback(t).Start(rig.Program(t, "curl"), "-sN", "--compressed", "--noproxy", "*", "http://"+s.address+"/news")
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		byCoder, _, err := coder.Dial(ctx, "ws://"+s.address+"/news", nil) //nolint:bodyclose // Dial owns it
		must.Succeed(t, err)
		byCoder.SetReadLimit(-1)
		byGorilla, byHTTP2, other := s.socket("/n%65ws?query=ignored"), s.events(rig.H2C, "/news"), s.socket("/other")
		must.Eventually(t, "curl to subscribe", func() bool { return s.counters().Subscribers == 5 })

		for _, text := range []string{"naïve 水", "", "a\n\nid: 7", strings.Repeat("x", 1<<20)} {
			id := s.publish("/news?event=story", text)
			s.wantMessage(byGorilla, text)
			if _, got, err := byCoder.Read(ctx); err != nil || string(got) != text {
				t.Fatalf("coder got %.50q, %v", got, err)
			}
			event := "id: " + id + "\nevent: story\ndata: " + strings.ReplaceAll(text, "\n", "\ndata: ") + "\n\n"
			byHTTP2.want(event)
			must.Eventually(t, "curl to print the event", func() bool { return strings.Contains(curl.Result().Stdout, event) })
			s.Do("reload")
		}
		s.publish("/other", "its first")
		s.wantMessage(other, "its first")

		must.Succeed(t, byCoder.Close(coder.StatusNormalClosure, ""))
		curl.Stop(syscall.SIGTERM)
		must.Eventually(t, "two to leave", func() bool { return s.counters() == hubCounters{Channels: 2, Subscribers: 3, Published: 5} })
		wantText(t, s.Do("stats").Stdout, "3 subscribers")
	})
}

func TestHubReplaysFromHistoryAndLetsSubscribersGoWhenItsEngineDrains(t *testing.T) {
	t.Parallel()
	s := startHub(t, "[{hub: {publish_token_file: TOKEN, history: 2}}]")
	ids := []string{s.publish("/a", "0"), s.publish("/a", "1"), s.publish("/a", "2")}
	s.Do("reload")
	s.events(rig.HTTP1, "/a", "Last-Event-ID", "0").want(plainEvent(ids[1], "1") + plainEvent(ids[2], "2"))
	resumed, fresh := s.events(rig.HTTP1, "/a", "Last-Event-ID", ids[1]), s.events(rig.H2C, "/a", "Last-Event-ID", "nonsense")
	last := s.publish("/a", "3")
	resumed.want(plainEvent(ids[2], "2") + plainEvent(last, "3"))
	fresh.want(plainEvent(last, "3"))

	socket, engine := s.socket("/a"), s.Status().Engine.PID
	s.Configure("%s\nengine: {busy_poll: 1us}\n", rig.Loopback(t).Run("cat", s.ConfigFile).Stdout)
	if s.Do("reload"); s.Status().Engine.PID == engine {
		t.Fatal("the engine was not replaced")
	}
	s.wantClosed(socket, gorilla.CloseServiceRestart)
	for _, stream := range []eventStream{resumed, fresh} {
		if _, err := io.ReadAll(stream.body); err != nil {
			t.Errorf("an event stream ended with %v", err)
		}
	}
	missed := s.publish("/a", "4")
	s.events(rig.HTTP1, "/a", "Last-Event-ID", last).want(plainEvent(missed, "4"))

	socket = s.socket("/a")
	s.Daemon.Signal(syscall.SIGTERM)
	s.wantClosed(socket, gorilla.CloseServiceRestart)
}

func TestHubDropsSlowSubscribersAndDelaysNobody(t *testing.T) {
	t.Parallel()
	s := startHub(t, "[{hub: TOKEN, timeouts: {stall: 3s}}]")
	silent := []eventStream{s.events(rig.HTTP1, "/silent"), s.events(rig.H2C, "/silent")}
	s.socket("/a")
	s.events(rig.HTTP1, "/a")
	s.events(rig.H2C, "/a")
	quick := s.socket("/a")
	for i := range 40 { // well past the kernel's buffers and the queue together
		text := fmt.Sprintf("%1000000d", i)
		s.publish("/a", text)
		s.wantMessage(quick, text)
	}
	must.Eventually(t, "the slow ones to go", func() bool { return s.counters().Subscribers == 3 })
	if s.counters().Dropped == 0 { // on a busy machine, the stall timeout may end the event streams first
		t.Error("none was counted as dropped")
	}
	must.Eventually(t, "the slow HTTP/1.1 connections to close", func() bool {
		return rig.Read[struct{ Connections struct{ Open int } }](s.Appliance, "stats").Connections.Open == 4
	})
	// These have been silent for longer than the stall timeout that ended the slow one.
	id := s.publish("/silent", "still here")
	for _, stream := range silent {
		stream.want(plainEvent(id, "still here"))
	}
}

func TestHubRefusesBadRequestsAndPublishesNothing(t *testing.T) {
	t.Parallel()
	s := startHub(t, "[{path: /small, hub: TOKEN, max_body: 4}, {hub: TOKEN}]")
	const chunked = "Transfer-Encoding: chunked"
	for _, c := range []struct {
		status     int
		line, body string
		fields     []string
	}{
		{401, "POST /a", "a", nil},
		{401, "POST /a", "a", []string{hubBearer + "x"}},
		{401, "POST /a", "a", []string{"Authorization: Bearer"}},
		{401, "POST /a", "a", []string{"Authorization: Digest " + hubToken}},
		{400, "POST /a", "\xff", []string{hubBearer}},
		{400, "POST /a?event=a%0Adata:b", "a", []string{hubBearer}},
		{400, "POST /a?event=%", "a", []string{hubBearer}},
		{413, "POST /a", "", []string{hubBearer, "Content-Length: 1048577"}},
		{413, "POST /a", "100001\r\n" + strings.Repeat("a", 1<<20+1) + "\r\n0\r\n\r\n", []string{hubBearer, chunked}},
		{413, "POST /small", "5\r\nhello\r\n0\r\n\r\n", []string{hubBearer, chunked}},
		{405, "PUT /a", "a", []string{hubBearer}},
		{414, "GET /" + strings.Repeat("a", 1024), "", nil},
		{426, "GET /a", "", []string{"Connection: Upgrade", "Upgrade: websocket"}},
	} {
		if reply := s.ask(c.line, c.body, c.fields...); reply.Status != c.status {
			t.Errorf("%.30s %q: got %d %q, want %d", c.line, c.fields, reply.Status, reply.Body, c.status)
		}
	}
	must.Eventually(t, "no trace", func() bool { return s.counters() == hubCounters{} })
}

func TestHubChecksOriginsAndKeepsTokensApart(t *testing.T) {
	t.Parallel()
	s := startHub(t, `
  - {host: other.test, hub: %q}
  - {path: /listed, hub: {publish_token_file: TOKEN, origins: "https://app.test"}}
  - {path: /any, hub: {publish_token_file: TOKEN, origins: "*"}}
  - {hub: TOKEN}`, rig.WriteFile(t, rig.TempDir(t), "other", "another-token"))
	for _, c := range []struct {
		path, origin string
		allowed      bool
		cors         string
	}{
		{"/own", "http://" + s.address, true, ""},
		{"/own", "https://app.test", false, ""},
		{"/own", "null", false, ""},
		{"/listed", "https://app.test", true, "https://app.testtrue"},
		{"/listed", "http://app.test", false, ""},
		{"/any", "https://app.test", true, "*"},
	} {
		stream := s.events(rig.HTTP1, c.path, "Origin", c.origin)
		socket := s.events(rig.HTTP1, c.path, "Origin", c.origin, "Connection", "Upgrade", "Upgrade", "websocket",
			"Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
		want := map[bool][2]int{true: {200, 101}, false: {403, 403}}[c.allowed]
		cors := stream.header.Get("Access-Control-Allow-Origin") + stream.header.Get("Access-Control-Allow-Credentials")
		if [2]int{stream.status, socket.status} != want || cors != c.cors {
			t.Errorf("%+v: got %d, %d and %q", c, stream.status, socket.status, cors)
		}
	}

	socket := s.socket("/a")
	reply, err := rig.Loopback(t).Connect(s.address, nil).Exchange(
		"POST /a HTTP/1.1\r\nHost: other.test\r\nAuthorization: Bearer another-token\r\nContent-Length: 1\r\n\r\na")
	wantText(t, reply.Body, `"id"`)
	must.Succeed(t, err)
	s.publish("/a", "ours")
	s.wantMessage(socket, "ours")
}

func TestHubObeysForwardAuthLimitsAndResponseHeaders(t *testing.T) {
	t.Parallel()
	judge := rig.Loopback(t).Serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") != "user=ann" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		w.Header().Set("Set-Cookie", "renewed=1")
	})
	s := startHub(t, `
  - {methods: POST, hub: TOKEN}
  - {hub: TOKEN, forward_auth: "http://%s/", limit: 2/h, response_headers: {set: {X-Site: live}}}`, judge)
	refused, admitted, limited := s.events(rig.HTTP1, "/a"), s.events(rig.HTTP1, "/a", "Cookie", "user=ann"), s.events(rig.HTTP1, "/a", "Cookie", "user=ann")
	if got := [3]int{refused.status, admitted.status, limited.status}; got != [3]int{401, 200, 429} {
		t.Fatalf("got %v", got)
	}
	wantText(t, fmt.Sprint(admitted.header), "renewed=1", "X-Site:[live]", "text/event-stream")
	admitted.want(plainEvent(s.publish("/a", "hello"), "hello"))
}

func TestHubChecksWhatWebSocketSubscribersSend(t *testing.T) {
	t.Parallel()
	s := startHub(t, "[{hub: TOKEN, websocket: {max_message: 8, messages: 2/h}}]")
	bystander := s.socket("/a")
	for code, messages := range map[int][]string{1007: {"\xff"}, 1009: {"nine long"}, 1008: {"a", "b", "c"}} {
		conn := s.socket("/a")
		for _, text := range messages {
			must.Succeed(t, conn.WriteMessage(gorilla.TextMessage, []byte(text)))
		}
		s.wantClosed(conn, code)
		conn.Close()
	}
	must.Eventually(t, "the abuse to be counted", func() bool {
		abuse := s.Stats().Abuse
		return abuse["websocket_protocol"] == 1 && abuse["websocket_messages"] == 1
	})
	s.publish("/a", "the only message")
	s.wantMessage(bystander, "the only message")
}

func TestProxiedEventsArriveOneByOneEvenWithCompression(t *testing.T) {
	t.Parallel()
	next := make(chan string)
	origin := rig.Loopback(t).Serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for text := ": hello\n"; text != ""; text = <-next {
			_, _ = io.WriteString(w, text)
			w.(http.Flusher).Flush()
		}
	})
	defer close(next)
	s := startHub(t, `[{proxy: "http://%s", compress: true}]`, origin)
	for _, protocol := range []rig.Protocol{rig.HTTP1, rig.H2C} {
		stream := s.events(protocol, "/", "Accept-Encoding", "gzip, zstd, br")
		stream.want(": hello\n")
		for _, event := range []string{plainEvent("1", "a"), plainEvent("2", strings.Repeat("b", 5000)), ":\n"} {
			next <- event
			stream.want(event)
		}
		next <- ""
	}
}
