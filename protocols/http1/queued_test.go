package http1

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

// A queuedConn accepts writes at once, as the engine's connections do, but sends them only on Flush.
type queuedConn struct {
	net.Conn
	queue bytes.Buffer
}

func (c *queuedConn) Write(p []byte) (int, error) { return c.queue.Write(p) }

func (c *queuedConn) Flush() error {
	_, err := c.queue.WriteTo(c.Conn)
	return err
}

func queued(t *testing.T, f message.HandlerFunc, text string) net.Conn {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	go (&Server{Handler: f}).serveAndRecover(&queuedConn{Conn: far})
	must.Get(io.WriteString(near, text))
	return near
}

func TestABrokenExchangeSparesTheRepliesQueuedBeforeIt(t *testing.T) {
	for name, fail := range map[string]func(message.ResponseWriter){
		"abort": message.ResponseWriter.Abort,
		"panic": func(message.ResponseWriter) { panic("on purpose") },
	} {
		synctest.Test(t, func(t *testing.T) {
			conn := queued(t, func(w message.ResponseWriter, r *message.Request) {
				if r.Header.Has("Fail") {
					fail(w)
				}
			}, get+"\r\n"+get+"Fail: yes\r\n\r\n")
			if got := string(must.Get(io.ReadAll(conn))); strings.Count(got, "200 OK") != 1 {
				t.Errorf("%s: got %q, want the first reply", name, got)
			}
		})
	}
}

func TestAnAbortCancelsTheRequestBeforeItWaitsForTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, cancelled := time.Now(), make(chan struct{})
		conn := queued(t, func(w message.ResponseWriter, r *message.Request) {
			r.OnCancel(func() { close(cancelled) })
			_, _ = w.Write([]byte("unread"))
			w.Abort()
		}, get+"\r\n")
		if <-cancelled; time.Since(start) > 0 {
			t.Errorf("cancelled after %v", time.Since(start))
		}
		time.Sleep(2 * abortFlushTime)
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the abort is still waiting: %v", err)
		}
	})
}
