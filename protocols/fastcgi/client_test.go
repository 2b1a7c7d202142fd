package fastcgi

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/fcgi"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

func TestBodiesOfAnySizeCrossAKeptConnectionToTheStandardServer(t *testing.T) {
	listener := listen(t)
	go func() {
		_ = fcgi.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusCreated)
			_, _ = io.Copy(w, r.Body)
		}))
	}()
	client := dial(t, listener.Addr(), Options{KeepConn: true})
	// The largest is more than the sockets hold, so it must stream both ways at once.
	for _, size := range []int{0, 1, smallBody, smallBody + 1, stdinSize + 1, 16 << 20} {
		for _, ready := range []bool{true, false} {
			body := strings.Repeat(rand.Text(), size/26+1)[:size]
			got := call(client, newPost(strings.NewReader(body), size, ready))
			if got.status != http.StatusCreated || got.body != body || got.err != nil || !client.Reusable() {
				t.Fatalf("%d bytes: got %d with %d bytes, %v; reusable: %t", size, got.status, len(got.body), got.err, client.Reusable())
			}
		}
	}
}

func TestAConnectionThatIsNotKeptClosesBeforeItsReplyIsRead(t *testing.T) {
	client, server := connected(t, Options{})
	must.Get(io.WriteString(server, stdout("\nbody")+endRecord))
	reply := must.Get(client.RoundTrip(newRequest("GET", "/"), message.CallOptions{}))
	_, err := io.ReadAll(server)
	body := must.Get(io.ReadAll(reply))
	if reply.Close(); err != nil || string(body) != "body" || client.Reusable() {
		t.Errorf("got %q, %v", body, err)
	}
	if err := call(client, newRequest("GET", "/")).err; !errors.Is(err, message.ErrNotSent) {
		t.Errorf("the next request got %v", err)
	}
}

func TestAHalfCloseFollowsTheWholeRequest(t *testing.T) {
	for _, r := range []*message.Request{newRequest("GET", "/"), newPost(strings.NewReader("a"), 1, false)} {
		client, server := connected(t, Options{HalfClose: true})
		go func() {
			sent, _ := io.ReadAll(server) // the reply tells
			_, _ = io.WriteString(server, stdout("\n"+string(sent[len(sent)-headerSize:]))+endRecord)
		}()
		if got := call(client, r); got.body != record(typeStdin, "", 0) || got.err != nil {
			t.Errorf("%s: got %+v", r.Method, got)
		}
	}
}

func TestABadBodyIsNeverEnded(t *testing.T) {
	errBroken := errors.New("broken")
	for _, ready := range []bool{true, false} {
		for name, body := range map[string]io.Reader{
			"short": strings.NewReader("abc"), "long": strings.NewReader("abcde"),
			"broken": io.MultiReader(strings.NewReader("abcd"), iotest.ErrReader(errBroken)),
		} {
			client, server := connected(t, Options{})
			err := call(client, newPost(body, 4, ready)).err
			client.Close()
			sent, _ := io.ReadAll(server) // it may end in a reset
			if err == nil || errors.Is(err, errBroken) != (name == "broken") || bytes.Contains(sent, []byte(record(typeStdin, "", 0))) {
				t.Errorf("%s: got %v, having sent %q", name, err, sent)
			}
		}
	}
}

func TestAnEarlyAnswerEndsTheUpload(t *testing.T) {
	client, server := connected(t, Options{KeepConn: true})
	must.Get(io.WriteString(server, stdout("Status: 413\n\nno")+endRecord))
	silent, _ := io.Pipe()
	if got := call(client, newPost(silent, 9, false)); got.status != 413 || got.body != "no" || got.err != nil || client.Reusable() {
		t.Errorf("got %+v; reusable: %t", got, client.Reusable())
	}
}

func TestASilentServerIsLeftByTimeoutOrCancel(t *testing.T) {
	for _, r := range []*message.Request{newRequest("GET", "/"), newPost(strings.NewReader("a"), 1, false)} {
		client, _ := connected(t, Options{})
		_, err := client.RoundTrip(r, message.CallOptions{ResponseTimeout: time.Millisecond})
		if !errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, message.ErrNoReply) {
			t.Errorf("%s: got %v", r.Method, err)
		}
	}
	for want, leave := range map[error]func(*message.Request, message.Reply){
		os.ErrDeadlineExceeded: func(r *message.Request, _ message.Reply) { r.SetStallTimeout(time.Millisecond) },
		message.ErrClientGone:  func(r *message.Request, _ message.Reply) { go r.Cancel(message.ErrClientGone) },
		errInterrupted:         func(_ *message.Request, reply message.Reply) { go reply.Interrupt() },
	} {
		client, server := connected(t, Options{KeepConn: true})
		must.Get(io.WriteString(server, stdout("\n")))
		r := newRequest("GET", "/")
		reply := must.Get(client.RoundTrip(r, message.CallOptions{}))
		leave(r, reply)
		_, err := reply.Next()
		if reply.Close(); !errors.Is(err, want) || client.Reusable() {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
