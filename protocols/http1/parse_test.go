package http1

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

// A recording is a connection that plays text in pieces, and discards what is written.
type recording struct {
	stream.Conn
	text  string
	piece int
}

func (r *recording) Read(p []byte) (int, error) {
	n := copy(p[:min(len(p), r.piece)], r.text)
	if r.text = r.text[n:]; n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (*recording) Write(p []byte) (int, error)      { return len(p), nil }
func (*recording) WaitReadable() error              { return nil }
func (*recording) Abort() error                     { return nil }
func (*recording) Close() error                     { return nil }
func (*recording) SetDeadline(time.Time) error      { return nil }
func (*recording) SetReadDeadline(time.Time) error  { return nil }
func (*recording) SetWriteDeadline(time.Time) error { return nil }

// A reading is all that a parser made of a message.
type reading struct{ start, fields, body, failure string }

func (r reading) withBody(body io.Reader) reading {
	text, err := io.ReadAll(body)
	if r.body = string(text); err != nil {
		r.failure = err.Error()
	}
	return r
}

func readAsRequest(conn net.Conn) reading {
	x := newExchange(&serverConn{server: &Server{}, in: input{conn: stream.From(conn)}})
	defer x.release()
	if err := x.readRequest(); err != nil {
		return reading{failure: err.Error()}
	}
	r := &x.request
	return reading{start: fmt.Sprint(r.Method, r.Length), fields: fmt.Sprintf("%q %q %q", r.Host, r.Target, r.Header.Fields)}.withBody(&x.body)
}

func readAsResponse(conn net.Conn) reading {
	reply, err := NewClientConn(conn).RoundTrip(newGet(), message.CallOptions{})
	if err != nil {
		return reading{failure: err.Error()}
	}
	defer reply.Close()
	for _, field := range reply.Head().Header.Fields {
		if bytes.ContainsAny(field.Name, " :\r\n\x00") || bytes.ContainsAny(field.Value, "\r\n\x00") || field.Is("Content-Length") {
			panic(fmt.Sprintf("the field %q could split a head", field))
		}
	}
	return reading{start: fmt.Sprint(reply.Head().Status), fields: fmt.Sprintf("%q", reply.Head().Header.Fields)}.withBody(reply)
}

type failer interface{ Fatalf(string, ...any) }

func readSplit(t failer, read func(net.Conn) reading, text string, piece int) reading {
	whole, split := read(&recording{text: text, piece: len(text)}), read(&recording{text: text, piece: piece})
	if whole != split {
		t.Fatalf("whole: %q\nin pieces of %d: %q", whole, piece, split)
	}
	return whole
}

// checkRequest also holds what both parsers accept to be the same request. Each refuses a little that
// RFC 9112 allows or that is harmless, and the other takes.
func checkRequest(t failer, text string, piece int) {
	ours := readSplit(t, readAsRequest, text, piece)
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
	if ours.failure != "" || err != nil {
		return
	}
	theirs := reading{start: fmt.Sprint(r.Method, r.ContentLength), fields: ours.fields}.withBody(r.Body)
	if theirs.failure == "" && theirs != ours {
		t.Fatalf("ours: %q\nnet/http: %q", ours, theirs)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(post+"Content-Length: 2\r\nConnection: a\r\nA: b\r\n\r\nhi", uint8(0))
	f.Add("\nPOST / HTTP/1.1\nHost: [::1%25a]\nContent-Length: 2\n\nhi", uint8(0))
	for request := range refusedRequests {
		f.Add(request[:min(len(request), 200)], uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, piece uint8) { checkRequest(t, text, int(piece)+1) })
}

func FuzzChunks(f *testing.F) {
	f.Add("2 ; a=\"b\\\"\";c\r\nhi\r\n0\r\nA: b\r\n\r\n", uint8(0))
	f.Fuzz(func(t *testing.T, text string, piece uint8) { checkRequest(t, chunked+text, int(piece)+1) })
}

func FuzzResponse(f *testing.F) {
	f.Add("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n", uint8(0))
	f.Add("\nHTTP/1.0  200\nA : b\n c\nContent-Length: 1, 1\nTransfer-Encoding: chunked\n\n01 ;\na\n0\nd\n\n", uint8(0))
	f.Fuzz(func(t *testing.T, text string, piece uint8) { readSplit(t, readAsResponse, text, int(piece)+1) })
}

func TestAnySplitOfAMessageReadsAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 40), 0, 4).Draw(t, "pieces")
		body := string(bytes.Join(pieces, nil))
		rest := rapid.StringMatching(`(X[a-c-]{0,3}:[ -~\t]{0,20}\r\n){0,4}`).Draw(t, "fields")
		if rapid.Bool().Draw(t, "chunked") {
			rest += "Transfer-Encoding: chunked\r\n\r\n"
			for _, piece := range pieces {
				rest += fmt.Sprintf("%x;a=b\r\n%s\r\n", len(piece), piece)
			}
			rest += "0\r\nA: b\r\n\r\n"
		} else {
			rest += fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body)
		}
		size := rapid.IntRange(1, 30).Draw(t, "size")
		for _, got := range []reading{readSplit(t, readAsRequest, post+rest, size), readSplit(t, readAsResponse, "HTTP/1.1 200 OK\r\n"+rest, size)} {
			if got.failure != "" || got.body != body {
				t.Fatalf("got %q, want the body %q", got, body)
			}
		}
		damaged := []byte(rest)
		damaged[rapid.IntRange(0, len(rest)-1).Draw(t, "place")] = rapid.SampledFrom([]byte("\r\n\x00 :;,0f")).Draw(t, "byte")
		checkRequest(t, post+string(damaged), size)
		readSplit(t, readAsResponse, "HTTP/1.1 200 OK\r\n"+string(damaged), size)
	})
}
