package http2

import (
	"errors"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

// fetch reads a whole reply in the background.
func fetch(client *ClientConn, r *message.Request, options message.CallOptions) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		reply, err := client.RoundTrip(r, options)
		if err == nil {
			_, err = io.Copy(io.Discard, reply)
			reply.Close()
		}
		outcome <- err
	}()
	return outcome
}

func TestAFailureSaysWhetherTheServerMayHaveActed(t *testing.T) {
	for name, test := range map[string]struct {
		script func(*raw)
		want   error // nil is any other failure
	}{
		"refused":   {func(s *raw) { _ = s.WriteRSTStream(1, http2.ErrCodeRefusedStream) }, message.ErrNotSent},
		"gone away": {func(s *raw) { _ = s.WriteGoAway(0, http2.ErrCodeNo, nil) }, message.ErrNotSent},
		"closed":    {func(s *raw) { _ = s.WriteGoAway(1, http2.ErrCodeNo, nil); s.conn.Close() }, message.ErrNoReply},
		"reset":     {func(s *raw) { _ = s.WriteRSTStream(1, http2.ErrCodeInternal) }, nil},
		"malformed": {func(s *raw) { s.head(1, true, ":status", "200", "a", "b\r\nc: d") }, nil},
		"cut":       {func(s *raw) { s.head(1, false, ":status", "200"); _ = s.WriteRSTStream(1, http2.ErrCodeNo) }, nil},
		"short": {func(s *raw) {
			s.head(1, false, ":status", "200", "content-length", "2")
			_ = s.WriteData(1, true, []byte("a"))
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := scripted(t)
			outcome := fetch(client, newGet("/"), message.CallOptions{})
			next[*headFrame](server)
			test.script(server)
			err := await(t, outcome)
			if _, refused := errors.AsType[*message.Refusal](err); err == nil || refused {
				t.Fatalf("got %#v", err)
			}
			for _, kind := range []error{message.ErrNotSent, message.ErrNoReply} {
				if errors.Is(err, kind) != errors.Is(test.want, kind) {
					t.Errorf("got %v, want %v", err, test.want)
				}
			}
		})
	}
}

func TestASilentServerTimesOut(t *testing.T) {
	client, server := scripted(t)
	if err := await(t, fetch(client, newGet("/"), message.CallOptions{ResponseTimeout: time.Millisecond})); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("without a head: %v", err)
	}
	server.expect("", "CANCEL")
	r := newGet("/")
	r.SetStallTimeout(10 * time.Millisecond)
	outcome := fetch(client, r, message.CallOptions{})
	server.head(next[*headFrame](server).StreamID, false, ":status", "200")
	if err := await(t, outcome); !errors.Is(err, os.ErrDeadlineExceeded) || !client.Alive() {
		t.Errorf("without a body: %v", err)
	}
}

func TestSlotsFollowTheServersLimit(t *testing.T) {
	client, server := scripted(t, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1})
	if !client.Reserve() || client.Reserve() {
		t.Fatal("there is not exactly one slot")
	}
	outcome := fetch(client, newGet("/"), message.CallOptions{})
	next[*headFrame](server)
	_ = server.WriteGoAway(1, http2.ErrCodeNo, nil)
	server.head(1, true, ":status", "200")
	if err := await(t, outcome); err != nil || client.Alive() || client.Reserve() {
		t.Errorf("after GOAWAY: %v, alive %v", err, client.Alive())
	}
	must.Get(io.ReadAll(server.conn))
}

func TestUnreadRepliesHoldUpNoOther(t *testing.T) {
	body := make([]byte, 2*replyWindows.largest)
	client := connect(t, handle(t, func(w message.ResponseWriter, _ *message.Request) { _, _ = w.Write(body) }))
	for range maxStreams - 1 {
		defer must.Get(client.RoundTrip(newGet("/"), message.CallOptions{})).Close()
	}
	if err := await(t, fetch(client, newGet("/"), message.CallOptions{})); err != nil {
		t.Error(err)
	}
}

func TestAHeadReplyKeepsItsLength(t *testing.T) {
	client := connect(t, standardServer(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "7") }))
	r := newGet("/")
	r.Method = http.MethodHead
	reply := must.Get(client.RoundTrip(r, message.CallOptions{}))
	defer reply.Close()
	if body := must.Get(io.ReadAll(reply)); len(body) > 0 || reply.Head().Length != 7 {
		t.Errorf("got %q of %d", body, reply.Head().Length)
	}
}
