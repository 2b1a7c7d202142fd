package stall

import (
	"encoding/base64"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"path"
	"strconv"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// What the web origins answer, under any prefix.
const (
	SmallPath  = "/small" // SmallBody, as at any path that is not listed
	LargePath  = "/large"
	EchoPath   = "/echo"   // the request's body, as text
	SocketPath = "/socket" // a WebSocket that echoes
	floodPath  = "/flood"  // a WebSocket that sends without end

	SmallBody = "hello"
	largeSize = 16 << 20
)

// What the RPC origin answers.
const (
	EchoMethod  = 1
	largeMethod = 2 // 1 MiB
)

// large is text that compresses badly, so that a compressed reply soon fills any buffer.
var large = sync.OnceValue(func() []byte {
	noise := make([]byte, largeSize/4*3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return base64.StdEncoding.AppendEncode(nil, noise)
})

// Origins are the addresses of the servers behind the proxy. They end with the test.
type Origins struct {
	HTTP1, HTTP2 string // the web origins; HTTP/2 is without TLS
	Frozen       string // accepts, and never reads
	Slow         string // answers after a second
	RPC          string
	TCP          string // sends without end

	// Root holds SmallFile and LargeFile.
	Root string

	tokenFile string
	pooled    sync.Map // the open connections that a proxy may keep for later
}

// NewOrigins starts them on the host's loopback interface.
func NewOrigins(t rig.T, host rig.Host) *Origins {
	t.Helper()
	o := &Origins{Root: newRoot(t), tokenFile: rig.WriteFile(t, rig.TempDir(t), "hub.token", hubToken)}
	t.Cleanup(o.ClosePooled)
	// Only those that get a connection for each request are narrow.
	o.HTTP1, o.HTTP2 = o.serveHTTP(host.Narrow(), serveWeb), o.serveHTTP(host, serveWeb)
	o.Slow = o.serveHTTP(host.Narrow(), func(_ http.ResponseWriter, r *http.Request) { _ = sleep(r.Context(), time.Second) })
	o.Frozen = serveConns(host.Narrow(), func(conn *net.TCPConn) { _ = awaitHangUp(conn) })
	o.RPC = serveConns(host, o.answerCalls)
	o.TCP = serveConns(host.Narrow(), func(conn *net.TCPConn) {
		for err := error(nil); err == nil; {
			_, err = conn.Write(large())
		}
	})
	return o
}

// ClosePooled closes the connections that a proxy may rightly keep when no client is left.
func (o *Origins) ClosePooled() {
	for conn := range o.pooled.Range {
		conn.(net.Conn).Close()
	}
}

func (o *Origins) serveHTTP(host rig.Host, handler http.HandlerFunc) (address string) {
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew || state == http.StateIdle {
			o.pooled.Store(conn, nil)
		} else {
			o.pooled.Delete(conn)
		}
	}
	listener := host.Listen(rig.FreeAddress())
	go server.Serve(listener) //nolint:errcheck // It ends when the cleanup closes the listener.
	return listener.Addr().String()
}

func serveConns(host rig.Host, serve func(*net.TCPConn)) (address string) {
	listener := host.Listen(rig.FreeAddress())
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn.(*net.TCPConn))
			}()
		}
	}()
	return listener.Addr().String()
}

// serveWeb ignores failed writes, which are what stalled clients cause.
func serveWeb(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	switch "/" + path.Base(r.URL.Path) {
	case LargePath:
		w.Header().Set("Content-Length", strconv.Itoa(largeSize))
		_, _ = w.Write(large())
	case EchoPath:
		if body, err := io.ReadAll(r.Body); err == nil {
			_, _ = w.Write(body)
		}
	case SocketPath:
		serveSocket(w, r, (*websocket.Conn).ReadMessage)
	case floodPath:
		serveSocket(w, r, func(*websocket.Conn) (int, []byte, error) { return websocket.TextMessage, large()[:64<<10], nil })
	default:
		_, _ = io.WriteString(w, SmallBody)
	}
}

// serveSocket sends each message that next returns.
func serveSocket(w http.ResponseWriter, r *http.Request, next func(*websocket.Conn) (int, []byte, error)) {
	socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer socket.Close()
	for {
		if kind, message, err := next(socket); err != nil || socket.WriteMessage(kind, message) != nil {
			return
		}
	}
}

// answerCalls lets small answers overtake large ones, so that any wait of theirs is the proxy's doing.
func (o *Origins) answerCalls(conn *net.TCPConn) {
	o.pooled.Store(conn, nil)
	defer o.pooled.Delete(conn)
	var writing sync.Mutex
	var wire []byte
	answer := func(id uint32, kind rpcwire.Type, body []byte) {
		writing.Lock()
		defer writing.Unlock()
		wire = rpcwire.Frame{ID: id, Type: kind, Body: body}.Append(wire[:0])
		_, _ = conn.Write(wire) // The next read reports a dead connection.
	}
	largeCalls := make(chan uint32, 1024)
	defer close(largeCalls)
	go func() {
		for id := range largeCalls {
			answer(id, rpcwire.Response, large()[:1<<20])
		}
	}()
	reader := rpcwire.NewReader(conn, rpcwire.MaxPayload)
	for frame, err := reader.Next(); err == nil; frame, err = reader.Next() {
		switch {
		case frame.Type == rpcwire.Ping:
			answer(frame.ID, rpcwire.Pong, nil)
		case frame.Type != rpcwire.Request:
		case frame.Method == largeMethod:
			largeCalls <- frame.ID
		default:
			answer(frame.ID, rpcwire.Response, frame.Body)
		}
	}
}
