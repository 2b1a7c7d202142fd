package http1

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/internal/serving"
	"github.com/cutwater/cutwater/protocols/message"
)

// piped serves one connection in memory, so that synctest's clock applies, and sends text on it.
func piped(t *testing.T, f message.HandlerFunc, text string) net.Conn {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	go func() { _ = (&Server{Handler: f}).ServeConn(far) }()
	must.Get(io.WriteString(near, text))
	return near
}

// trickle writes one byte at a time, slowly enough that all of them outlast the stall timeout.
func trickle(w io.Writer, text string) {
	for i := range len(text) {
		time.Sleep(serving.DefaultTimeouts.Stall - time.Second)
		_, _ = io.WriteString(w, text[i:i+1])
	}
}

func TestAnIdleConnectionEndsSilentlyAtItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := piped(t, func(message.ResponseWriter, *message.Request) {}, get+"\r\n")
		readResponse(conn)
		time.Sleep(serving.DefaultTimeouts.Idle - time.Second)
		must.Get(io.WriteString(conn, get+"\r\n"))
		readResponse(conn)
		start := time.Now()
		if rest := must.Get(io.ReadAll(conn)); len(rest) > 0 || time.Since(start) != serving.DefaultTimeouts.Idle {
			t.Errorf("got %q, and the end after %v", rest, time.Since(start))
		}
	})
}

func TestAReplyBodyFailsOnceItStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		go func() {
			must.Get(http.ReadRequest(bufio.NewReader(far)))
			must.Get(io.WriteString(far, "HTTP/1.1 200 OK\r\n\r\n"))
			trickle(far, "abc")
		}()
		r := newGet()
		r.SetStallTimeout(serving.DefaultTimeouts.Stall)
		reply := must.Get(NewClientConn(near).RoundTrip(r, message.CallOptions{ResponseTimeout: time.Second}))
		defer reply.Close()
		must.Get(io.ReadFull(reply, make([]byte, 3)))
		start := time.Now()
		if _, err := reply.Next(); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != serving.DefaultTimeouts.Stall {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, causes := time.Now(), make(chan error)
		piped(t, func(w message.ResponseWriter, r *message.Request) {
			_, _ = w.Write([]byte("unread"))
			causes <- r.Err()
		}, get+"\r\n")
		if err := <-causes; !errors.Is(err, message.ErrClientGone) || time.Since(start) != serving.DefaultTimeouts.Stall {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestAMovingReplyKeepsASilentUploadAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := piped(t, func(w message.ResponseWriter, r *message.Request) {
			uploaded := make(chan []byte)
			go func() { body, _ := io.ReadAll(r.Body); uploaded <- body }()
			trickle(w, "abc")
			_, _ = w.Write(<-uploaded)
		}, post+"Content-Length: 1\r\n\r\n")
		response := must.Get(http.ReadResponse(bufio.NewReader(conn), nil))
		defer response.Body.Close()
		must.Get(io.ReadFull(response.Body, make([]byte, 3)))
		go func() { _, _ = io.WriteString(conn, "!") }()
		if rest, err := io.ReadAll(response.Body); string(rest) != "!" || err != nil {
			t.Errorf("got %q, %v", rest, err)
		}
	})
}

func TestAMovingUploadKeepsABlockedReplyAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := piped(t, func(w message.ResponseWriter, r *message.Request) {
			uploaded := make(chan []byte)
			go func() { body, _ := io.ReadAll(r.Body); uploaded <- body }()
			_, _ = w.Write([]byte("got "))
			_, _ = w.Write(<-uploaded)
		}, post+"Content-Length: 3\r\n\r\n")
		trickle(conn, "abc")
		if got := string(must.Get(io.ReadAll(conn))); !strings.HasSuffix(got, "got \r\n3\r\nabc\r\n0\r\n\r\n") {
			t.Errorf("got %q", got)
		}
	})
}
