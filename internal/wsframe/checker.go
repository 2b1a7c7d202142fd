package wsframe

import (
	"bytes"
	"encoding/binary"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// A client's pings, pongs and empty fragments carry no message, so they have a rate of their own.
const (
	idleFrameBurst  = 1000
	idleFramePeriod = 10 * time.Second
)

// Rules say what one direction of a connection may carry.
type Rules struct {
	FromClient bool
	// reserved holds the reserved bits, as in ws.Header.Rsv, that unknown extensions may set anywhere.
	reserved byte
	// deflate allows RSV1 on the first frame of a message (RFC 7692).
	deflate bool
	// MaxMessage bounds a message's payload as it is sent. Zero means no bound.
	MaxMessage int64
	// Messages are admitted for each Period, and that many at once. Zero means any number.
	Messages int64
	Period   time.Duration
	// Unmetered lifts every rate.
	Unmetered bool
}

// AllowExtensions takes the value of a server's Sec-WebSocket-Extensions. An extension that we do not
// know may use any reserved bit.
func (r *Rules) AllowExtensions(agreed []byte) {
	for extension := range bytes.SplitSeq(agreed, []byte(",")) {
		name, _, _ := bytes.Cut(extension, []byte(";"))
		if name = bytes.TrimSpace(name); bytes.EqualFold(name, []byte("permessage-deflate")) {
			r.deflate = true
		} else if len(name) > 0 {
			r.reserved = ws.Rsv(true, true, true)
		}
	}
}

// A Breach is a broken rule, with the code that closes the connection. It never quotes the peer.
type Breach struct {
	Code   ws.StatusCode
	Reason string
}

// A Checker follows the frames of one direction. It has no use after a breach.
type Checker struct {
	Rules
	fragmented           bool
	size                 int64 // of the current message so far
	messages, idleFrames allowance
}

// Check judges the next frame by its first HeadSize bytes, which it leaves unchanged.
func (c *Checker) Check(head []byte) (ws.Header, *Breach) {
	header, payload, err := parseHeader(head)
	if err == nil {
		err = ws.CheckHeader(header, c.state(header))
	}
	switch {
	case err != nil:
		return header, &Breach{ws.StatusProtocolError, err.Error()}
	case ws.HeaderSize(header) != len(head)-len(payload):
		return header, &Breach{ws.StatusProtocolError, "the length is not in its shortest form"}
	case header.OpCode == ws.OpClose:
		return header, checkClose(header, payload)
	case header.OpCode.IsControl():
		return header, c.chargeIdleFrame()
	}
	return header, c.checkData(header)
}

// state lets ws.CheckHeader, which allows all reserved bits or none, allow the negotiated ones.
func (c *Checker) state(header ws.Header) ws.State {
	state, reserved := ws.StateClientSide, c.reserved
	if c.FromClient {
		state = ws.StateServerSide
	}
	if c.fragmented {
		state |= ws.StateFragmented
	}
	if c.deflate && startsMessage(header) {
		reserved |= ws.Rsv(true, false, false)
	}
	if header.Rsv&^reserved == 0 {
		state |= ws.StateExtended
	}
	return state
}

func startsMessage(header ws.Header) bool {
	return header.OpCode == ws.OpText || header.OpCode == ws.OpBinary
}

func (c *Checker) checkData(header ws.Header) *Breach {
	if startsMessage(header) {
		c.size = 0
		if c.Messages > 0 && !c.Unmetered && !c.messages.take(c.Messages, c.Period) {
			return &Breach{ws.StatusPolicyViolation, "too many messages"}
		}
	}
	if c.MaxMessage > 0 {
		if header.Length > c.MaxMessage-c.size {
			return &Breach{ws.StatusMessageTooBig, "the message is too large"}
		}
		c.size += header.Length
	}
	if c.fragmented = !header.Fin; c.fragmented && header.Length == 0 {
		return c.chargeIdleFrame()
	}
	return nil
}

func (c *Checker) chargeIdleFrame() *Breach {
	if c.FromClient && !c.Unmetered && !c.idleFrames.take(idleFrameBurst, idleFramePeriod) {
		return &Breach{ws.StatusPolicyViolation, "too many frames without data"}
	}
	return nil
}

func checkClose(header ws.Header, payload []byte) *Breach {
	if len(payload) == 0 {
		return nil
	}
	payload = append([]byte(nil), payload...)
	ws.Cipher(payload, header.Mask, 0)
	switch {
	case len(payload) < 2 || !ValidCode(int(binary.BigEndian.Uint16(payload))):
		return &Breach{ws.StatusProtocolError, "the close code is not valid"}
	case !utf8.Valid(payload[2:]):
		return &Breach{ws.StatusInvalidFramePayloadData, "the close reason is not UTF-8"}
	}
	return nil
}

// An allowance meters by the generic cell rate algorithm. It starts full.
type allowance struct {
	full time.Time // when nothing is owed any more
}

func (a *allowance) take(count int64, period time.Duration) bool {
	now := time.Now()
	owed := max(a.full.Sub(now), 0) + period/time.Duration(count)
	if owed > period {
		return false
	}
	a.full = now.Add(owed)
	return true
}
