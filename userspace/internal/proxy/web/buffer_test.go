package web

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	xhttp2 "golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/must"
)

func h2cOrigin(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "http", "h2c", 1)
}

// The servers refuse every expectation, so only a body that is held is asked for.
func TestWhichUploadsAreHeld(t *testing.T) {
	arrivals := make(chan bool, 1)
	refuse := func(w http.ResponseWriter, _ *http.Request) {
		arrivals <- true
		w.WriteHeader(http.StatusForbidden)
	}
	e := startEdge(t, `
  - {host: auto, routes: &servers [{path: /h2, proxy: %q}, {proxy: %q}]}
  - {host: all, buffer: all, routes: *servers}
  - {host: none, buffer: none, routes: *servers}`, h2cOrigin(t, refuse), origin(t, refuse))
	const chunked = "Transfer-Encoding: chunked"
	for _, c := range []struct{ path, fields, heldUnder string }{
		{"/", "Content-Length: 1048576", "auto all"},
		{"/h2", "Content-Length: 1", "auto all"},
		{"/", "Content-Length: 1048577", "all"},
		{"/", chunked, "auto all"},
		{"/h2", chunked, "all"},
		{"/", chunked + "\r\nTrailer: Sum", ""},
		{"/", chunked + "\r\nContent-Type: application/grpc-web", ""},
		{"/h2", "Content-Length: 5\r\nContent-Type: Application/GRPC", ""},
		{"/", "Content-Length: 1\r\nConnection: upgrade\r\nUpgrade: tcp", ""},
		{"/", chunked + "\r\nConnection: upgrade\r\nUpgrade: h2c", "auto all"},
	} {
		for _, mode := range []string{"auto", "all", "none"} {
			client := e.dial()
			client.send("POST " + c.path + " HTTP/1.1\r\nHost: " + mode + "\r\nExpect: 100-continue\r\n" + c.fields + "\r\n\r\n")
			held := client.head().StatusCode == http.StatusContinue
			expect(t, fmt.Sprintf("%s %q is held under %s", c.path, c.fields, mode), held, strings.Contains(c.heldUnder, mode))
			if !held {
				await(t, "the request", arrivals)
			}
			client.Close()
		}
	}
	expect(t, "unfinished uploads at a server", len(arrivals), 0)
}

func TestAHeldBodyGoesWithItsLength(t *testing.T) {
	c := startEdge(t, "[{proxy: %q}]", origin(t, func(w http.ResponseWriter, r *http.Request) {
		body := must.Get(io.ReadAll(r.Body))
		fmt.Fprintf(w, "%v%v %s %s", r.TransferEncoding, r.Trailer, r.Header.Get("Content-Length"), body)
	})).dial()
	for _, step := range [][2]string{
		{chunkedPost + "2\r\nab\r\n1\r\nc\r\n0\r\nUnannounced: 1\r\n\r\n", "[]map[] 3 abc"},
		{chunkedPost + "0\r\n\r\n", "[]map[] 0 "},
		{"POST / HTTP/1.0\r\nContent-Length: 2\r\n\r\nab", "[]map[] 2 ab"},
	} {
		c.send(step[0])
		expect(t, step[0], c.answer().body, step[1])
	}
}

func TestAnUploadThatStallsOrIsCutReachesNoServer(t *testing.T) {
	var connections atomic.Int32
	e := startEdge(t, "[{timeouts: {stall: 200ms}, proxy: %q}]", rawOrigin(t, func(*wire, int) { connections.Add(1) }))
	for _, begun := range []string{chunkedPost + "1\r\na\r\n", "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\na", largePost(1<<20) + strings.Repeat("a", 1<<20-1)} {
		stalled, cut := e.dial(), e.dial()
		stalled.send(begun)
		cut.send(begun)
		expect(t, "closing", cut.Conn.(*net.TCPConn).CloseWrite(), nil)
		expect(t, "a stalled upload", stalled.answer().StatusCode, 408)
		expect(t, "a cut one is refused", cut.answer().StatusCode/100, 4)
		stalled.Close()
	}
	expect(t, "connections to the server", connections.Load(), 0)
}

func largePost(size int) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", size)
}

// Those of up to 1 MiB collect in the kernel unless they pause, and all may be spliced.
func TestLargePostsArriveWholeOnLastingConnections(t *testing.T) {
	e := startEdge(t, "[{proxy: %q}]", origin(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%x %s", sha256.Sum256(must.Get(io.ReadAll(r.Body))), r.RemoteAddr)
	}))
	logged, c := e.watchLog(), e.dial()
	for _, pause := range []time.Duration{0, 400 * time.Millisecond} {
		for _, size := range []int{256 << 10, 1 << 20, 5 << 20} {
			body := make([]byte, size)
			must.Get(rand.Read(body))
			c.send(largePost(size) + string(body[:size/2]))
			time.Sleep(pause)
			c.send(string(body[size/2:]) + "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
			sum, conn, _ := strings.Cut(c.answer().body, " ")
			expect(t, fmt.Sprint(size, " bytes"), sum, fmt.Sprintf("%x", sha256.Sum256(body)))
			expect(t, "the next request", c.answer().body, fmt.Sprintf("%x %s", sha256.Sum256(nil), conn))
			logged(line{"bytes_received": size})
			logged(line{"bytes_received": 0})
		}
	}
}

