package e2e_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"testing"
	"time"

	coder "github.com/coder/websocket"
	gorilla "github.com/gorilla/websocket"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/protocols/websocket"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// A wsEnd is one end of a WebSocket, whichever library made it. Kinds are opcodes.
type wsEnd struct {
	subprotocol string
	read        func() (kind int, data []byte, err error)
	write       func(kind int, data []byte) error
	close       func(code int) error
	abort       func()
}

// A wsLibrary plays both roles. Each end speaks wsSubprotocol, and compresses if it can.
type wsLibrary struct {
	name  string
	dial  func(t *testing.T, url string, settings *tls.Config) wsEnd
	serve func(t *testing.T, handle func(wsEnd)) (address string)
}

const wsSubprotocol = "echo"

var wsLibraries = []wsLibrary{
	{"coder", dialWithCoder, serveWithCoder},
	{"gorilla", dialWithGorilla, serveWithGorilla},
	{"ours", dialWithOurs, serveWithOurs},
}

// wsCloseCode returns the code of the peer's close frame, or 0.
func wsCloseCode(err error) int {
	if closed, ok := errors.AsType[*gorilla.CloseError](err); ok {
		return closed.Code
	}
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok && !closed.Breach {
		return int(closed.Code)
	}
	return max(int(coder.CloseStatus(err)), 0)
}

// own bounds the end's life, so that a test that waits in vain fails.
func (e wsEnd) own(t *testing.T) wsEnd {
	timer := time.AfterFunc(3*rig.Patience, e.abort)
	t.Cleanup(func() { timer.Stop(); e.abort() })
	return e
}

func coderEnd(c *coder.Conn) wsEnd {
	c.SetReadLimit(-1)
	return wsEnd{
		subprotocol: c.Subprotocol(),
		read: func() (int, []byte, error) {
			kind, data, err := c.Read(context.Background())
			return int(kind), data, err
		},
		write: func(kind int, data []byte) error { return c.Write(context.Background(), coder.MessageType(kind), data) },
		close: func(code int) error { return c.Close(coder.StatusCode(code), "bye") },
		abort: func() { _ = c.CloseNow() },
	}
}

func dialWithCoder(t *testing.T, url string, settings *tls.Config) wsEnd {
	c, _, err := coder.Dial(t.Context(), url, &coder.DialOptions{ //nolint:bodyclose // The connection owns it.
		HTTPClient:   &http.Client{Transport: &http.Transport{TLSClientConfig: settings}},
		Subprotocols: []string{wsSubprotocol}, CompressionMode: coder.CompressionNoContextTakeover,
	})
	must.Succeed(t, err)
	return coderEnd(c).own(t)
}

func serveWithCoder(t *testing.T, handle func(wsEnd)) string {
	options := &coder.AcceptOptions{Subprotocols: []string{wsSubprotocol}, CompressionMode: coder.CompressionNoContextTakeover}
	return rig.Loopback(t).Serve(func(w http.ResponseWriter, r *http.Request) {
		if c, err := coder.Accept(w, r, options); err == nil {
			handle(coderEnd(c))
		}
	})
}

func gorillaEnd(c *gorilla.Conn) wsEnd {
	return wsEnd{
		subprotocol: c.Subprotocol(), read: c.ReadMessage, write: c.WriteMessage,
		close: func(code int) error {
			return c.WriteMessage(gorilla.CloseMessage, gorilla.FormatCloseMessage(code, "bye"))
		},
		abort: func() { c.Close() },
	}
}

func dialWithGorilla(t *testing.T, url string, settings *tls.Config) wsEnd {
	dialer := gorilla.Dialer{TLSClientConfig: settings, Subprotocols: []string{wsSubprotocol}, EnableCompression: true}
	c, _, err := dialer.DialContext(t.Context(), url, nil) //nolint:bodyclose // It has none.
	must.Succeed(t, err)
	return gorillaEnd(c).own(t)
}

func serveWithGorilla(t *testing.T, handle func(wsEnd)) string {
	return rig.Loopback(t).Serve(gorillaHandler(handle))
}

func gorillaHandler(handle func(wsEnd)) http.HandlerFunc {
	upgrader := gorilla.Upgrader{Subprotocols: []string{wsSubprotocol}, EnableCompression: true}
	return func(w http.ResponseWriter, r *http.Request) {
		if c, err := upgrader.Upgrade(w, r, nil); err == nil {
			handle(gorillaEnd(c))
		}
	}
}

func ourEnd(c *websocket.Conn) wsEnd {
	return wsEnd{
		subprotocol: c.Subprotocol(),
		read: func() (int, []byte, error) {
			kind, data, err := c.Read()
			return int(kind), data, err
		},
		write: func(kind int, data []byte) error { return c.Write(websocket.Type(kind), data) },
		close: func(code int) error { return c.Close(websocket.Code(code), "bye") },
		abort: c.Abort,
	}
}

func dialWithOurs(t *testing.T, url string, settings *tls.Config) wsEnd {
	c, err := websocket.Dial(t.Context(), url, websocket.Options{TLS: settings, Subprotocols: []string{wsSubprotocol}})
	must.Succeed(t, err)
	return ourEnd(c).own(t)
}

func serveWithOurs(t *testing.T, handle func(wsEnd)) string {
	server := &http1.Server{Handler: message.HandlerFunc(func(w message.ResponseWriter, r *message.Request) {
		if c, err := websocket.Accept(w, r, websocket.Options{Subprotocols: []string{wsSubprotocol}}); err == nil {
			handle(ourEnd(c))
		}
	})}
	listener := rig.Loopback(t).Listen(rig.FreeAddress())
	go server.Serve(listener) //nolint:errcheck // It ends when the cleanup closes the listener.
	return listener.Addr().String()
}

// A wsEcho sends each message back, and keeps the close code of each connection that has ended.
type wsEcho chan int

func newWSEcho() wsEcho { return make(wsEcho, 100) }

func (codes wsEcho) handle(e wsEnd) {
	defer e.abort()
	for {
		kind, data, err := e.read()
		if err != nil {
			codes <- wsCloseCode(err)
			return
		}
		_ = e.write(kind, data) // The next read fails too.
	}
}

func (codes wsEcho) wantClosed(t *testing.T, want int) {
	t.Helper()
	select {
	case got := <-codes:
		if got != want {
			t.Errorf("the server was closed with %d, want %d", got, want)
		}
	case <-time.After(rig.Patience):
		t.Fatal("the server's connection stays open")
	}
}

// dialRawWebSocket returns gorilla's connection and the socket under it, for frames that no library sends.
func dialRawWebSocket(t *testing.T, from rig.Host, address string) (wsEnd, net.Conn) {
	t.Helper()
	dialer := gorilla.Dialer{NetDial: func(_, address string) (net.Conn, error) { return from.Dial(address, rig.Patience) }}
	c, _, err := dialer.Dial("ws://"+address+"/", nil) //nolint:bodyclose // It has none.
	must.Succeed(t, err)
	return gorillaEnd(c).own(t), c.NetConn()
}
