package http1

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	patience = 20 * time.Second
	get      = "GET / HTTP/1.1\r\nHost: a\r\n"
	post     = "POST / HTTP/1.1\r\nHost: a\r\n"
	chunked  = post + "Transfer-Encoding: chunked\r\n\r\n"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func listen(t *testing.T) net.Listener {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func serve(t *testing.T, s *Server) string {
	listener := listen(t)
	go func() { _ = s.Serve(listener) }()
	return listener.Addr().String()
}

func handle(t *testing.T, f message.HandlerFunc) string { return serve(t, &Server{Handler: f}) }

// dial connects and sends text.
func dial(t *testing.T, address, text string) *net.TCPConn {
	conn := must.Get(net.Dial("tcp", address)).(*net.TCPConn)
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	must.Get(io.WriteString(conn, text))
	return conn
}

func readResponse(r io.Reader) (*http.Response, string) {
	response := must.Get(http.ReadResponse(bufio.NewReader(r), nil))
	defer response.Body.Close()
	return response, string(must.Get(io.ReadAll(response.Body)))
}

// scripted connects to a server that reads one head and then runs script.
func scripted(t *testing.T, script func(*net.TCPConn)) *ClientConn {
	listener := listen(t)
	client := NewClientConn(dial(t, listener.Addr().String(), ""))
	conn := must.Get(listener.Accept()).(*net.TCPConn)
	t.Cleanup(func() { client.Close(); conn.Close() })
	go func() {
		if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			script(conn)
		}
	}()
	return client
}

func newGet() *message.Request {
	return &message.Request{Method: http.MethodGet, Target: []byte("/"), Host: []byte("a")}
}

func pass(w message.ResponseWriter, body message.Body) {
	for {
		piece, err := body.Next()
		_, _ = w.Write(piece)
		if errors.Is(err, io.EOF) {
			_ = w.WriteTrailer(body.Trailer())
			return
		} else if err != nil {
			w.Abort()
			return
		}
	}
}

// proxy serves every request through one client connection.
func proxy(t *testing.T, client *ClientConn) string {
	t.Cleanup(func() { client.Close() })
	return handle(t, func(w message.ResponseWriter, r *message.Request) {
		reply, err := client.RoundTrip(r, message.CallOptions{ResponseTimeout: patience, Inform: w})
		if err != nil {
			if _, refused := err.(*message.Refusal); !refused { //nolint:errorlint // it is passed on as it is
				_ = w.WriteHead(&message.Response{Status: http.StatusBadGateway})
			}
			return
		}
		defer reply.Close()
		if server, err := reply.Takeover(); err == nil {
			conn := must.Get(w.Takeover(reply.Head()))
			_, _ = io.CopyN(server, conn, 4)
			_, _ = io.Copy(conn, server)
			return
		}
		_ = w.WriteHead(reply.Head())
		pass(w, reply)
	})
}