func TestALargeHeldPostIsSentAgainIfItsServerTurnsItAway(t *testing.T) {
	const size = 300 << 10
	received := make(chan int, 3)
	server := rawOrigin(t, func(w *wire, _ int) {
		_, _ = w.in.Discard(len(xhttp2.ClientPreface))
		frames := xhttp2.NewFramer(w.Conn, w.in)
		_ = frames.WriteSettings(xhttp2.Setting{ID: xhttp2.SettingInitialWindowSize, Val: size})
		_ = frames.WriteWindowUpdate(0, 2*size)
		count := 0
		for frame, err := frames.ReadFrame(); err == nil; frame, err = frames.ReadFrame() {
			data, isData := frame.(*xhttp2.DataFrame)
			if !isData {
				continue
			}
			if count += len(data.Data()); !data.StreamEnded() {
				continue
			}
			received <- count
			if count = 0; data.StreamID == 1 {
				_ = frames.WriteRSTStream(1, xhttp2.ErrCodeRefusedStream)
			} else {
				const status200 = 0x88
				_ = frames.WriteHeaders(xhttp2.HeadersFrameParam{StreamID: data.StreamID, BlockFragment: []byte{status200}, EndHeaders: true, EndStream: true})
			}
		}
	})
	c := startEdge(t, "[{proxy: %q}]", strings.Replace(server, "http", "h2c", 1)).dial()
	c.send(largePost(size) + strings.Repeat("a", size))
	expect(t, "status", c.answer().StatusCode, 200)
	for range 2 {
		expect(t, "bytes at the server", await(t, "a body", received), size)
	}
}

func TestTheResponseTimeoutStartsAtTheUploadsEnd(t *testing.T) {
	c := startEdge(t, "[{timeouts: {response: 50ms}, proxy: %q}]", rawOrigin(t, func(w *wire, _ int) { _, _ = w.rest() })).dial()
	c.send(chunkedPost + "1\r\na\r\n")
	_ = c.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
	_, err := c.in.Peek(1)
	expect(t, "silence during the upload", os.IsTimeout(err), true)
	_ = c.SetReadDeadline(time.Now().Add(must.Patience))
	c.send("0\r\n\r\n")
	expect(t, "status", c.answer().StatusCode, 504)
}

// logLines is a log's output.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestA413NamesTheWayOutInTheLog(t *testing.T) {
	e := startEdge(t, "[{path: /all, buffer: all, proxy: %q}, {max_body: 2B, proxy: %[1]q}]", deadOrigin(t))
	lines := make(logLines, 1)
	e.router.shared.Logger = slog.New(slog.NewTextHandler(lines, nil))
	e.listen("tcp", "127.0.0.1:0")
	for request, limit := range map[string]string{
		chunkedPost + "3\r\nabc\r\n":                                         "limit=2",
		"PUT /all HTTP/1.1\r\nHost: a\r\nContent-Length: 1073741825\r\n\r\n": "limit=1073741824",
	} {
		c := e.dial()
		c.send(request)
		expect(t, request, c.answer().StatusCode, 413)
		c.Close()
		line := await(t, "a line in the log", lines)
		for _, part := range []string{"max_body", "buffer: none", "route=", limit} {
			expect(t, line+" has "+part, strings.Contains(line, part), true)
		}
	}
}

func TestBufferAllFreesAServerFromAClientThatDoesNotRead(t *testing.T) {
	content := bytes.Repeat([]byte("0123456"), 5<<20) // more than sockets hold
	sent := make(chan error, 1)
	c := startEdge(t, "[{buffer: all, proxy: %q}]", origin(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "Sum")
		_, err := w.Write(content)
		w.Header().Set("Sum", "7")
		sent <- err
	})).dial()
	c.send("GET / HTTP/1.1\r\nHost: a\r\nTE: trailers\r\n\r\n")
	expect(t, "the server's write", await(t, "the server to finish", sent), nil)
	got := c.answer()
	expect(t, "the same bytes", got.body == string(content), true)
	expect(t, "the trailer", got.Trailer.Get("Sum"), "7")
}

func TestBufferAllHoldsNoReplyBack(t *testing.T) {
	e := startEdge(t, "[{buffer: all, proxy: %q}]", rawOrigin(t, func(w *wire, _ int) {
		if r := w.request(); r.Header.Get("Upgrade") != "" {
			w.send(upgradeReply + "ping")
		} else {
			w.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Type: " + r.Header.Get("Accept") + "\r\n\r\n4\r\nping\r\n")
		}
		_, _ = w.rest()
	}))
	reset := func(c *wire) {
		_ = c.Conn.(*net.TCPConn).SetLinger(0)
		c.Close()
	}
	for _, contentType := range []string{"text/event-stream", "application/grpc", "application/x-ndjson"} {
		c := e.dial()
		c.send("GET / HTTP/1.1\r\nHost: a\r\nAccept: " + contentType + "\r\n\r\n")
		expect(t, contentType, readText(c.head().Body, 4), "ping")
		reset(c)
	}
	c := e.dial()
	c.send(upgradeRequest)
	expect(t, "an upgrade", c.head().StatusCode, 101)
	expect(t, "its first bytes", readText(c.in, 4), "ping")
	reset(c)
}
