package http1

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

const connect = "CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n"

// echoAtTheEnd answers only once the other direction has ended.
func echoAtTheEnd(tunnel io.ReadWriter) { must.Get(tunnel.Write(must.Get(io.ReadAll(tunnel)))) }

// crossTunnel sends bytes along with the request and after the answer, half-closes, and expects both back.
func crossTunnel(t *testing.T, address, request, status string) {
	t.Helper()
	conn := dial(t, address, request+"early ")
	replies := bufio.NewReader(conn)
	must.Get(replies.Peek(1))
	must.Get(io.WriteString(conn, "late"))
	_ = conn.CloseWrite()
	head, rest, _ := strings.Cut(string(must.Get(io.ReadAll(replies))), "\r\n\r\n")
	framed := strings.Contains(head, "Content-Length") || strings.Contains(head, "Transfer-Encoding")
	if !strings.HasPrefix(head, "HTTP/1.1 "+status) || framed || rest != "early late" {
		t.Errorf("got %q, then %q", head, rest)
	}
}

func TestConnectOpensATunnelOnBothSides(t *testing.T) {
	address := handle(t, func(w message.ResponseWriter, _ *message.Request) {
		echoAtTheEnd(must.Get(w.Takeover(&message.Response{Status: http.StatusOK})))
	})
	crossTunnel(t, address, connect, "200")
	crossTunnel(t, address, strings.TrimSuffix(connect, crlf)+"Content-Length: 0\r\n\r\n", "200")

	conn := stream.From(dial(t, address, ""))
	client := NewClientConn(conn)
	r := &message.Request{Method: http.MethodConnect, Target: []byte("a:1"), Host: []byte("a:1")}
	reply := must.Get(client.RoundTrip(r, message.CallOptions{}))
	tunnel := must.Get(reply.Takeover())
	must.Get(io.WriteString(tunnel, "ping"))
	_ = conn.CloseWrite()
	got := string(must.Get(io.ReadAll(tunnel)))
	if reply.Close(); got != "ping" || client.Reusable() {
		t.Errorf("got %q, reusable %t", got, client.Reusable())
	}
}

func TestOnlyASwitchingHeadIsTakenOver(t *testing.T) {
	address := handle(t, func(w message.ResponseWriter, r *message.Request) {
		head := &message.Response{Status: http.StatusOK, Upgrade: r.Upgrade}
		if r.Upgrade != nil {
			head.Status = http.StatusSwitchingProtocols
		}
		if tunnel, err := w.Takeover(head); err == nil {
			echoAtTheEnd(tunnel)
		} else {
			_, _ = io.WriteString(w, "refused")
		}
	})
	crossTunnel(t, address, connect, "200")
	crossTunnel(t, address, get+"Connection: upgrade\r\nUpgrade: x\r\n\r\n", "101")
	if _, body := readResponse(dial(t, address, get+"\r\n")); body != "refused" {
		t.Errorf("a plain GET got %q", body)
	}
}

func TestAPrefaceInPiecesIsHandedOverWhole(t *testing.T) {
	const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	var got []byte
	server := &Server{PriorKnowledge: func(conn net.Conn) (err error) {
		got, err = io.ReadAll(conn)
		return err
	}}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		for i := range len(preface) {
			_, _ = io.WriteString(far, preface[i:i+1])
		}
	}()
	if err := server.ServeConn(near); err != nil || string(got) != preface {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestNoTakeoverLeavesABodyUnread(t *testing.T) {
	address := handle(t, func(w message.ResponseWriter, r *message.Request) {
		if _, err := w.Takeover(&message.Response{Status: http.StatusSwitchingProtocols, Upgrade: r.Upgrade}); !errors.Is(err, errBodyUnread) {
			t.Errorf("got %v", err)
		}
	})
	readResponse(dial(t, address, post+"Connection: upgrade\r\nUpgrade: x\r\nContent-Length: 2\r\n\r\nhi"))
}

func TestABadBodyEndsAnUpgradeThatWasAccepted(t *testing.T) {
	accepted := make(chan struct{})
	client := scripted(t, func(c *net.TCPConn) {
		_, _ = io.WriteString(c, "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n")
		close(accepted)
	})
	conn := dial(t, proxy(t, client), post+"Connection: upgrade\r\nUpgrade: x\r\nTransfer-Encoding: chunked\r\n\r\n")
	<-accepted
	must.Get(io.WriteString(conn, "z\r\n"))
	if response, _ := readResponse(conn); response.StatusCode != http.StatusBadRequest {
		t.Errorf("got %s", response.Status)
	}
}

func TestASwitchThatNamesNoProtocolMeansTheOnlyOneOffered(t *testing.T) {
	for offer, want := range map[string]string{"x": "101 x", "x, y": "502 "} {
		client := scripted(t, func(c *net.TCPConn) { _, _ = io.WriteString(c, "HTTP/1.1 101 Go\r\n\r\n") })
		response, _ := readResponse(dial(t, proxy(t, client), get+"Connection: upgrade\r\nUpgrade: "+offer+"\r\n\r\n"))
		if got := response.Status[:4] + response.Header.Get("Upgrade"); got != want {
			t.Errorf("%s: got %s", offer, got)
		}
	}
}

func TestAnOfferWithABodyIsTheLastRequestOfItsConnection(t *testing.T) {
	for rest, last := range map[string]bool{"\r\n": false, "Content-Length: 2\r\n\r\nhi": true} {
		listener := listen(t)
		client := NewClientConn(dial(t, listener.Addr().String(), ""))
		conn := dial(t, proxy(t, client), post+"Connection: upgrade\r\nUpgrade: x\r\n"+rest+get+"\r\n")
		server := must.Get(listener.Accept())
		defer server.Close()
		r := must.Get(http.ReadRequest(bufio.NewReader(server)))
		must.Get(io.WriteString(server, "HTTP/1.1 204 Declined\r\n\r\n")) // and it does not close
		_, err := http.ReadRequest(bufio.NewReader(server))
		if conn.Close(); r.Close != last || (err != nil) != last || r.Header.Get("Upgrade") != "x" {
			t.Errorf("%q: the server got %v, and then %v", rest, r.Header, err)
		}
	}
}

func TestADetachedStreamOutlivesItsHandlerAndItsReply(t *testing.T) {
	near, far := net.Pipe()
	var tunnel net.Conn
	var ended func()
	detached, served := make(chan struct{}), make(chan error, 1)
	server := &Server{Handler: message.HandlerFunc(func(w message.ResponseWriter, r *message.Request) {
		tunnel = must.Get(w.Takeover(&message.Response{Status: http.StatusOK}))
		ended = w.(message.Detacher).Detach()
		context.AfterFunc(r.Context(), func() { close(detached) })
	})}
	go func() { served <- server.ServeConn(near) }()

	client := NewClientConn(far)
	r := &message.Request{Method: http.MethodConnect, Target: []byte("a:1"), Host: []byte("a:1")}
	reply := must.Get(client.RoundTrip(r, message.CallOptions{}))
	ours := must.Get(reply.Takeover())
	reply.(message.Detacher).Detach()
	r.Cancel(message.ErrClientGone)
	_, _ = reply.Close(), client.Close()
	<-detached
	server.CloseIdle()

	go func() {
		_, _ = io.WriteString(ours, "ping")
		ours.Close()
	}()
	if got, err := io.ReadAll(tunnel); string(got) != "ping" || err != nil || len(served) > 0 {
		t.Errorf("got %q and %v, and ServeConn has returned %d times", got, err, len(served))
	}
	tunnel.Close()
	ended()
	if err := <-served; err != nil {
		t.Error(err)
	}
}
