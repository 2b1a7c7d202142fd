package http2

import (
	"cmp"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

// A flow is one stream, on either side. This file has its life and its sending half; as a
// message.Body it is the receiving half. Flows are pooled with their exchanges and calls.
type flow struct {
	readable, sendable gate
	chunks             []*buffer.Buffer // what has arrived; none is empty
	trailer            message.Header
	flowState
}

// flowState is the part of a flow that starts from zero each time.
type flowState struct {
	conn    *conn
	id      uint32
	request *message.Request // keeps the stall timeout
	owner   flowOwner
	err     error // why the stream closed early
	held    int   // bytes of memory kept for it

	// Sending.
	sendWindow int64
	hunger     hunger
	blocked    bool // it is among the connection's blocked
	sent       bool // END_STREAM has been queued
	lastData   struct {
		batch uint64
		flags int // the offset in that batch; zero if the stream's latest frame is not DATA
	}

	// Receiving.
	window    streamWindow
	queued    int   // bytes in chunks
	expected  int64 // what is left of the declared length, or message.UnknownLength
	headed    bool  // the final head has arrived
	isReply   bool  // its trailer may be mended
	bodiless  bool  // it is a reply that can have no body, so data is discarded
	received  bool  // END_STREAM has arrived
	holdsLast bool  // a body of declared length is not handed over whole before END_STREAM
	readErr   error // follows the chunks; once it is set, data is discarded
	lent      *buffer.Buffer
	unread    []byte // part of lent
	unpaid    int    // what lent still takes of the windows
}

// A flowOwner is the exchange or the call that a flow belongs to.
type flowOwner interface {
	// beforeWait is called, with the lock, when the body's reader is about to wait.
	beforeWait()
	// admitTrailer reports, with the lock, whether there is room for a trailer.
	admitTrailer(size int) bool
	// explain turns a failure into what the body's reader is told. It is called without the lock.
	explain(err error) error
}

func (f *flow) open(id uint32) {
	c := f.conn
	f.id, f.sendWindow, f.window.left, f.window.size = id, c.peerWindow, c.windows.first, c.windows.first
	c.streams[id], c.lastStream = f, id
}

func (f *flow) closed() bool { return f.err != nil || f.sent && f.received }

// fail closes the stream without a word to the peer. A body that has arrived whole stays readable.
func (f *flow) fail(cause error) {
	if f.closed() {
		return
	}
	delete(f.conn.streams, f.id)
	f.err = f.conn.side.onFailure(f, cause)
	if !f.received {
		f.readErr = cmp.Or(f.readErr, f.err)
	}
	f.readable.open()
	f.sendable.open()
}

// reset closes the stream and tells the peer, unless it has closed already.
func (f *flow) reset(code http2.ErrCode, cause error) {
	if f.id != 0 && !f.closed() {
		_ = f.conn.framer.WriteRSTStream(f.id, code)
	}
	f.fail(cause)
}

// release gives back all that a closed stream has borrowed.
func (f *flow) release() {
	f.stopReading(sending.ErrEnded)
	f.returnLent()
	f.trailer.Reset()
	f.hold(-f.held)
}

// hold notes that n more bytes are kept for the stream, and tells its request of what is unusual.
func (f *flow) hold(n int) {
	const usual = 8 << 10
	before := max(f.held, usual)
	if f.held += n; max(f.held, usual) != before {
		f.request.Hold(max(f.held, usual) - before)
	}
}

// widen reports whether the window stays within its limit.
func (f *flow) widen(increment int64) bool {
	if f.sendWindow <= 0 {
		f.sendable.open()
	}
	f.sendWindow += increment
	return f.sendWindow <= maxWindow
}

// awaitRoom waits until a frame may be queued and, for data, until both windows are open. Its caller
// keeps size bytes meanwhile.
func (f *flow) awaitRoom(data bool, size int) error {
	// A larger piece is most likely shared, as a fixed reply or a message of the hub is.
	const maxOwnPiece = 64 << 10
	c, size := f.conn, min(size, maxOwnPiece)
	f.request.NoteProgress()
	for f.err == nil && c.err == nil { // a call that has no stream yet is not failed with its connection
		if !data || f.sendWindow > 0 {
			if c.out.size() < fullOutput && (!data || c.sendWindow > 0) {
				break
			}
			c.block(f)
		}
		f.hold(size)
		alive := f.awaitWindow()
		if c.unblock(f); !alive {
			f.reset(http2.ErrCodeCancel, errStalled)
		}
		f.hold(-size)
	}
	return f.err
}

// hasRoomFor reports whether so much data can be queued without waiting.
func (f *flow) hasRoomFor(size int) bool {
	c := f.conn
	return size == 0 || int64(size) <= min(f.sendWindow, c.sendWindow) && c.out.size() < fullOutput &&
		(size <= maxFrameSize || c.out.size()+size < fullOutput)
}

func (f *flow) sendBlock(block []byte, last bool) error {
	if err := f.awaitRoom(false, len(block)); err != nil {
		return err
	}
	f.queueBlock(block, last)
	return nil
}

func (f *flow) queueBlock(block []byte, last bool) {
	f.conn.out.block(f.id, block, last)
	f.conn.allowances.sentHead()
	if f.lastData.flags = 0; last {
		f.markSent()
	}
}

func (f *flow) sendData(data []byte) error {
	c, whole := f.conn, len(data)
	if whole > 0 && int64(whole+progressRate) <= min(f.sendWindow, c.sendWindow) {
		f.hunger = hunger{} // the peer is ahead of us
	}
	for len(data) > 0 {
		if err := f.awaitRoom(true, whole); err != nil {
			return err
		}
		n := min(int64(len(data)), maxFrameSize, f.sendWindow, c.sendWindow)
		f.sendWindow -= n
		c.sendWindow -= n
		f.hunger.moved += int(n)
		f.lastData.batch, f.lastData.flags = c.out.batch, c.out.size()+flagsOffset
		c.out.frame(http2.FrameData, 0, f.id, data[:n])
		c.allowances.sentData(int(n))
		data = data[n:]
	}
	return f.err
}

// sendEnd ends the body. trailer may be nil.
func (f *flow) sendEnd(trailer *message.Header) error {
	out := &f.conn.out
	switch {
	case f.err != nil:
		return f.err
	case trailer != nil && len(trailer.Fields) > 0:
		block := newBlock(trailer.Fields, 0)
		defer block.Release()
		block.B, _ = appendFields(block.B, trailer.Fields)
		return f.sendBlock(block.B, true)
	case f.lastData.flags != 0 && f.lastData.batch == out.batch:
		// The last DATA frame has not left yet, so it can carry the flag.
		out.queued.B[f.lastData.flags] |= byte(http2.FlagDataEndStream)
	default:
		out.frame(http2.FrameData, http2.FlagDataEndStream, f.id, nil)
	}
	f.markSent()
	return nil
}

func (f *flow) markSent() {
	if f.sent = true; f.received {
		delete(f.conn.streams, f.id)
	}
}
