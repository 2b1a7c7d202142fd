package http2

import (
	"encoding/binary"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/clock"
)

const (
	// fullOutput is how much may be queued before streams wait.
	fullOutput = 48 << 10
	// maxBacklog is how much may be queued of control frames, which wait for nothing. It is several times
	// the answers to all that a peer may send at once.
	maxBacklog = 128 << 10
	// flagsOffset is where a frame's header has its flags.
	flagsOffset = 4
)

// An output queues a connection's frames, and is the task that writes them. So nobody else waits for
// the socket, and the frames of many streams share a write. It needs the connection's lock.
type output struct {
	conn    *conn
	task    func()         // run, made once since a method value allocates
	queued  *buffer.Buffer // nil when empty
	backlog int            // how much of queued is control frames
	batch   uint64         // counts the times that queued was taken
	writing bool           // the task is running or due
	emptied bool           // the peer has been told that our dynamic table is empty
	closed  chan struct{}  // closed after the last write
}

func (o *output) size() int {
	if o.queued == nil {
		return 0
	}
	return len(o.queued.B)
}

// Write queues p for the Framer.
func (o *output) Write(p []byte) (int, error) {
	if o.conn.err == nil {
		o.queued, o.backlog = extend(o.queued, p), o.backlog+len(p)
		o.schedule()
	}
	return len(p), nil
}

// extend appends to a buffer, which may be nil, and moves to a larger one from the pool if need be.
func extend(b *buffer.Buffer, p []byte) *buffer.Buffer {
	b = withRoom(b, len(p))
	b.B = append(b.B, p...)
	return b
}

func withRoom(b *buffer.Buffer, n int) *buffer.Buffer {
	const least = 4 << 10
	if b == nil {
		return buffer.Get(max(n, least))
	}
	return b.Grow(n)
}

// frame queues one frame of a message. The Framer would copy it twice, and keep a buffer of its size.
func (o *output) frame(kind http2.FrameType, flags http2.Flags, id uint32, payload []byte) {
	o.queued = withRoom(o.queued, frameHeaderSize+len(payload))
	b := binary.BigEndian.AppendUint32(o.queued.B, uint32(len(payload))<<8|uint32(kind))
	b = binary.BigEndian.AppendUint32(append(b, byte(flags)), id)
	o.queued.B = append(b, payload...)
	o.schedule()
}

// block queues a header block that newBlock began.
func (o *output) block(id uint32, block []byte, last bool) {
	if o.emptied {
		block = block[len(emptyTable):]
	}
	o.emptied = true
	kind, flags := http2.FrameHeaders, http2.Flags(0)
	if last {
		flags = http2.FlagHeadersEndStream
	}
	for len(block) > maxFrameSize {
		o.frame(kind, flags, id, block[:maxFrameSize])
		kind, flags, block = http2.FrameContinuation, 0, block[maxFrameSize:]
	}
	o.frame(kind, flags|http2.FlagHeadersEndHeaders, id, block)
}

func (o *output) schedule() {
	if !o.writing {
		o.writing = true
		o.start()
	}
}

// start lets other streams add their frames first, if there are any.
func (o *output) start() {
	if c := o.conn; len(c.streams) > 1 {
		c.tasks.GoLater(o.task)
	} else {
		c.tasks.Go(o.task)
	}
}

// run writes until nothing is queued, and ends the sending side if the connection is over.
func (o *output) run() {
	c := o.conn
	c.mu.Lock()
	for o.queued != nil {
		o.writeBatch()
	}
	over, linger := c.err != nil, lingerTime
	if c.replyInFlight {
		linger = c.side.timeouts().Stall
	}
	o.writing = over // the last run stays the last
	c.mu.Unlock()
	if over {
		_ = c.socket.CloseWrite() // the connection is closed next either way
		_ = c.socket.SetReadDeadline(clock.After(linger))
		close(o.closed)
	}
}

// writeBatch lets go of the lock while it writes.
func (o *output) writeBatch() {
	c, batch := o.conn, o.queued
	o.queued, o.backlog = nil, 0
	o.batch++
	c.wakeBlocked()
	if c.err == nil {
		_ = c.socket.SetWriteDeadline(clock.After(c.side.timeouts().Stall)) // the write reports a dead connection
	}
	c.mu.Unlock()
	_, err := c.socket.Write(batch.B)
	batch.Release()
	if err != nil {
		_ = c.socket.Abort()
	}
	c.mu.Lock()
	if err != nil {
		c.end(err)
	}
}
