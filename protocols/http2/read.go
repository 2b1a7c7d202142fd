package http2

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/clock"
)

// The functions of this file run on the reading goroutine, and take the lock where they need it. The
// Framer checks every frame's header and parses control frames. DATA and header blocks are used where
// they lie, which spares a copy and an allocation.

// headsInATurn is how many requests a connection may open at a time while memory is scarce.
const headsInATurn = 8

// readFrames returns what ended the connection. The first frame must be SETTINGS.
func (c *conn) readFrames() error {
	header, err := c.readFrameHeader()
	if err == nil && (header.Type != http2.FrameSettings || header.Flags.Has(http2.FlagSettingsAck)) {
		return errPreface
	}
	if err == nil {
		err = c.readFrame(header)
	}
	if err != nil {
		return err
	}
	close(c.greeted)
	for heads := 0; err == nil; {
		c.timeHeader(false)
		if header, err = c.readFrameHeader(); err == nil {
			err = c.readFrame(header)
		}
		// A few bytes start a handler, so each connection could put a hundred ahead of everybody else.
		if header.Type == http2.FrameHeaders && buffer.Scarce() {
			if heads++; heads%headsInATurn == 0 {
				runtime.Gosched()
			}
		}
	}
	return err
}

// timeHeader starts or stops the header timeout.
func (c *conn) timeHeader(timed bool) {
	if c.timed == timed {
		return
	}
	c.timed = timed
	c.mu.Lock()
	defer c.mu.Unlock()
	timeout := c.side.timeouts().Header
	if !timed {
		timeout = 0
	}
	if c.err == nil {
		_ = c.socket.SetReadDeadline(clock.After(timeout)) // the read reports a dead connection
	}
}

func (c *conn) need(n int) error {
	err := c.in.need(n)
	if c.timed && errors.Is(err, os.ErrDeadlineExceeded) {
		return errSlowHeader
	}
	return err
}

// readFrameHeader returns once the frame's payload has arrived too.
func (c *conn) readFrameHeader() (http2.FrameHeader, error) {
	if err := c.need(frameHeaderSize); err != nil {
		return http2.FrameHeader{}, err
	}
	header, err := c.framer.ReadFrameHeader()
	if err != nil {
		return header, framingFault(err)
	}
	if header.Type == http2.FrameHeaders && (len(c.in.unread) < int(header.Length) || !endsBlock(header)) {
		c.timeHeader(true)
	}
	return header, c.need(int(header.Length))
}

func endsBlock(header http2.FrameHeader) bool { return header.Flags.Has(http2.FlagHeadersEndHeaders) }

func framingFault(err error) error {
	code := http2.ErrCodeFrameSize
	if fault, ok := errors.AsType[http2.ConnectionError](err); ok {
		code = http2.ErrCode(fault)
	}
	return violation(code, "a frame is malformed or out of place")
}

func (c *conn) readFrame(header http2.FrameHeader) error {
	switch header.Type {
	case http2.FrameData:
		data, err := unpad(header, c.in.take(int(header.Length)))
		if err != nil {
			return err
		}
		return c.apply(func() error { return c.onData(header, data) })
	case http2.FrameHeaders:
		return c.readBlock(header)
	case http2.FramePushPromise:
		return errPush
	case http2.FramePriority, http2.FrameRSTStream, http2.FrameSettings, http2.FramePing, http2.FrameGoAway, http2.FrameWindowUpdate:
		return c.readControl(header)
	}
	c.in.take(int(header.Length))
	return c.apply(c.allowances.spendEmpty)
}

// apply acts on a frame under the lock, unless the connection is over.
func (c *conn) apply(action func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.err != nil:
		return c.err
	case c.out.backlog > maxBacklog:
		return errBacklog
	}
	return action()
}

func (c *conn) readControl(header http2.FrameHeader) error {
	frame, err := c.framer.ReadFrameForHeader(header)
	if err == nil {
		return c.apply(func() error { return c.onControl(frame) })
	}
	if fault, ok := errors.AsType[http2.StreamError](err); ok { // a WINDOW_UPDATE of nothing
		return c.apply(func() error { return c.rejectStream(fault.StreamID, fault.Code, errWindow) })
	}
	return framingFault(err)
}

// unpad serves DATA and HEADERS, which mark padding alike.
func unpad(header http2.FrameHeader, payload []byte) ([]byte, error) {
	switch {
	case !header.Flags.Has(http2.FlagDataPadded):
		return payload, nil
	case len(payload) == 0:
		return nil, errShortFrame
	case int(payload[0]) >= len(payload):
		return nil, errPadding
	}
	return payload[1 : len(payload)-int(payload[0])], nil
}

func (c *conn) readBlock(header http2.FrameHeader) error {
	const prioritySize = 5
	fragment, err := unpad(header, c.in.take(int(header.Length)))
	if err != nil {
		return err
	}
	block := newSection(header.Flags.Has(http2.FlagHeadersEndStream), c.side.maxPath())
	defer block.release()
	if header.Flags.Has(http2.FlagHeadersPriority) {
		if len(fragment) < prioritySize {
			return errPadding
		}
		if binary.BigEndian.Uint32(fragment)&maxStreamID == header.StreamID {
			block.fault = errSelfDependent
		}
		fragment = fragment[prioritySize:]
	}
	if !endsBlock(header) {
		whole, err := c.readContinuations(fragment)
		defer whole.Release()
		if err != nil {
			return err
		}
		fragment = whole.B
	}
	block.unwanted = len(fragment) > tableSize && !c.side.wantsBlock(header.StreamID, len(fragment))
	block.encodedSize = len(fragment)
	room := buffer.Get(maxHuffmanText(len(fragment)))
	defer room.Release()
	if !c.decoder.decode(fragment, room.B, block) {
		return errCompression
	}
	if block.size > maxDecodedSize {
		return errGrossHeader
	}
	return c.apply(func() error { return c.onBlock(header.StreamID, block) })
}

// readContinuations gathers a block. It returns a buffer even if it fails.
func (c *conn) readContinuations(first []byte) (*buffer.Buffer, error) {
	whole := extend(nil, first)
	for range maxBlockFrames - 1 {
		header, err := c.readFrameHeader() // the Framer admits only this stream's CONTINUATION
		if err != nil {
			return whole, err
		}
		if len(whole.B)+int(header.Length) > maxBlockSize {
			return whole, errHugeHeader
		}
		if whole = extend(whole, c.in.take(int(header.Length))); endsBlock(header) {
			return whole, nil
		}
	}
	return whole, errGrossHeader
}
