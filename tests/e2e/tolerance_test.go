package e2e_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// refused is the outcome of a message that got an error's status, or was cut short.
const refused = "refused"

// An oddity is an unusual message, and what must come of it.
type oddity struct {
	text string
	want string // as describe puts it
	// why is the reason to refuse what nginx or HAProxy passes. Any other refusal must be theirs too.
	why string
	// doubtful means that the connection that brought it may carry nothing more.
	doubtful bool
}

// A lineup is Cutwater and its peers before one origin.
type lineup struct {
	host  rig.Host
	ours  string
	peers map[string]string
}

func serveRaw(host rig.Host, serve func(net.Conn)) (address string) {
	listener := host.Listen("127.0.0.1:0")
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { defer conn.Close(); serve(conn) }()
		}
	}()
	return listener.Addr().String()
}

func newLineup(t *testing.T, scheme string, serve func(net.Conn)) lineup {
	l := lineup{rig.Loopback(t), rig.FreeAddress(), map[string]string{"HAProxy": rig.FreeAddress(), "nginx": rig.FreeAddress()}}
	origin := serveRaw(l.host, serve)
	l.host.Cutwater(`listeners: [{address: "%s", routes: [{proxy: "%s://%s"}]}]`, l.ours, scheme, origin)
	nginxPass, haproxyOptions := "proxy_http_version 1.1; proxy_buffer_size 64k; proxy_buffers 4 64k; proxy_pass http://", ""
	if scheme == "h2c" {
		nginxPass, haproxyOptions = "grpc_pass grpc://", "proto h2"
	}
	l.host.Nginx(l.peers["nginx"], fmt.Sprintf("server { listen %s; location / { %s%s; } }", l.peers["nginx"], nginxPass, origin))
	l.host.StartServer(l.peers["HAProxy"], rig.Program(t, "haproxy"), "-db", "-f", rig.WriteFile(t, rig.TempDir(t), "haproxy.cfg", fmt.Sprintf(`
global
	maxconn 100
listen relay
	mode http
	option http-server-close
	bind %s
	timeout connect 30s
	timeout client 30s
	timeout server 30s
	server origin %s %s
`, l.peers["HAProxy"], origin, haproxyOptions)))
	return l
}

// compare sends the request to all three. It returns Cutwater's connection, unless that refused.
func (l lineup) compare(t *testing.T, odd oddity, request string) *rig.Conn {
	t.Helper()
	// Some oddities make a peer hang, which counts as a refusal. The plain message shows that it works.
	wait, plain := time.Second, strings.HasSuffix(t.Name(), "/plain")
	if plain {
		wait = rig.Patience
	}
	for name, address := range l.peers {
		conn := l.host.Connect(address, nil)
		timer := time.AfterFunc(wait, func() { conn.Close() })
		got := describe(conn, request)
		timer.Stop()
		conn.Close()
		t.Logf("%s: %.100q", name, got)
		switch {
		case plain && got != odd.want:
			t.Errorf("%s does not pass it", name)
		case got != refused && odd.want == refused && odd.why == "":
			t.Errorf("%s passes it, and the table gives no reason to refuse it", name)
		}
	}
	conn := l.host.Connect(l.ours, nil)
	got := describe(conn, request)
	if got != odd.want {
		t.Errorf("got %.100q, want %.100q", got, odd.want)
	}
	if got == refused {
		return nil
	}
	return conn
}

// describe gives the final reply's status and body, and its fields and trailers that start with X.
func describe(conn *rig.Conn, request string) string {
	method, _, _ := strings.Cut(request, " ")
	if conn.Send(request) != nil {
		return refused
	}
	for {
		response, err := http.ReadResponse(conn.Reader, &http.Request{Method: method})
		reply, err := rig.Whole(response, err)
		if err != nil || reply.Status >= 400 && reply.Status < 600 {
			return refused
		}
		if reply.Status >= http.StatusOK || reply.Status == http.StatusSwitchingProtocols {
			return strings.TrimSpace(fmt.Sprintf("%d %s", reply.Status, reply.Body)) + marked(reply.Header) + marked(response.Trailer)
		}
	}
}

func marked(header http.Header) (text string) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if name[0] == 'X' && !strings.HasPrefix(name, "X-Forwarded-") && name != "X-Real-Ip" {
			text += fmt.Sprintf(" %s=%s", name, strings.Join(header[name], "|"))
		}
	}
	return text
}

// requestFor asks for the reply of this name.
func requestFor(name string) string {
	method := http.MethodGet
	if strings.HasPrefix(name, "HEAD") {
		method = http.MethodHead
	}
	return fmt.Sprintf("%s / HTTP/1.1\r\nHost: a\r\nOddity: %s\r\n\r\n", method, name)
}

// playReplies answers a request that names no oddity with the one that its connection carried last.
func playReplies(conn net.Conn) {
	for requests, last := bufio.NewReader(conn), ""; ; {
		r, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		name := r.Header.Get("Oddity")
		if name == "" {
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\nafter %s", len("after "+last), last)
			return
		}
		text, closes := strings.CutSuffix(oddReplies[name].text, thenClose)
		if _, err := io.WriteString(conn, text); err != nil || closes || r.Close {
			return
		}
		last = name
	}
}

