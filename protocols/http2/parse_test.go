package http2

import (
	"bytes"
	"flag"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

func seeded(t *testing.T, property func(*rapid.T)) {
	if seed := os.Getenv("RAPID_SEED"); seed != "" {
		_ = flag.Set("rapid.seed", seed)
	}
	rapid.Check(t, property)
}

func TestAnEncodedRequestParsesToItself(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		sent := newGet(rapid.StringMatching(`/[a-z/?%=]{0,300}`).Draw(t, "target"))
		for range rapid.IntRange(0, 20).Draw(t, "fields") {
			sent.Header.Add(rapid.StringMatching(`Accept|ETag|Via|X-[A-Za-z]{1,200}`).Draw(t, "name"),
				strings.Repeat(rapid.StringMatching(`[!-~]{0,9}`).Draw(t, "value"), rapid.IntRange(0, 300).Draw(t, "repeats")))
		}
		block := newSection(true, maxPseudoSize)
		defer block.release()
		if !new(decoder).decode(encodeRequest(sent, "https").B, nil, block) {
			t.Fatal("the block cannot be decoded")
		}
		var got message.Request
		if fault := block.parseRequest(&got); fault != nil {
			t.Fatal(fault)
		}
		same := func(a, b message.Field) bool { return a.Is(string(b.Name)) && bytes.Equal(a.Value, b.Value) }
		if !bytes.Equal(got.Target, sent.Target) || !slices.EqualFunc(got.Header.Fields, sent.Header.Fields, same) {
			t.Fatalf("got %q with %q", got.Target, got.Header.Fields)
		}
	})
}

// A recording is a connection that plays its input and then ends.
type recording struct {
	net.Conn
	input io.Reader
}

func (r recording) Read(p []byte) (int, error)     { return r.input.Read(p) }
func (recording) Write(p []byte) (int, error)      { return len(p), nil }
func (recording) SetReadDeadline(time.Time) error  { return nil }
func (recording) SetWriteDeadline(time.Time) error { return nil }

// FuzzServer checks that any frames leave the server able to finish, and that no request which reaches a
// handler could split an HTTP/1.1 head.
func FuzzServer(f *testing.F) {
	var seed bytes.Buffer
	client := &raw{Framer: http2.NewFramer(&seed, nil)}
	_ = client.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1})
	client.head(1, false, get("content-length", "2", "cookie", "a=b")...)
	_ = client.WriteDataPadded(1, false, []byte("ab"), []byte{0})
	client.head(1, true, "sum", "1")
	_ = client.WriteWindowUpdate(1, 1)
	_ = client.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, PadLength: 1, Priority: http2.PriorityParam{StreamDep: 1}})
	_ = client.WriteContinuation(3, true, encode(get()...))
	_ = client.WriteRSTStream(3, http2.ErrCodeCancel)
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, frames []byte) {
		handled := make(chan struct{}, len(frames))
		server := &Server{Panicked: func(value any) { t.Error(value) }}
		server.Handler = message.HandlerFunc(func(w message.ResponseWriter, r *message.Request) {
			handled <- struct{}{}
			for _, field := range append(r.Header.Fields, message.Field{Name: slices.Concat([]byte(r.Method), r.Target, r.Host)}) {
				if bytes.ContainsAny(field.Name, " \r\n\x00") || bytes.ContainsAny(field.Value, "\r\n\x00") || field.Is("transfer-encoding") {
					t.Errorf("the handler got %q", field)
				}
			}
			if _ = w.WriteHead(&message.Response{Status: http.StatusOK, Length: r.Length}); r.Body != nil {
				pass(w, r.Body)
			}
		})
		conn, _ := net.Pipe()
		_ = server.ServeConn(recording{conn, io.MultiReader(strings.NewReader(http2.ClientPreface), bytes.NewReader(frames), briefWait(handled))})
	})
}

// FuzzClient checks that any frames end a call, and that no reply which reaches the caller could split
// an HTTP/1.1 head.
func FuzzClient(f *testing.F) {
	var seed bytes.Buffer
	server := &raw{Framer: http2.NewFramer(&seed, nil)}
	server.head(1, false, ":status", "103", "Link", " </a>", "connection", "a", "content-length", "0, 0")
	server.head(1, false, ":status", "200", "content-length", "2")
	_ = server.WriteDataPadded(1, false, []byte("ab"), []byte{0})
	server.head(1, true, "sum", "1")
	_ = server.WriteGoAway(1, http2.ErrCodeNo, nil)
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, frames []byte) {
		near, far := net.Pipe()
		server := newRaw(t, far)
		go func() {
			defer far.Close()
			_ = server.WriteSettings()
			_, err := io.ReadFull(far, make([]byte, len(http2.ClientPreface)))
			for asked := false; err == nil && !asked; {
				var frame http2.Frame
				frame, err = server.ReadFrame()
				_, asked = frame.(*headFrame)
			}
			go io.Copy(io.Discard, far) //nolint:errcheck // it ends with the pipe
			_, _ = far.Write(frames)
		}()
		client := must.Get(NewClientConn(t.Context(), near, "http"))
		defer client.Close()
		reply, err := client.RoundTrip(newGet("/"), message.CallOptions{})
		if err != nil {
			return
		}
		defer reply.Close()
		for _, field := range reply.Head().Header.Fields {
			if bytes.ContainsAny(field.Name, " \r\n\x00") || bytes.ContainsAny(field.Value, "\r\n\x00") {
				t.Errorf("the caller got %q", field)
			}
		}
		if size, err := io.Copy(io.Discard, reply); err == nil && size > 0 && reply.Head().Length >= 0 && size != reply.Head().Length {
			t.Errorf("%d bytes passed for a length of %d", size, reply.Head().Length)
		}
	})
}

// A briefWait puts off the end of input, which would cancel requests before their handlers start.
type briefWait <-chan struct{}

func (handled briefWait) Read([]byte) (int, error) {
	select {
	case <-handled:
	case <-time.After(time.Millisecond):
	}
	return 0, io.EOF
}
