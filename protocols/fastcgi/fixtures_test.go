package fastcgi

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

const patience = 20 * time.Second

// record is written apart from appendHeader, so that the two check each other.
func record(kind byte, content string, padding int) string {
	header := binary.BigEndian.AppendUint16([]byte{1, kind, 0, 1}, uint16(len(content)))
	return string(append(header, byte(padding), 0)) + content + strings.Repeat("\xff", padding)
}

func stdout(text string) string { return record(typeStdout, text, 0) }

var endRecord = record(typeEnd, "\x00\x00\x00\x00\x00\x00\x00\x00", 0)

// newRequest takes names and values in turn.
func newRequest(method, target string, fields ...string) *message.Request {
	r := &message.Request{Method: method, Target: []byte(target), Host: []byte("app.test:8080")}
	for i := 0; i < len(fields); i += 2 {
		r.Header.Add(fields[i], fields[i+1])
	}
	r.SetStallTimeout(patience)
	return r
}

func newPost(body io.Reader, length int, ready bool) *message.Request {
	r := newRequest("POST", "/")
	r.Body, r.Length = &readerBody{Reader: body, ready: ready}, int64(length)
	return r
}

// A readerBody is a request's body. Interrupt closes its reader, if that can wait.
type readerBody struct {
	io.Reader
	ready bool
	room  [50_000]byte
}

func (b *readerBody) Next() ([]byte, error) {
	n, err := b.Read(b.room[:])
	return b.room[:n], err
}

func (b *readerBody) Ready() bool            { return b.ready }
func (*readerBody) Trailer() *message.Header { return nil }

func (b *readerBody) Interrupt() {
	if closer, ok := b.Reader.(io.Closer); ok {
		closer.Close()
	}
}

// A recording is a connection whose input comes in pieces of one size.
type recording struct {
	stream.Conn
	input string
	piece int
	sent  bytes.Buffer
}

func (c *recording) Read(p []byte) (int, error) {
	if c.input == "" {
		return 0, io.EOF
	}
	n := copy(p, c.input[:min(c.piece, len(c.input))])
	c.input = c.input[n:]
	return n, nil
}

func (c *recording) Write(p []byte) (int, error)    { return c.sent.Write(p) }
func (*recording) WaitReadable() error              { return nil }
func (*recording) Abort() error                     { return nil }
func (*recording) Close() error                     { return nil }
func (*recording) SetDeadline(time.Time) error      { return nil }
func (*recording) SetReadDeadline(time.Time) error  { return nil }
func (*recording) SetWriteDeadline(time.Time) error { return nil }

// An answer is all that a round trip gave.
type answer struct {
	status       int
	length       int64
	fields, body string
	err          error
}

func call(c *ClientConn, r *message.Request, params ...Param) (got answer) {
	reply, err := c.Call(r, message.CallOptions{ResponseTimeout: patience}, params)
	if err != nil {
		return answer{err: err}
	}
	defer reply.Close()
	head := reply.Head()
	for _, field := range head.Header.Fields {
		got.fields += string(field.Name) + "=" + string(field.Value) + ";"
	}
	body, err := io.ReadAll(reply)
	got.status, got.length, got.body, got.err = head.Status, head.Length, string(body), err
	return got
}

func replay(method, input string, piece int) answer {
	return call(NewClientConn(&recording{input: input, piece: piece}, Options{}), newRequest(method, "/"))
}

func listen(t *testing.T) net.Listener {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func dial(t *testing.T, address net.Addr, options Options) *ClientConn {
	c := NewClientConn(must.Get(net.Dial(address.Network(), address.String())), options)
	t.Cleanup(func() { c.Close() })
	return c
}

// connected returns a client, and the server's end of its connection.
func connected(t *testing.T, options Options) (*ClientConn, net.Conn) {
	listener := listen(t)
	client, server := dial(t, listener.Addr(), options), must.Get(listener.Accept())
	t.Cleanup(func() { server.Close() })
	must.Succeed(t, server.SetDeadline(time.Now().Add(patience)))
	return client, server
}
