package http2

import (
	"fmt"
	"net/http"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/protocols/message"
)

// The functions of this file act on the peer's frames. An error ends the connection.

func (c *conn) onData(header http2.FrameHeader, data []byte) error {
	id, size, last := header.StreamID, int(header.Length), header.Flags.Has(http2.FlagDataEndStream)
	switch {
	case c.neverOpened(id):
		return errIdleStream
	case !c.inflow.take(size):
		return errOverflow
	}
	c.arrived += int64(size)
	f := c.streams[id]
	if len(data) == 0 && (!last || f == nil) {
		if err := c.allowances.spendEmpty(); err != nil {
			return err
		}
	}
	if f == nil {
		c.credit(size)
		return c.side.onStrayData(id)
	}
	if f.bodiless {
		data = nil
	}
	if code, fault := f.admit(size, len(data), last); fault != nil {
		c.credit(size)
		return c.reject(f, code, fault)
	}
	if f.readErr == nil {
		f.hunger.moved += len(data)
		f.store(data)
		f.consumed(size - len(data))
	} else {
		c.credit(size)
	}
	if last {
		f.endReceiving()
	}
	return nil
}

func (c *conn) onBlock(id uint32, block *section) error {
	f := c.streams[id]
	switch {
	case id%2 == 0:
		return errIdleStream
	case f == nil || !f.headed:
		return c.side.onHead(id, block)
	case f.received:
		return c.reject(f, http2.ErrCodeStreamClosed, errFrameOrder)
	case !block.last:
		return c.reject(f, http2.ErrCodeProtocol, errFrameOrder)
	case f.expected > 0:
		return c.reject(f, http2.ErrCodeProtocol, errWrongLength)
	case !f.owner.admitTrailer(block.memory()):
		f.stopReading(errTrailersTooLarge)
		f.endReceiving()
		return nil
	}
	f.hold(block.memory())
	if fault := block.parseTrailer(&f.trailer, f.isReply); fault != nil && fault.Status == http.StatusBadRequest {
		return c.reject(f, http2.ErrCodeProtocol, fault)
	} else if fault != nil {
		f.stopReading(fault)
	}
	f.endReceiving()
	return nil
}

func (c *conn) onControl(frame http2.Frame) error {
	switch frame := frame.(type) {
	case *http2.SettingsFrame:
		return c.onSettings(frame)
	case *http2.WindowUpdateFrame:
		return c.onWindowUpdate(frame.StreamID, int64(frame.Increment))
	case *http2.RSTStreamFrame:
		return c.onReset(frame.StreamID, frame.ErrCode)
	case *http2.PingFrame:
		if frame.IsAck() {
			c.side.onPingAck(frame.Data)
		} else {
			_ = c.framer.WritePing(true, frame.Data)
		}
		return c.allowances.spendPing()
	case *http2.GoAwayFrame:
		c.side.onGoAway(frame.LastStreamID, frame.ErrCode)
	case *http2.PriorityFrame:
		if frame.StreamDep == frame.StreamID {
			return c.rejectStream(frame.StreamID, http2.ErrCodeProtocol, errSelfDependent)
		}
	}
	return c.allowances.spendEmpty()
}

// onSettings ignores the sizes of frames and of the table: we never exceed the least that they can be.
func (c *conn) onSettings(frame *http2.SettingsFrame) error {
	if err := c.allowances.spendSettings(); err != nil || frame.IsAck() {
		return err
	}
	window := c.peerWindow
	for i := range frame.NumSettings() {
		setting := frame.Setting(i)
		if err := setting.Valid(); err != nil {
			return framingFault(err)
		}
		if err := c.side.onSetting(setting); err != nil {
			return err
		}
		if setting.ID == http2.SettingInitialWindowSize {
			window = int64(setting.Val)
		}
	}
	for _, f := range c.streams {
		if !f.widen(window - c.peerWindow) {
			return errOverflow
		}
	}
	c.peerWindow = window
	return c.framer.WriteSettingsAck()
}

func (c *conn) onWindowUpdate(id uint32, increment int64) error {
	switch f := c.streams[id]; {
	case id == 0:
		if c.sendWindow <= 0 {
			c.wakeBlocked()
		}
		if c.sendWindow += increment; c.sendWindow > maxWindow {
			return errOverflow
		}
	case c.neverOpened(id):
		return errIdleStream
	case f != nil && !f.widen(increment):
		return c.reject(f, http2.ErrCodeFlowControl, errWindow)
	}
	return c.allowances.spendUpdate()
}

// A peerReset is the code of a RST_STREAM that we received.
type peerReset http2.ErrCode

func (r peerReset) Error() string {
	return fmt.Sprintf("the peer reset the stream with %v", http2.ErrCode(r))
}

func (r peerReset) Is(target error) bool {
	return target == message.ErrCanceled && http2.ErrCode(r) == http2.ErrCodeCancel
}

func (c *conn) onReset(id uint32, code http2.ErrCode) error {
	if c.neverOpened(id) {
		return errIdleStream
	}
	if f := c.streams[id]; f != nil {
		f.fail(peerReset(code))
	}
	return c.allowances.spendReset()
}

// reject resets a stream for a fault of the peer's, and counts that as a reset by the peer.
func (c *conn) reject(f *flow, code http2.ErrCode, fault *message.Refusal) error {
	f.reset(code, fault)
	return c.allowances.spendReset()
}

// rejectStream is reject for a stream in any state.
func (c *conn) rejectStream(id uint32, code http2.ErrCode, fault *message.Refusal) error {
	if f := c.streams[id]; f != nil {
		return c.reject(f, code, fault)
	}
	if c.neverOpened(id) {
		return violation(code, fault.Reason) // an idle stream cannot be reset
	}
	_ = c.framer.WriteRSTStream(id, code)
	return c.allowances.spendReset()
}
