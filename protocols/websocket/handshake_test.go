package websocket

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
)

// The key and its answer are the example of RFC 6455, section 1.3.
const (
	goodRequest = "GET / HTTP/1.1\r\nHost: site.example\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"
	goodAccept = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
)

func withField(head, field string) string {
	return strings.Replace(head, "\r\n\r\n", "\r\n"+field+"\r\n\r\n", 1)
}

// ask returns the head of Accept's answer.
func ask(request string, options Options) *http.Response {
	near, far := net.Pipe()
	defer near.Close()
	server := http1.Server{Handler: message.HandlerFunc(func(w message.ResponseWriter, r *message.Request) {
		if c, err := Accept(w, r, options); err == nil {
			_ = readAll(c)
		}
	})}
	go server.ServeConn(far) //nolint:errcheck // The answer shows it.
	must.Get(io.WriteString(near, request))
	return must.Get(http.ReadResponse(bufio.NewReader(near), nil)) //nolint:bodyclose // The pipe is closed.
}

func TestAcceptAnswersEachRequest(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(goodRequest, old, replacement, 1) }
	for _, c := range []struct {
		request      string
		status       int
		field, value string
	}{
		{goodRequest, 101, fieldAccept, goodAccept},
		{goodRequest, 101, "X-Ours", "yes"},
		{withField(goodRequest, fieldSubprotocol+": c\r\n"+fieldSubprotocol+": b, a"), 101, fieldSubprotocol, "a"},
		{withField(goodRequest, fieldSubprotocol+": c"), 101, fieldSubprotocol, ""},
		{withField(goodRequest, fieldExtensions+": permessage-deflate"), 101, fieldExtensions, ""},
		{edit("GET", "POST"), 405, "Allow", "GET"},
		{edit(": 13", ": 8"), 426, fieldVersion, "13"},
		{edit("Upgrade: websocket", "Upgrade: other"), 426, "Upgrade", "websocket"},
		{edit("HTTP/1.1", "HTTP/1.0"), 426, fieldAccept, ""},
		{edit("dGhl", ""), 400, fieldAccept, ""},
		{withField(goodRequest, "Content-Length: 1") + "x", 426, fieldAccept, ""},
	} {
		got := ask(c.request, Options{Subprotocols: []string{"a", "b"}, Header: http.Header{"X-Ours": {"yes"}}})
		if got.StatusCode != c.status || got.Header.Get(c.field) != c.value {
			t.Errorf("%q got %d %v", c.request, got.StatusCode, got.Header)
		}
	}
}

func TestOnlyTheHostsOwnAndListedOriginsGetIn(t *testing.T) {
	for origin, want := range map[string]int{
		"https://SITE.example": 101, "https://app.example": 101, "http://any.example:8443": 101,
		"http://app.example": 403, "https://site.example:444": 403, "https://site.example.other.example": 403, "null": 403, "": 403,
	} {
		request := withField(goodRequest, "Origin: "+origin)
		if got := ask(request, Options{Origins: []string{"https://app.example", "any.example:8443"}}).StatusCode; got != want {
			t.Errorf("%q got %d", origin, got)
		}
		if got := ask(request, Options{Origins: []string{"*"}}).StatusCode; got != 101 {
			t.Errorf("with * %q got %d", origin, got)
		}
	}
}

const goodReply = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: ANSWER\r\n\r\n"

// dialScripted dials a server that sends reply, with the right answer in place of ANSWER.
func dialScripted(ctx context.Context, reply string) (*Conn, error) {
	return Dial(ctx, "ws://site.example/", Options{Subprotocols: []string{"a"}, Dial: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			key := must.Get(http.ReadRequest(bufio.NewReader(far))).Header.Get(fieldKey)
			if reply != "" {
				_, _ = io.WriteString(far, strings.Replace(reply, "ANSWER", acceptValue([]byte(key)), 1))
			}
			_, _ = io.Copy(io.Discard, far)
		}()
		return near, nil
	}})
}

func TestDialSkipsInterimRepliesAndKeepsEarlyFrames(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := must.Get(dialScripted(ctx, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n"+withField(goodReply, fieldSubprotocol+": a")+"\x81\x02hi"))
	defer c.Abort()
	cancel()
	if kind, got, err := c.Read(); kind != Text || string(got) != "hi" || c.Subprotocol() != "a" || c.Write(Text, got) != nil {
		t.Errorf("got %q, %v, with subprotocol %q", got, err, c.Subprotocol())
	}
}

func TestDialRefusesABadAnswer(t *testing.T) {
	for reply, want := range map[string]string{
		"HTTP/1.1 302 Found\r\nLocation: /\r\nContent-Length: 0\r\n\r\n": "status 302",
		strings.Replace(goodReply, "ANSWER", goodAccept, 1):              "Accept is wrong",
		strings.Replace(goodReply, "websocket", "other", 1):              "another protocol",
		withField(goodReply, fieldExtensions+": permessage-deflate"):     "extension",
		withField(goodReply, fieldSubprotocol+": b"):                     "subprotocol",
	} {
		if _, err := dialScripted(t.Context(), reply); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", reply, err)
		}
	}
}

func TestDialRefusesOtherURLs(t *testing.T) {
	for _, address := range []string{"http://site.example/", "ws:///path", "ws://user@site.example/", "ws://%"} {
		_, err := Dial(t.Context(), address, Options{Dial: func(context.Context, string, string) (net.Conn, error) {
			t.Errorf("%s was dialled", address)
			return nil, net.ErrClosed
		}})
		if err == nil {
			t.Errorf("%s was taken", address)
		}
	}
}

func TestDialGivesUpOnASilentServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		if _, err := dialScripted(t.Context(), ""); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 30*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
