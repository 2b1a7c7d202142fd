// Package rpcwire reads and writes the frames of the RPC protocol, and knows nothing of their bodies.
// docs/reference/rpc-wire.md describes the format.
package rpcwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"
)

const (
	// HeaderSize is the length of every frame's header.
	HeaderSize = 19
	// MaxPayload is the protocol's ceiling on a frame's payload, which includes a timeout prefix.
	MaxPayload = 16 << 20
	// MaxTimeout is the longest timeout that a request can carry.
	MaxTimeout = math.MaxUint32 * time.Millisecond

	magic        = 0x454c494f
	version      = 1
	timeoutSize  = 4
	checksumSize = 4
)

// A Type says what a frame is for.
type Type uint8

// The types of frame.
const (
	Request Type = iota
	Response
	Error
	Ping
	Pong
	Cancel
)

// Flags are a frame's options.
type Flags uint8

// Every type may have HasChecksum. The others belong to requests.
const (
	HasTimeout  Flags = 0x01
	HasChecksum Flags = 0x02
	OneWay      Flags = 0x10
)

// ErrProtocol is wrapped by the error for every frame that must end its connection.
var ErrProtocol = errors.New("rpc: protocol violation")

func violation(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, arguments...))
}

// A Frame is one message. Its length and checksum are worked out as it is written.
type Frame struct {
	ID     uint32
	Type   Type
	Flags  Flags
	Method uint32
	// Timeout counts only with HasTimeout. It travels as whole milliseconds, up to MaxTimeout.
	Timeout time.Duration
	// Body is the payload after any timeout prefix.
	Body []byte
}

// PayloadSize is what limits apply to.
func (f Frame) PayloadSize() int {
	if f.Flags&HasTimeout != 0 {
		return timeoutSize + len(f.Body)
	}
	return len(f.Body)
}

// Append appends the frame as it travels. The caller keeps PayloadSize within MaxPayload.
func (f Frame) Append(b []byte) []byte {
	start := len(b)
	b = append(f.appendHead(b), f.Body...)
	if f.Flags&HasChecksum != 0 {
		b = binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b[start:]))
	}
	return b
}

// appendHead appends all that comes before the body.
func (f Frame) appendHead(b []byte) []byte {
	b = binary.LittleEndian.AppendUint32(b, magic)
	b = binary.LittleEndian.AppendUint32(b, f.ID)
	b = append(b, byte(f.Type), byte(f.Flags))
	b = binary.LittleEndian.AppendUint32(b, f.Method)
	b = binary.LittleEndian.AppendUint32(b, uint32(f.PayloadSize()))
	b = append(b, version)
	if f.Flags&HasTimeout != 0 {
		b = binary.LittleEndian.AppendUint32(b, uint32(min(max(f.Timeout, 0), MaxTimeout).Milliseconds()))
	}
	return b
}

// A Header is what is known of a frame before its payload arrives.
type Header struct {
	ID     uint32
	Type   Type
	Flags  Flags
	Method uint32
	// Length is the size of the payload.
	Length int
}

// parseHeader takes at least HeaderSize bytes.
func parseHeader(b []byte, limit int) (Header, error) {
	h := Header{ID: binary.LittleEndian.Uint32(b[4:]), Type: Type(b[8]), Flags: Flags(b[9]), Method: binary.LittleEndian.Uint32(b[10:])}
	length := binary.LittleEndian.Uint32(b[14:])
	allowed := HasChecksum
	if h.Type == Request {
		allowed |= HasTimeout | OneWay
	}
	switch {
	case binary.LittleEndian.Uint32(b) != magic:
		return Header{}, violation("a frame starts with %q", b[:4])
	case b[18] != version:
		return Header{}, violation("version %d is unknown", b[18])
	case h.Type > Cancel:
		return Header{}, violation("frame type %d is unknown", h.Type)
	case h.Flags&^allowed != 0:
		return Header{}, violation("a frame of type %d has flags %#02x", h.Type, h.Flags)
	case h.Type != Request && h.Method != 0:
		return Header{}, violation("a frame of type %d names a method", h.Type)
	case h.Type >= Ping && length != 0:
		return Header{}, violation("a frame of type %d has a payload", h.Type)
	case h.Flags&HasTimeout != 0 && length < timeoutSize:
		return Header{}, violation("a payload of %d bytes cannot hold its timeout", length)
	case length > uint32(limit):
		return Header{}, violation("a payload of %d bytes is over the limit of %d", length, limit)
	}
	h.Length = int(length)
	return h, nil
}
