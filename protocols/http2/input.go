package http2

import (
	"io"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
)

// readSize holds the largest frame wherever the one before it ended.
const readSize = 32 << 10

// An input is the receiving side of a connection. It borrows a buffer only once bytes have arrived.
type input struct {
	conn   stream.Conn
	buffer *buffer.Buffer
	unread []byte // part of buffer
}

// need waits, under the read deadline, for n unread bytes. Bytes that were taken become invalid.
func (in *input) need(n int) error {
	for len(in.unread) < n {
		if len(in.unread) == 0 {
			in.release()
			if err := in.conn.WaitReadable(); err != nil {
				return err
			}
			in.buffer = buffer.Get(readSize)
			in.unread = in.buffer.B
		} else if cap(in.unread) < n {
			in.unread = append(in.buffer.B, in.unread...)
		}
		count, err := in.conn.Read(in.unread[len(in.unread):cap(in.unread)])
		if count == 0 && err != nil {
			return err
		}
		in.unread = in.unread[:len(in.unread)+count]
	}
	return nil
}

func (in *input) take(n int) []byte {
	taken := in.unread[:n:n]
	in.unread = in.unread[n:]
	return taken
}

// Read gives the Framer what need has gathered. It never waits.
func (in *input) Read(p []byte) (int, error) {
	if len(in.unread) == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	return copy(p, in.take(min(len(p), len(in.unread)))), nil
}

// discard skips input until it ends or fails, or limit bytes have gone.
func (in *input) discard(limit int) {
	for limit > 0 && in.need(1) == nil {
		limit -= len(in.take(len(in.unread)))
	}
}

func (in *input) release() {
	if in.buffer != nil {
		in.buffer.Release()
	}
	in.buffer, in.unread = nil, nil
}
