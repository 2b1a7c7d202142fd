package http1

import (
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

var refusedRequests = map[string]int{
	post + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n": 400,
	post + "Content-Length: 1\r\nContent-Length: 1\r\n\r\n":          400,
	post + "Content-Length: +1\r\n\r\n":                              400,
	post + "Content-Length: 1, 1\r\n\r\n":                            400,
	post + "Content-Length: 18446744073709551617\r\n\r\n":            400,
	post + "Content-Length : 1\r\n\r\n":                              400,
	post + "Transfer-Encoding: chunked, gzip\r\n\r\n":                400,
	post + "Transfer-Encoding: chun\u212aed\r\n\r\n":                 400,
	post + "Transfer-Encoding:\r\n\r\n":                              400,
	post + "Transfer-Encoding: gzip, chunked\r\n\r\n":                501,
	"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n":          400,
	get + "A: b\r\n c\r\n\r\n":                                       400,
	get + "A: b\rc\r\n\r\n":                                          400,
	get + "A: b\nC: d\r\n\r\n":                                       400,
	get + "A: long enough\x00 to be read by words\r\n\r\n":           400,
	get + "\n":                            400,
	"GET / HTTP/1.1\nHost: a\r\n\n":       400,
	"GET / HTTP/1.1\nHost: a\n\r\n":       400,
	strings.Repeat("\n", maxEmptyLines+1): 400,
	chunked + "0\r\n\n":                   400,
	"CONNECT a:1 HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n": 400,
	get + "Host: b\r\n\r\n":                                                 400,
	get + "Expect: more\r\n\r\n":                                            417,
	"GET / HTTP/1.1\r\n\r\n":                                                400,
	"GET / HTTP/1.1\r\nHost: a/b\r\n\r\n":                                   400,
	"GET  / HTTP/1.1\r\nHost: a\r\n\r\n":                                    400,
	"GET http://u@a/ HTTP/1.1\r\nHost: a\r\n\r\n":                           400,
	"CONNECT a:0 HTTP/1.1\r\nHost: a\r\n\r\n":                               400,
	"GET / HTTP/2.0\r\n\r\n":                                                505,
	"\x16\x03\x01":                                                          400,
	"GET /" + strings.Repeat("a", 8<<10):                                    414,
	get + strings.Repeat("A: b\r\n", 100) + "\r\n":                          431,
	get + "A: " + strings.Repeat("b", 1<<20):                                431,
	chunked + "1\na\r\n0\r\n\r\n":                                           400,
	chunked + "1\r\na\n0\r\n\r\n":                                           400,
	chunked + "1\r\nab\r\n0\r\n\r\n":                                        400,
	chunked + "0x1\r\na\r\n0\r\n\r\n":                                       400,
	chunked + "1 \r\na\r\n0\r\n\r\n":                                        400,
	chunked + "1;a=\"\r\"\r\na\r\n0\r\n\r\n":                                400,
	chunked + "10000000000000001\r\na\r\n0\r\n\r\n":                         400,
	chunked + "0\r\n A: b\r\n\r\n":                                          400,
	chunked + strings.Repeat("1;"+strings.Repeat("e", 999)+"\r\na\r\n", 20): 400,
}

func TestAmbiguousRequestsAreRefusedAndEndTheConnection(t *testing.T) {
	told := make(chan int, len(refusedRequests))
	address := serve(t, &Server{
		Refused: func(_ *message.Peer, r *message.Refusal) { told <- r.Status },
		Handler: message.HandlerFunc(func(_ message.ResponseWriter, r *message.Request) {
			if r.Length != message.UnknownLength {
				t.Error("a bad head reached the handler")
			} else if _, err := io.ReadAll(r.Body); err == nil {
				t.Error("a bad body was completed")
			}
		}),
	})
	for request, want := range refusedRequests {
		all := string(must.Get(io.ReadAll(dial(t, address, request+get+"\r\n"))))
		if !strings.HasPrefix(all, "HTTP/1.1 "+strconv.Itoa(want)) || strings.Count(all, "Date:") != 1 || <-told != want {
			t.Errorf("%.90q: got %q, want only a %d", request, all, want)
		}
	}
}

func TestResponsesAreFramedForTheirRequests(t *testing.T) {
	address := handle(t, func(w message.ResponseWriter, r *message.Request) {
		head := &message.Response{Status: must.Get(strconv.Atoi(string(r.Target[1:4]))), Length: 2}
		if len(r.Target) > 4 {
			head.Length = message.UnknownLength
		}
		head.Header.Add("Split", "a\r\nB: c")
		head.Header.Add("A\r\nB", "c")
		head.Header.Add("Content-Length", "9")
		_ = w.WriteHead(head)
		_, _ = w.Write([]byte("hi"))
	})
	const rest = " HTTP/1.1\r\nHost: a\r\n\r\n"
	conn := dial(t, address, "GET /200"+rest+"HEAD /200"+rest+"GET /204"+rest+"GET /205"+rest+"GET /304"+rest+
		"PUT /200 HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\nGET\r\nGET http://b/200?"+rest+
		"GET /200 HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET /200? HTTP/1.0\r\n\r\n")
	got := regexp.MustCompile(`HTTP/1.1 |Date: .* GMT\r\n`).ReplaceAllString(string(must.Get(io.ReadAll(conn))), "")
	want := "200 OK|Content-Length: 2||hi200 OK|Content-Length: 2||204 No Content||205 Reset Content|Content-Length: 0||" +
		"304 Not Modified|Content-Length: 2||200 OK|Content-Length: 2||hi200 OK|Transfer-Encoding: chunked||2|hi|0||" +
		"200 OK|Content-Length: 2|Connection: keep-alive||hi200 OK|Connection: close||hi"
	if got = strings.ReplaceAll(got, crlf, "|"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestBrokenResponsesNeverLookComplete(t *testing.T) {
	for name, c := range map[string]struct {
		length int64
		then   func(message.ResponseWriter)
	}{
		"short":   {3, func(message.ResponseWriter) {}},
		"overrun": {3, func(w message.ResponseWriter) { _, _ = w.Write([]byte("hi")) }},
		"abort":   {message.UnknownLength, message.ResponseWriter.Abort},
		"panic":   {message.UnknownLength, func(message.ResponseWriter) { panic("on purpose") }},
	} {
		address := handle(t, func(w message.ResponseWriter, _ *message.Request) {
			_ = w.WriteHead(&message.Response{Status: http.StatusOK, Length: c.length})
			_, _ = w.Write([]byte("hi"))
			c.then(w)
		})
		if got, err := io.ReadAll(dial(t, address, "GET / HTTP/1.0\r\n\r\n")); err == nil || !strings.HasSuffix(string(got), "\nhi") {
			t.Errorf("%s: got %q, %v; want the first piece and a reset", name, got, err)
		}
	}
}

func TestClientsThatLeaveCancelTheirRequests(t *testing.T) {
	t.Parallel()
	for _, reset := range []bool{true, false} {
		started, causes := make(chan struct{}), make(chan error)
		conn := dial(t, handle(t, func(_ message.ResponseWriter, r *message.Request) {
			close(started)
			<-r.Context().Done()
			causes <- r.Err()
		}), get+"\r\n")
		<-started
		start := time.Now()
		if reset {
			_ = conn.SetLinger(0)
		}
		conn.Close()
		if err := <-causes; !errors.Is(err, message.ErrClientGone) || (time.Since(start) < halfCloseGrace) != reset {
			t.Errorf("reset %t: %v after %v", reset, err, time.Since(start))
		}
	}
}

func TestAHalfClosedClientGetsAReplyThatKeepsMoving(t *testing.T) {
	t.Parallel()
	conn := dial(t, handle(t, func(w message.ResponseWriter, _ *message.Request) {
		for range 6 {
			time.Sleep(halfCloseGrace / 5)
			_, _ = w.Write([]byte("."))
		}
	}), get+"\r\n")
	_ = conn.CloseWrite()
	if _, body := readResponse(conn); body != "......" {
		t.Errorf("got %q", body)
	}
}

func TestSlowClientsTimeOut(t *testing.T) {
	s := &Server{Handler: message.HandlerFunc(func(_ message.ResponseWriter, r *message.Request) { _, _ = io.ReadAll(r.Body) })}
	s.SetTimeouts(message.Timeouts{Header: time.Second, Stall: 50 * time.Millisecond})
	address := serve(t, s)
	for _, request := range []string{get, post + "Content-Length: 2\r\n\r\na"} {
		if response, _ := readResponse(dial(t, address, request)); response.StatusCode != http.StatusRequestTimeout {
			t.Errorf("%q: got %s", request, response.Status)
		}
	}
}

func TestDrainingEndsConnections(t *testing.T) {
	s := &Server{Handler: message.HandlerFunc(func(message.ResponseWriter, *message.Request) {})}
	address := serve(t, s)
	busy, idle := dial(t, address, get+"\r\n"), dial(t, address, get+"\r\n")
	readResponse(busy)
	readResponse(idle)
	s.Drain()
	must.Get(io.WriteString(busy, get+"\r\n"))
	if response, _ := readResponse(busy); !response.Close {
		t.Error("the reply does not say that it is the last")
	}
	s.CloseIdle()
	if rest, err := io.ReadAll(idle); len(rest) > 0 || err != nil {
		t.Errorf("the idle connection got %q, %v", rest, err)
	}
}