func TestOddRepliesPassIfTheyHaveOneReading(t *testing.T) {
	t.Parallel()
	l := newLineup(t, "http", playReplies)
	for name, odd := range oddReplies {
		t.Run(name, func(t *testing.T) {
			conn := l.compare(t, odd, requestFor(name))
			if conn == nil {
				return
			}
			next := describe(conn, rig.Request("/"))
			if !strings.HasPrefix(next, "200 after") || odd.doubtful && next == "200 after "+name {
				t.Errorf("the next request got %q", next)
			}
		})
	}
}

// playFrames answers each request with the script in oddFrames that it names.
func playFrames(conn net.Conn) {
	if _, err := io.ReadFull(conn, make([]byte, len(http2.ClientPreface))); err != nil {
		return
	}
	framer := http2.NewFramer(conn, conn)
	decoder := hpack.NewDecoder(4096, nil)
	for err := framer.WriteSettings(); err == nil; {
		var frame http2.Frame
		frame, err = framer.ReadFrame()
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				err = framer.WriteSettingsAck()
			}
		case *http2.HeadersFrame:
			fields, _ := decoder.DecodeFull(frame.HeaderBlockFragment())
			for _, field := range fields {
				if field.Name == "oddity" {
					writeFrames(framer, frame.StreamID, oddFrames[field.Value].text)
				}
			}
		}
	}
}

// writeFrames reads a script with ";" between frames. A frame is data, or else fields as "name=value|...".
func writeFrames(framer *http2.Framer, stream uint32, script string) {
	frames := strings.Split(script, ";")
	for i, frame := range frames {
		last := i == len(frames)-1
		if !strings.Contains(frame, "=") {
			_ = framer.WriteData(stream, last, []byte(frame)) // the next read reports a dead connection
			continue
		}
		var block bytes.Buffer
		encoder := hpack.NewEncoder(&block)
		for field := range strings.SplitSeq(frame, "|") {
			name, value, _ := strings.Cut(field, "=")
			_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: true})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: last})
	}
}

func TestOddHTTP2RepliesPassIfTheyHaveOneReading(t *testing.T) {
	t.Parallel()
	l := newLineup(t, "h2c", playFrames)
	for name, odd := range oddFrames {
		t.Run(name, func(t *testing.T) {
			if conn := l.compare(t, odd, requestFor(name)); conn != nil {
				if next := describe(conn, requestFor("plain")); next != passed {
					t.Errorf("the next request got %q", next)
				}
			}
		})
	}
}

// echoRequest answers with the target, the body, and the fields that start with X.
func echoRequest(conn net.Conn) {
	r, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	if body, err := io.ReadAll(r.Body); err == nil {
		text := strings.TrimSpace(r.RequestURI+" "+string(body)) + marked(r.Header)
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: "+strconv.Itoa(len(text))+"\r\n\r\n"+text)
	}
}

func TestOddRequestsAreServedIfTheyHaveOneReading(t *testing.T) {
	t.Parallel()
	l := newLineup(t, "http", echoRequest)
	for name, odd := range oddRequests {
		t.Run(name, func(t *testing.T) {
			if conn := l.compare(t, odd, odd.text); conn != nil {
				if next := describe(conn, rig.Request("/")); (next == refused) != odd.doubtful {
					t.Errorf("the next request got %q", next)
				}
			}
		})
	}
}

// execLikeDocker switches protocols, before it reads the body if the path says so. It answers with the
// body and all that follows, once the client has stopped sending.
func execLikeDocker(conn net.Conn) {
	const switching = "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"
	input := bufio.NewReader(conn)
	r, err := http.ReadRequest(input)
	if err != nil {
		return
	}
	if r.Header.Get("Upgrade") == "" {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(conn, okLine+"Connection: close\r\n"+sizedHello)
		return
	}
	if r.URL.Path == "/early" {
		fmt.Fprint(conn, switching)
	}
	body, _ := io.ReadAll(r.Body) // a failure shows in the answer
	if r.URL.Path != "/early" {
		fmt.Fprint(conn, switching)
	}
	rest, _ := io.ReadAll(input)
	fmt.Fprintf(conn, "%s|%s", body, rest)
}

func TestAnUpgradeFollowsItsRequestsBody(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	host.Cutwater(proxying, address, serveRaw(host, execLikeDocker))
	const offer = " HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: "
	large := strings.Repeat("a", 512<<10)
	for _, path := range []string{"/late", "/early"} {
		for framed, body := range map[string]string{
			sizedHello: "hello", inChunks + helloChunks: "hello",
			fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(large), large): large,
		} {
			conn := host.Connect(address, nil)
			if got := describe(conn, "POST "+path+offer+"tcp\r\n"+framed+"early "); got != "101" {
				t.Fatalf("%s, %.40q: got %s", path, framed, got)
			}
			must.Succeed(t, conn.Send("late"))
			must.Succeed(t, conn.Conn.(*net.TCPConn).CloseWrite())
			if got, err := io.ReadAll(conn.Reader); string(got) != body+"|early late" {
				t.Errorf("%s, %.40q: got %d bytes, %.40q, %v", path, framed, len(got), got, err)
			}
		}
	}
	for _, start := range []string{"GET /early" + offer + "tcp", "POST /early" + offer + "websocket"} {
		if got := describe(host.Connect(address, nil), start+"\r\n"+sizedHello); got != passed {
			t.Errorf("%q: got %s, want the offer ignored", start, got)
		}
	}
}
