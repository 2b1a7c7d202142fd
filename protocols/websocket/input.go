package websocket

import (
	"errors"
	"io"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/internal/wsframe"
)

const readSize = 16 << 10

// An input is the receiving side of a connection. It holds no buffer while it waits between frames.
// What it returns is valid until the next call.
type input struct {
	conn   stream.Conn
	buffer *buffer.Buffer
	unread []byte // part of buffer
}

// head returns as much of the next frame as the checker needs.
func (in *input) head() ([]byte, error) {
	if len(in.unread) == 0 {
		in.release()
		if err := in.conn.WaitReadable(); err != nil {
			return nil, cutShort(err)
		}
	}
	for {
		if size := wsframe.HeadSize(in.unread); size <= len(in.unread) {
			return in.take(size), nil
		}
		if err := in.fill(); err != nil {
			return nil, err
		}
	}
}

// piece returns at most limit bytes.
func (in *input) piece(limit int64) ([]byte, error) {
	if len(in.unread) == 0 {
		if err := in.fill(); err != nil {
			return nil, err
		}
	}
	return in.take(int(min(limit, int64(len(in.unread))))), nil
}

// drain discards everything until the input ends or fails.
func (in *input) drain() {
	for in.unread = nil; in.fill() == nil; {
		in.unread = nil
	}
}

func (in *input) take(n int) []byte {
	taken := in.unread[:n]
	in.unread = in.unread[n:]
	return taken
}

// fill does not call WaitReadable, after which some connections yield a single byte.
func (in *input) fill() error {
	if in.buffer == nil {
		in.buffer = buffer.Get(readSize)
	}
	room := in.buffer.B[:readSize]
	kept := copy(room, in.unread)
	n, err := in.conn.Read(room[kept:])
	if in.unread = room[:kept+n]; n > 0 {
		return nil
	}
	return cutShort(err)
}

func (in *input) release() {
	if in.buffer != nil {
		in.buffer.Release()
	}
	in.buffer, in.unread = nil, nil
}

// cutShort keeps the end of input from looking clean: only a close frame ends a WebSocket.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
