package rpc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/rpcwire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	echo = Method[Raw, Raw](1)
	// hold answers only when its context ends.
	hold = Method[empty, empty](2)
)

func identity[T any](_ context.Context, value T) (T, error) { return value, nil }

func newServer(t *testing.T, limits Limits) *Server {
	server := &Server{Limits: limits}
	echo.Handle(server, identity)
	hold.Handle(server, func(ctx context.Context, _ empty) (empty, error) {
		<-ctx.Done()
		return empty{}, ctx.Err()
	})
	t.Cleanup(func() { server.Close() })
	return server
}

// dial returns the client's end of a new session.
func dial(server *Server) net.Conn {
	near, far := net.Pipe()
	go func() { _ = server.ServeConn(far) }()
	return near
}

func newClient(t *testing.T, conn net.Conn, limits Limits) *Client {
	client := NewClient(conn, limits)
	t.Cleanup(func() { client.Close() })
	return client
}

// A peer is the other side, played frame by frame inside a synctest bubble.
type peer struct {
	t    *testing.T
	conn net.Conn
	in   *rpcwire.Reader
}

func newPeer(t *testing.T, conn net.Conn) peer {
	t.Cleanup(func() { conn.Close() })
	return peer{t, conn, rpcwire.NewReader(conn, rpcwire.MaxPayload)}
}

func clientAndPeer(t *testing.T, limits Limits) (*Client, peer) {
	near, far := net.Pipe()
	return newClient(t, near, limits), newPeer(t, far)
}

func (p peer) write(wire []byte) {
	p.t.Helper()
	if _, err := p.conn.Write(wire); err != nil {
		p.t.Fatal(err)
	}
}

func (p peer) send(f rpcwire.Frame) { p.t.Helper(); p.write(f.Append(nil)) }

func (p peer) expect(kind rpcwire.Type, id uint32) rpcwire.Frame {
	p.t.Helper()
	f, err := p.in.Next()
	if err != nil || f.Type != kind || f.ID != id {
		p.t.Fatalf("got %+v, %v; want type %d and id %d", f, err, kind, id)
	}
	return f
}

func (p peer) expectBytes(wire []byte) {
	p.t.Helper()
	if f, err := p.in.Next(); err != nil || !bytes.Equal(f.Append(nil), wire) {
		p.t.Fatalf("got %x, %v; want %x", f.Append(nil), err, wire)
	}
}

func (p peer) expectFailure(id uint32, want Code) {
	p.t.Helper()
	if code, message, _ := rpcwire.ParseFailure(p.expect(rpcwire.Error, id).Body); Code(code) != want {
		p.t.Fatalf("got code %d (%s), want %d", code, message, want)
	}
}

func (p peer) expectSilence() {
	p.t.Helper()
	_ = p.conn.SetReadDeadline(time.Now().Add(time.Second))
	if f, err := p.in.Next(); !errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("got %+v, %v; want silence", f, err)
	}
	_ = p.conn.SetReadDeadline(time.Time{})
}

// expectEnd wants the connection closed with no further frame, and with no timeout's help.
func (p peer) expectEnd() {
	p.t.Helper()
	start := time.Now()
	if f, err := p.in.Next(); !errors.Is(err, io.EOF) || time.Since(start) > 0 {
		p.t.Fatalf("got %+v, %v after %v; want the end", f, err, time.Since(start))
	}
}

type result struct {
	answer string
	err    error
}

// start begins an echo call, and returns once it waits.
func start(ctx context.Context, client *Client, body string) <-chan result {
	done := make(chan result, 1)
	go func() {
		answer, err := echo.Call(ctx, client, Raw(body))
		done <- result{string(answer), err}
	}()
	synctest.Wait()
	return done
}

func within(t *testing.T, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

func wantCode(t *testing.T, err error, want Code) {
	t.Helper()
	if failure, ok := errors.AsType[*Error](err); !ok || failure.Code != want {
		t.Fatalf("got %v, want code %d", err, want)
	}
}

func wantEcho(t *testing.T, client *Client, body string) {
	t.Helper()
	if answer, err := echo.Call(t.Context(), client, Raw(body)); err != nil || string(answer) != body {
		t.Errorf("%d bytes came back as %d others: %v", len(body), len(answer), err)
	}
}
