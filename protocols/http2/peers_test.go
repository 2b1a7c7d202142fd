package http2

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

const patience = 20 * time.Second

type headFrame = http2.MetaHeadersFrame

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func await[T any](t *testing.T, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(patience):
		t.Fatal("nothing happened")
	}
	return value
}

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

func priorKnowledge() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

func standardClient(t *testing.T) *http.Client {
	transport := &http.Transport{Protocols: priorKnowledge(), ExpectContinueTimeout: 2 * patience}
	// CloseIdleConnections would miss a connection whose last stream is still being cleared away.
	transport.DialContext = func(_ context.Context, network, address string) (net.Conn, error) {
		conn := must.Get(net.Dial(network, address))
		context.AfterFunc(t.Context(), func() { conn.Close() })
		return conn, nil
	}
	return &http.Client{Transport: transport, Timeout: patience}
}

func standardServer(t *testing.T, handler http.HandlerFunc) string {
	server, listener := &http.Server{Handler: handler, Protocols: priorKnowledge()}, listen(t)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}

func connect(t *testing.T, address string) *ClientConn {
	client := must.Get(NewClientConn(t.Context(), must.Get(net.Dial("tcp", address)), "http"))
	t.Cleanup(func() { client.Close() })
	return client
}

func newGet(target string) *message.Request {
	return &message.Request{Method: http.MethodGet, Target: []byte(target), Host: []byte("a")}
}

func pass(w message.ResponseWriter, body message.Body) {
	for {
		piece, err := body.Next()
		if len(piece) > 0 {
			_, _ = w.Write(piece)
		}
		if errors.Is(err, io.EOF) {
			_ = w.WriteTrailer(body.Trailer())
			return
		} else if err != nil {
			w.Abort()
			return
		}
	}
}

// proxy puts our server and our client in front of an origin.
func proxy(t *testing.T, origin string) string { return handle(t, forwardTo(connect(t, origin))) }

func forwardTo(client *ClientConn) message.HandlerFunc {
	return func(w message.ResponseWriter, r *message.Request) {
		reply, err := client.RoundTrip(r, message.CallOptions{Inform: w})
		if err != nil {
			_ = w.WriteHead(&message.Response{Status: http.StatusBadGateway})
			return
		}
		defer reply.Close()
		if _ = w.WriteHead(reply.Head()); !reply.Ready() {
			_ = w.Flush()
		}
		pass(w, reply)
	}
}

// untilCancelled is a handler that never answers.
func untilCancelled(_ message.ResponseWriter, r *message.Request) { <-r.Context().Done() }

// A raw is either end of a connection, frame by frame.
type raw struct {
	*http2.Framer
	t    *testing.T
	conn net.Conn
}

func newRaw(t *testing.T, conn net.Conn) *raw {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	r := &raw{http2.NewFramer(conn, conn), t, conn}
	r.AllowIllegalWrites, r.ReadMetaHeaders = true, hpack.NewDecoder(tableSize, nil)
	return r
}

func dialRaw(t *testing.T, address string, settings ...http2.Setting) *raw {
	r := newRaw(t, must.Get(net.Dial("tcp", address)))
	must.Get(io.WriteString(r.conn, http2.ClientPreface))
	_ = r.WriteSettings(settings...)
	return r
}

// scripted connects our client to a server that the test plays.
func scripted(t *testing.T, settings ...http2.Setting) (*ClientConn, *raw) {
	listener := listen(t)
	conn := must.Get(net.Dial("tcp", listener.Addr().String()))
	server := newRaw(t, must.Get(listener.Accept()))
	_ = server.WriteSettings(settings...)
	client := must.Get(NewClientConn(t.Context(), conn, "http"))
	t.Cleanup(func() { client.Close() })
	must.Get(io.ReadFull(server.conn, make([]byte, len(http2.ClientPreface))))
	return client, server
}

func get(fields ...string) []string {
	return append([]string{":method", "GET", ":scheme", "http", ":authority", "a", ":path", "/"}, fields...)
}

func encode(fields ...string) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i := 0; i < len(fields); i += 2 {
		_ = encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1], Sensitive: true})
	}
	return block.Bytes()
}

func (r *raw) head(id uint32, last bool, fields ...string) { r.block(id, last, encode(fields...)) }

func (r *raw) block(id uint32, last bool, block []byte) {
	n := min(len(block), maxFrameSize)
	_ = r.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block[:n], EndStream: last, EndHeaders: n == len(block)})
	for block = block[n:]; len(block) > 0; block = block[n:] {
		n = min(len(block), maxFrameSize)
		_ = r.WriteContinuation(id, n == len(block), block[:n])
	}
}

// next skips to a frame of one type.
func next[Frame http2.Frame](r *raw) Frame {
	r.t.Helper()
	for {
		frame, err := r.ReadFrame()
		if err != nil {
			r.t.Fatalf("waiting for %T: %v", *new(Frame), err)
		}
		if wanted, ok := frame.(Frame); ok {
			return wanted
		}
	}
}

// outcome returns the next status, or the code of the next reset or GOAWAY.
func (r *raw) outcome() string {
	r.t.Helper()
	for {
		switch frame := next[http2.Frame](r).(type) {
		case *http2.MetaHeadersFrame:
			return frame.PseudoValue("status")
		case *http2.RSTStreamFrame:
			return frame.ErrCode.String()
		case *http2.GoAwayFrame:
			return "GOAWAY " + frame.ErrCode.String()
		}
	}
}

func (r *raw) expect(outcomes ...string) {
	r.t.Helper()
	for _, want := range outcomes {
		if got := r.outcome(); got != want {
			r.t.Fatalf("got %s, want %s", got, want)
		}
	}
}
