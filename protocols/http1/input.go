package http1

import (
	"bytes"
	"net"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
)

// Buffer sizes. A reply's first read is large because its body usually comes with it.
const (
	requestReadSize = 4 << 10
	replyReadSize   = 32 << 10
	bulkSize        = 64 << 10
	minimumRoom     = 512
)

// longAgo is a deadline that ends a wait at once.
var longAgo = time.Unix(1, 0)

// An input is the receiving side of a connection. It borrows a buffer only once bytes have arrived.
type input struct {
	conn   stream.Conn
	buffer *buffer.Buffer
	unread []byte // part of buffer; consumers slice it from the front
}

// fill adds to unread under the read deadline. Bytes that were taken earlier become invalid.
func (in *input) fill(size int) error {
	if len(in.unread) == 0 {
		in.release()
		if lender, ok := in.conn.(stream.Lender); ok {
			var err error
			in.buffer, in.unread, err = lender.ReadBuffer()
			return err
		}
		if err := in.conn.WaitReadable(); err != nil {
			return err
		}
	}
	if cap(in.unread)-len(in.unread) < minimumRoom {
		next := buffer.Get(max(size, 2*len(in.unread)))
		moved := append(next.B, in.unread...)
		in.release()
		in.buffer, in.unread = next, moved
	}
	n, err := in.conn.Read(in.unread[len(in.unread):cap(in.unread)])
	in.unread = in.unread[:len(in.unread)+n]
	if n > 0 {
		return nil
	}
	return err
}

func (in *input) take(n int) []byte {
	taken := in.unread[:n:n]
	in.unread = in.unread[n:]
	return taken
}

// skipEmptyLines takes up to limit of them off the front, and returns how many it took.
func (in *input) skipEmptyLines(limit int) (count int) {
	for ; count < limit && len(in.unread) > 0 && in.unread[0] <= '\r'; count++ {
		rest, empty := bytes.CutPrefix(bytes.TrimPrefix(in.unread, []byte("\r")), []byte("\n"))
		if !empty {
			break
		}
		in.unread = rest
	}
	return count
}

// begun reports whether what skipEmptyLines has left is more than the start of another.
func (in *input) begun() bool { return len(in.unread) > 0 && string(in.unread) != "\r" }

// discard skips n bytes under the read deadline.
func (in *input) discard(n int64) error {
	for {
		n -= int64(len(in.take(int(min(n, int64(len(in.unread)))))))
		if n == 0 {
			return nil
		}
		if err := in.fill(bulkSize); err != nil {
			return err
		}
	}
}

// release gives the buffer back, with whatever is unread.
func (in *input) release() {
	if in.buffer != nil {
		in.buffer.Release()
	}
	in.buffer, in.unread = nil, nil
}

// takeover hands the connection on without deadlines. The result is a stream.Conn.
func (in *input) takeover() (net.Conn, error) {
	defer in.release()
	if err := in.conn.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	return stream.Prepend(in.conn, bytes.Clone(in.unread)), nil
}
