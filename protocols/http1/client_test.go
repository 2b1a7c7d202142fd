package http1

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

func TestBodiesAndTrailersStreamBothWaysAtOnce(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		_, _ = io.Copy(w, r.Body)
		w.Header().Set(http.TrailerPrefix+"Sum", r.Trailer.Get("Sum")+r.Header.Get("Hop"))
	})
	standard := httptest.NewServer(echo)
	defer standard.Close()
	ours := handle(t, func(w message.ResponseWriter, r *message.Request) {
		if r.Header.Has("Hop") {
			t.Error("a hop-by-hop field has crossed the proxy")
		}
		pass(w, r.Body)
	})
	sent := bytes.Repeat([]byte(rand.Text()), 1<<20) // more than the sockets on the way can hold
	for _, origin := range []string{standard.Listener.Addr().String(), ours} {
		address := proxy(t, NewClientConn(dial(t, origin, "")))
		request := must.Get(http.NewRequest(http.MethodPost, "http://"+address, io.NopCloser(bytes.NewReader(sent))))
		request.Header, request.Trailer = http.Header{"Connection": {"hop"}, "Hop": {"leaked"}}, http.Header{"Sum": {"7"}}
		response := must.Get(standard.Client().Do(request))
		got := must.Get(io.ReadAll(response.Body))
		response.Body.Close()
		if !bytes.Equal(got, sent) || response.Trailer.Get("Sum") != "7" {
			t.Errorf("got %d of %d bytes, and the trailer %v", len(got), len(sent), response.Trailer)
		}
	}
}

func TestInformationalRepliesCrossAProxy(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusEarlyHints)
		_, _ = w.Write(body)
	}))
	defer origin.Close()
	address := proxy(t, NewClientConn(dial(t, origin.Listener.Addr().String(), "")))
	conn := dial(t, address, post+"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
	replies := bufio.NewReader(conn)
	first, _ := readResponse(replies)
	must.Get(io.WriteString(conn, "hi"))
	second, _ := readResponse(replies)
	if _, body := readResponse(replies); first.StatusCode != http.StatusContinue || second.StatusCode != http.StatusEarlyHints || body != "hi" {
		t.Errorf("got %s, %s, %q", first.Status, second.Status, body)
	}
}

func TestAnEarlyAnswerEndsTheUpload(t *testing.T) {
	for _, extra := range []string{"", "Expect: 100-continue\r\n"} {
		client := scripted(t, func(c *net.TCPConn) { _, _ = io.WriteString(c, "HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n") })
		got := must.Get(io.ReadAll(dial(t, proxy(t, client), post+extra+"Content-Length: 999999\r\n\r\nsome")))
		if !bytes.HasPrefix(got, []byte("HTTP/1.1 413 No")) || client.Reusable() {
			t.Errorf("got %q, reusable %t", got, client.Reusable())
		}
	}
}

func TestABadBodyIsNeverCompletedUpstream(t *testing.T) {
	started, outcome := make(chan struct{}), make(chan error)
	origin := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(started)
		_, err := io.ReadAll(r.Body)
		outcome <- err
	}))
	defer origin.Close()
	conn := dial(t, proxy(t, NewClientConn(dial(t, origin.Listener.Addr().String(), ""))), chunked+"1\r\na\r\n")
	<-started
	must.Get(io.WriteString(conn, "0\n\r\n"))
	if response, _ := readResponse(conn); <-outcome == nil || response.StatusCode != http.StatusBadRequest {
		t.Errorf("got %s, or the origin saw a whole body", response.Status)
	}
}

func TestTakeoverKeepsEarlyBytes(t *testing.T) {
	client := scripted(t, func(c *net.TCPConn) {
		_, _ = io.WriteString(c, "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\nearly ")
		_, _ = io.CopyN(c, c, 4)
		c.Close()
	})
	got := string(must.Get(io.ReadAll(dial(t, proxy(t, client), get+"Connection: upgrade\r\nUpgrade: x\r\n\r\nping"))))
	if !strings.HasSuffix(got, "Upgrade: x\r\n\r\nearly ping") {
		t.Errorf("got %q", got)
	}
}

func TestBadRepliesFailWithoutBlamingTheClient(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n"
	for _, text := range []string{
		"", ok, "SSH-2.0\r\n\r\n", "HTTP/1.1 101 Go\r\nUpgrade: x\r\n\r\n", ok + "Content-Length: 2\r\n\r\na",
		ok + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", ok + "Transfer-Encoding: chunked\r\n\r\nz\r\n",
	} {
		client := scripted(t, func(c *net.TCPConn) { _, _ = io.WriteString(c, text); c.Close() })
		reply, err := client.RoundTrip(newGet(), message.CallOptions{})
		if err == nil {
			_, err = io.ReadAll(reply)
			reply.Close()
		}
		_, refused := errors.AsType[*message.Refusal](err)
		if err == nil || refused || errors.Is(err, message.ErrNoReply) != (text == "") {
			t.Errorf("%q: got %v", text, err)
		}
		if _, err := client.RoundTrip(newGet(), message.CallOptions{}); !errors.Is(err, message.ErrNotSent) {
			t.Errorf("%q: the next request got %v", text, err)
		}
	}
}

func TestASilentServerIsLeftByTimeoutOrCancel(t *testing.T) {
	_, err := scripted(t, func(*net.TCPConn) {}).RoundTrip(newGet(), message.CallOptions{ResponseTimeout: time.Millisecond})
	if !errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, message.ErrNoReply) {
		t.Errorf("timeout: got %v", err)
	}
	r := newGet()
	_, err = scripted(t, func(*net.TCPConn) { r.Cancel(message.ErrClientGone) }).RoundTrip(r, message.CallOptions{})
	if !errors.Is(err, message.ErrClientGone) {
		t.Errorf("cancel: got %v", err)
	}
}

func TestAnIdleCloseIsNoticed(t *testing.T) {
	step := make(chan struct{})
	client := scripted(t, func(c *net.TCPConn) {
		_, _ = io.WriteString(c, "HTTP/1.1 204 \r\n\r\n")
		<-step
		c.Close()
	})
	must.Get(client.RoundTrip(newGet(), message.CallOptions{})).Close()
	if !client.Reusable() {
		t.Error("not reusable before the close")
	}
	close(step)
	for start := time.Now(); client.Reusable(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatal("still reusable after the close")
		}
	}
}

func TestTheKeepAliveTimeoutIsExposed(t *testing.T) {
	for value, want := range map[string]string{
		"timeout=5": "5s true", "max=100, Timeout = \"2\"": "2s true", "timeout=0": "0s true",
		"timeout=999999999999999999": "596523h14m7s true", "max=5": "0s false", "timeout=-1": "0s false",
	} {
		// The second reply has no hint, and leaves the first one's standing.
		const empty = "HTTP/1.1 204 \r\n"
		client := NewClientConn(&recording{text: empty + "Keep-Alive: " + value + "\r\n\r\n" + empty + "\r\n", piece: 1})
		for range 2 {
			must.Get(client.RoundTrip(newGet(), message.CallOptions{})).Close()
			if got := fmt.Sprint(client.KeepAliveTimeout()); got != want {
				t.Errorf("%s: got %s, want %s", value, got, want)
			}
		}
	}
}
