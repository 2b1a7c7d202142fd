package e2e_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// A framePeer is either end of an RPC connection, played frame by frame.
type framePeer struct {
	net.Conn
	t      *testing.T
	reader *rpcwire.Reader
}

func newFramePeer(t *testing.T, conn net.Conn) *framePeer {
	t.Cleanup(func() { conn.Close() })
	return &framePeer{conn, t, rpcwire.NewReader(conn, rpcwire.MaxPayload)}
}

func dialFrames(t *testing.T, from rig.Host, address string) *framePeer {
	t.Helper()
	conn, err := from.Dial(address, rig.Patience)
	must.Succeed(t, err)
	return newFramePeer(t, conn)
}

func acceptFrames(t *testing.T, listener net.Listener) *framePeer {
	t.Helper()
	defer time.AfterFunc(rig.Patience, func() { listener.Close() }).Stop()
	conn, err := listener.Accept()
	must.Succeed(t, err)
	return newFramePeer(t, conn)
}

func requestFrame(id, method uint32, body string) rpcwire.Frame {
	return rpcwire.Frame{ID: id, Method: method, Body: []byte(body)}
}

func (p *framePeer) send(frames ...rpcwire.Frame) {
	p.t.Helper()
	var wire []byte
	for _, frame := range frames {
		wire = frame.Append(wire)
	}
	p.write(wire)
}

func (p *framePeer) write(wire []byte) {
	p.t.Helper()
	must.Succeed(p.t, p.SetWriteDeadline(time.Now().Add(rig.Patience)))
	_, err := p.Write(wire)
	must.Succeed(p.t, err)
}

func (p *framePeer) respond(id uint32, body string) {
	p.t.Helper()
	p.send(rpcwire.Frame{ID: id, Type: rpcwire.Response, Body: []byte(body)})
}

// expect answers pings on the way, unless it is one that it expects.
func (p *framePeer) expect(kind rpcwire.Type) rpcwire.Frame {
	p.t.Helper()
	frame := p.next(kind == rpcwire.Ping)
	if frame.Type != kind {
		p.t.Fatalf("got a frame of type %d with %.80q, want type %d", frame.Type, frame.Body, kind)
	}
	return frame
}

func (p *framePeer) next(pings bool) rpcwire.Frame {
	p.t.Helper()
	must.Succeed(p.t, p.SetReadDeadline(time.Now().Add(rig.Patience)))
	for {
		frame, err := p.reader.Next()
		must.Succeed(p.t, err)
		if frame.Type != rpcwire.Ping || pings {
			frame.Body = bytes.Clone(frame.Body)
			return frame
		}
		p.send(rpcwire.Frame{ID: frame.ID, Type: rpcwire.Pong})
	}
}

func (p *framePeer) wantAnswer(id uint32, body string) {
	p.t.Helper()
	if frame := p.expect(rpcwire.Response); frame.ID != id || string(frame.Body) != body {
		p.t.Fatalf("got %.80q for call %d, want %.80q for call %d", frame.Body, frame.ID, body, id)
	}
}

func (p *framePeer) wantError(id, code uint32) {
	p.t.Helper()
	frame := p.expect(rpcwire.Error)
	if got, text, _ := rpcwire.ParseFailure(frame.Body); frame.ID != id || got != code {
		p.t.Fatalf("got code %d (%s) for call %d, want code %d for call %d", got, text, frame.ID, code, id)
	}
}

// wantEcho calls a server of serveEchoes.
func (p *framePeer) wantEcho(method uint32, prefix string) {
	p.t.Helper()
	p.send(requestFrame(1<<30, method, "hello"))
	p.wantAnswer(1<<30, prefix+"hello")
}

// settle returns once the proxy has dealt with every frame sent so far, and none got an answer.
func (p *framePeer) settle() {
	p.t.Helper()
	p.send(rpcwire.Frame{ID: 77, Type: rpcwire.Ping})
	if pong := p.expect(rpcwire.Pong); pong.ID != 77 {
		p.t.Fatalf("the pong has id %d", pong.ID)
	}
}

func (p *framePeer) wantClosed() {
	p.t.Helper()
	_ = p.SetReadDeadline(time.Now().Add(rig.Patience)) // the read reports a dead connection
	if _, err := io.Copy(io.Discard, p); errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatal("the connection stayed open")
	}
}

// serveEchoes answers pings, and each call with the prefix and its own body.
func serveEchoes(t *testing.T, listener net.Listener, prefix string) (address string) {
	var sessions sync.WaitGroup
	t.Cleanup(func() { listener.Close(); sessions.Wait() })
	sessions.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			sessions.Go(func() { echoFrames(conn, prefix) }) // the appliance stops first, and so ends it
		}
	})
	return listener.Addr().String()
}

func echoFrames(conn net.Conn, prefix string) {
	defer conn.Close()
	reader := rpcwire.NewReader(conn, rpcwire.MaxPayload)
	for frame, err := reader.Next(); err == nil; frame, err = reader.Next() {
		answer := rpcwire.Frame{ID: frame.ID, Type: rpcwire.Response, Body: append([]byte(prefix), frame.Body...)}
		if frame.Type == rpcwire.Ping {
			answer = rpcwire.Frame{ID: frame.ID, Type: rpcwire.Pong}
		} else if frame.Type != rpcwire.Request {
			continue
		}
		_, _ = conn.Write(answer.Append(nil)) // the next read reports a dead connection
	}
}
