//go:build !race

package e2e_test

import (
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	gorilla "github.com/gorilla/websocket"

	"github.com/cutwater/cutwater/protocols/rpc"
	"github.com/cutwater/cutwater/tests/internal/rig"
	"github.com/cutwater/cutwater/tests/internal/stall"
)

// An honestClient does one thing at a time, and never retries. It uses the same listeners and
// upstreams as the stalled clients.
type honestClient struct {
	stall.Visitor
	errands []*errand
}

// An errand is repeated on one connection, or on a new one each time.
type errand struct {
	name    string
	address string
	lasting bool
	begin   func(net.Conn) (turn func() error, err error)

	conn    net.Conn
	turn    func() error
	turns   int
	slowest time.Duration
}

func newHonestClient(t *testing.T, visitor stall.Visitor) *honestClient {
	h := &honestClient{Visitor: visitor}
	t.Cleanup(h.leave)
	for _, lasting := range []bool{false, true} {
		h.errands = append(h.errands,
			&errand{name: "HTTP/1.1", address: h.Plain, lasting: lasting, begin: h.browse(rig.HTTP1)},
			&errand{name: "HTTP/2", address: h.Secure, lasting: lasting, begin: h.browse(rig.H2)},
			&errand{name: "RPC", address: h.RPC, lasting: lasting, begin: h.call})
	}
	h.errands = append(h.errands, &errand{name: "WebSocket", address: h.Plain, lasting: true, begin: h.chat})
	return h
}

func (h *honestClient) runErrands() error {
	for _, e := range h.errands {
		start := time.Now()
		err := h.run(e)
		e.turns, e.slowest = e.turns+1, max(e.slowest, time.Since(start))
		if err != nil {
			return fmt.Errorf("the honest client's %v, in turn %d at %s: %w", e, e.turns, time.Now().UTC().Format("15:04:05.000"), err)
		}
		if !e.lasting {
			e.hangUp()
		}
	}
	return nil
}

func (h *honestClient) run(e *errand) (err error) {
	if e.conn == nil {
		if e.conn, err = h.Dial(e.address); err != nil {
			return err
		}
	}
	conn := e.conn
	defer time.AfterFunc(rig.Patience, func() { conn.Close() }).Stop() // It is no deadline, since some clients set their own.
	if e.turn == nil {
		if e.turn, err = e.begin(conn); err != nil {
			return err
		}
	}
	return e.turn()
}

func (e *errand) hangUp() {
	if e.conn != nil {
		e.conn.Close()
	}
	e.conn, e.turn = nil, nil
}

func (e *errand) String() string {
	if e.lasting {
		return "lasting " + e.name
	}
	return "new " + e.name
}

func (h *honestClient) leave() {
	for _, e := range h.errands {
		e.hangUp()
	}
}

func (h *honestClient) String() string {
	var text strings.Builder
	for _, e := range h.errands {
		fmt.Fprintf(&text, "\n%-18v %5d turns, the slowest in %v", e, e.turns, e.slowest.Round(time.Millisecond))
	}
	return text.String()
}

func (h *honestClient) header() http.Header {
	header := http.Header{}
	if client := h.ForwardedFor(); client != "" {
		header.Set("X-Forwarded-For", client)
	}
	return header
}

// honestRequests are one turn in HTTP. The upload comes back, or else the small body.
var honestRequests = []struct{ path, upload, encoding string }{
	{path: stall.SmallPath},
	{path: stall.HTTP2Prefix + stall.SmallPath},
	{path: stall.SmallFile},
	{path: stall.EchoPath, upload: strings.Repeat("an upload ", 10_000)},
	{path: stall.HTTP2Prefix + stall.EchoPath, upload: strings.Repeat("an upload ", 10_000)},
	{path: stall.CompressedPrefix + stall.EchoPath, upload: strings.Repeat("a page ", 2000), encoding: "gzip"},
}

func (h *honestClient) browse(protocol rig.Protocol) func(net.Conn) (func() error, error) {
	return func(conn net.Conn) (func() error, error) {
		transport := &http.Transport{
			DialContext:     func(context.Context, string, string) (net.Conn, error) { return conn, nil },
			TLSClientConfig: h.Certificate.Client(), Protocols: new(http.Protocols), DisableCompression: true,
		}
		transport.Protocols.SetHTTP1(protocol.Major == 1)
		transport.Protocols.SetHTTP2(protocol.Major == 2)
		scheme, _, _ := strings.Cut(protocol.URL("", ""), ":")
		client, err := transport.NewClientConn(context.Background(), scheme, conn.RemoteAddr().String())
		return func() error {
			for _, r := range honestRequests {
				if err := h.fetch(client, protocol.URL(rig.ServerName, r.path), r.upload, r.encoding); err != nil {
					return fmt.Errorf("%s: %w", r.path, err)
				}
			}
			return nil
		}, err
	}
}

func (h *honestClient) fetch(client *http.ClientConn, url, upload, encoding string) error {
	method := http.MethodGet
	if upload != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequest(method, url, strings.NewReader(upload))
	if err != nil {
		return err
	}
	request.Header = h.header()
	request.Header.Set("Accept-Encoding", cmp.Or(encoding, "identity"))
	reply, err := rig.Whole(client.RoundTrip(request))
	if err == nil && reply.Status == http.StatusOK && encoding != "" {
		reply.Body, err = gunzip(reply)
	}
	return check(cmp.Or(upload, stall.SmallBody))(reply, err)
}

func gunzip(reply rig.Reply) (string, error) {
	if got := reply.Header.Get("Content-Encoding"); got != "gzip" {
		return "", fmt.Errorf("the reply's encoding is %q, want gzip", got)
	}
	reader, err := gzip.NewReader(strings.NewReader(reply.Body))
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(reader)
	return string(text), err
}

func (h *honestClient) call(conn net.Conn) (func() error, error) {
	client := rpc.NewClient(conn, rpc.Limits{})
	return func() error {
		return wantHello(rpc.Method[string, string](stall.EchoMethod).Call(context.Background(), client, "hello"))
	}, nil
}

func (h *honestClient) chat(conn net.Conn) (func() error, error) {
	dialer := gorilla.Dialer{NetDial: func(string, string) (net.Conn, error) { return conn, nil }}
	socket, _, err := dialer.Dial("ws://"+rig.ServerName+stall.SocketPath, h.header())
	return func() error {
		if err := socket.WriteMessage(gorilla.TextMessage, []byte("hello")); err != nil {
			return err
		}
		_, message, err := socket.ReadMessage()
		return wantHello(string(message), err)
	}, err
}

func wantHello(text string, err error) error {
	if err == nil && text != "hello" {
		err = fmt.Errorf("got %.100q, want hello", text)
	}
	return err
}
