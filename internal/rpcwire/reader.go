package rpcwire

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
)

// readSize is the first buffer for a run of frames. It doubles each time that one frame fills it.
const readSize = 16 << 10

// A Reader takes frames from a connection, for one goroutine, under the connection's read deadline.
// It holds no buffer while it waits between frames, and never much more than has arrived.
//
// Its errors are io.EOF between frames, io.ErrUnexpectedEOF inside one, those that wrap ErrProtocol,
// and the connection's own. All are final, except that Header and Rest may be tried again after a timeout.
type Reader struct {
	source io.Reader
	waiter stream.ReadWaiter // nil if the source is none
	limit  int
	header Header
	buffer *buffer.Buffer
	unread []byte // part of buffer
	grown  atomic.Int64
}

// NewReader returns a reader that refuses payloads of over limit bytes, or over MaxPayload.
func NewReader(source io.Reader, limit int) *Reader {
	waiter, _ := source.(stream.ReadWaiter)
	return &Reader{source: source, waiter: waiter, limit: min(limit, MaxPayload)}
}

// Next reads a whole frame. Its Body is valid until the reader's next call.
func (r *Reader) Next() (Frame, error) {
	if _, err := r.Header(); err != nil {
		return Frame{}, err
	}
	return r.Rest()
}

// Header reads and checks the next frame's header. Rest or Skip must follow.
func (r *Reader) Header() (header Header, err error) {
	if err = r.need(HeaderSize); err == nil {
		header, err = parseHeader(r.unread, r.limit)
	}
	r.header = header
	return header, err
}

// Rest completes the frame that Header began. Its Body is valid until the reader's next call.
func (r *Reader) Rest() (Frame, error) {
	h := r.header
	end := HeaderSize + h.Length
	size := end
	if h.Flags&HasChecksum != 0 {
		size += checksumSize
	}
	if err := r.need(size); err != nil {
		return Frame{}, err
	}
	whole := r.take(size)
	if size > end {
		if err := verify(crc32.ChecksumIEEE(whole[:end]), whole[end:]); err != nil {
			return Frame{}, err
		}
	}
	f := Frame{ID: h.ID, Type: h.Type, Flags: h.Flags, Method: h.Method, Body: whole[HeaderSize:end:end]}
	if h.Flags&HasTimeout != 0 {
		f.Timeout = time.Duration(binary.LittleEndian.Uint32(f.Body)) * time.Millisecond
		f.Body = f.Body[timeoutSize:]
	}
	return f, nil
}

// Skip is Rest for a frame that nobody wants: it verifies any checksum, and takes no more memory.
func (r *Reader) Skip() error {
	var sum uint32
	checked := r.header.Flags&HasChecksum != 0
	for left := HeaderSize + r.header.Length; left > 0; {
		if err := r.need(1); err != nil {
			return insideFrame(err)
		}
		piece := r.take(min(left, len(r.unread)))
		left -= len(piece)
		if checked {
			sum = crc32.Update(sum, crc32.IEEETable, piece)
		}
	}
	if !checked {
		return nil
	}
	if err := r.need(checksumSize); err != nil {
		return insideFrame(err)
	}
	return verify(sum, r.take(checksumSize))
}

// Buffered returns how many bytes have arrived and not been taken as frames.
func (r *Reader) Buffered() int { return len(r.unread) }

// Held returns the size of the reader's buffer, if a frame has made that grow. Any goroutine may call it.
func (r *Reader) Held() int { return int(r.grown.Load()) }

// Release gives back the reader's buffer, with whatever was unread.
func (r *Reader) Release() {
	if r.buffer != nil {
		if cap(r.buffer.B) > readSize {
			r.grown.Store(0)
		}
		releaseSpace(r.buffer)
	}
	r.buffer, r.unread = nil, nil
}

// need waits for n unread bytes. Bytes that were taken become invalid.
func (r *Reader) need(n int) error {
	for len(r.unread) < n {
		if len(r.unread) == 0 {
			r.Release()
			if r.waiter != nil {
				if err := r.waiter.WaitReadable(); err != nil {
					return err
				}
			}
			r.buffer = buffer.Get(readSize)
			r.unread = r.buffer.B
		} else if len(r.unread) == cap(r.unread) {
			r.makeRoom(n)
		}
		count, err := r.source.Read(r.unread[len(r.unread):cap(r.unread)])
		r.unread = r.unread[:len(r.unread)+count]
		if count == 0 && err != nil {
			if len(r.unread) > 0 {
				return insideFrame(err)
			}
			return err
		}
	}
	return nil
}

// makeRoom trusts what has arrived, and not the n bytes that the peer has announced.
func (r *Reader) makeRoom(n int) {
	if len(r.unread) < cap(r.buffer.B) {
		r.unread = append(r.buffer.B, r.unread...)
		return
	}
	larger := getSpace(min(n, 2<<(bits.Len(uint(len(r.unread)))-1)))
	r.unread = append(larger.B, r.unread...)
	releaseSpace(r.buffer)
	r.buffer = larger
	r.grown.Store(int64(cap(larger.B)))
}

func (r *Reader) take(n int) []byte {
	taken := r.unread[:n:n]
	r.unread = r.unread[n:]
	return taken
}

func verify(sum uint32, trailer []byte) error {
	if sum != binary.LittleEndian.Uint32(trailer) {
		return violation("a frame's checksum is wrong")
	}
	return nil
}

func insideFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
