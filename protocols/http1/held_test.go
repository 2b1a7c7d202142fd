package http1

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cutwater/cutwater/protocols/message"
)

func TestARequestIsToldOfALargeHead(t *testing.T) {
	for size, want := range map[int]bool{100: false, 50_000: true} {
		synctest.Test(t, func(t *testing.T) {
			holdings := make(chan int, 1)
			readResponse(piped(t, func(_ message.ResponseWriter, r *message.Request) {
				held, _ := r.Held()
				holdings <- held
			}, get+"X: "+strings.Repeat("a", size)+"\r\n\r\n"))
			if held := <-holdings; held > size != want || !want && held != 0 {
				t.Errorf("a field of %d bytes holds %d", size, held)
			}
		})
	}
}

// A cloggedConn accepts every write and never passes one on, as the engine's does within its buffers.
type cloggedConn struct {
	net.Conn
	accepted int
}

func (c *cloggedConn) Write(p []byte) (int, error) { c.accepted += len(p); return len(p), nil }

func (c *cloggedConn) Flush() error {
	_, err := c.Conn.Write([]byte{0})
	return err
}

// A pieceBody yields so many pieces of one size.
type pieceBody struct {
	message.Body
	left, size int
}

func (b *pieceBody) Next() ([]byte, error) {
	if b.left--; b.left < 0 {
		return nil, io.EOF
	}
	return make([]byte, b.size), nil
}
func (*pieceBody) Ready() bool              { return false }
func (*pieceBody) Interrupt()               {}
func (*pieceBody) Trailer() *message.Header { return nil }

func TestAnUploadQueuesOnlyWhatItCanBorrow(t *testing.T) {
	const pieces = 8
	for _, test := range []struct{ taken, size, want int }{
		{0, smallBody, pieces}, {message.Copies.Sum(), smallBody, 1}, {message.Copies.Sum(), smallBody / 4, 1},
	} {
		taken, size := test.taken, test.size
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			conn, r, done := &cloggedConn{Conn: near}, newGet(), make(chan struct{})
			r.Method, r.Peer, r.Length, r.Body = http.MethodPost, new(message.Peer), int64(pieces*size), &pieceBody{left: pieces, size: size}
			r.Borrow(message.Copies, taken)
			go func() { _, _ = NewClientConn(conn).RoundTrip(r, message.CallOptions{}); close(done) }()
			if synctest.Wait(); conn.accepted/size != test.want {
				t.Errorf("%d bytes are queued while others have borrowed %d", conn.accepted, taken)
			}
			far.Close()
			if <-done; !r.Borrow(message.Copies, message.Copies.Sum()-taken) {
				t.Error("the loan was not repaid")
			}
		})
	}
}
