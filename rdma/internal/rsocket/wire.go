// Package rsocket is the state of one stream in rsocket's wire protocol. It does no I/O.
//
// Each end owns a ring in two halves, which its peer fills by RDMA writes, and a list of two
// targets, into which its peer writes the place of each free half of its own. The immediate data of
// a write says what it was. Data also needs credit, which counts messages.
package rsocket

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// ErrProtocol is wrapped by every complaint about what a peer sent.
var ErrProtocol = errors.New("the peer broke rsocket's protocol")

func violation(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, arguments...))
}

// Immediate data is an operation in the top three bits and a value in the rest.
const (
	valueMask = 1<<29 - 1

	opData    = 0 << 29 // the value is the length
	opCredit  = 4 << 29 // its low 16 bits are the number of the first data message that may not be sent
	opControl = 7 << 29

	messageDisconnect = opControl // the sender neither writes nor reads any more
	messageKeepAlive  = opControl | 1
	messageShutdown   = opControl | 2 // the sender writes no more
)

const (
	version       = 1
	flagBigEndian = 1
	helloSize     = 40
	regionSize    = 16
	targetCount   = 2
)

// A Region is memory that its owner's peer may write.
type Region struct {
	Address     uint64
	Key, Length uint32
}

func parseRegion(order binary.ByteOrder, b []byte) Region {
	return Region{Address: order.Uint64(b), Key: order.Uint32(b[8:]), Length: order.Uint32(b[12:])}
}

func (r Region) put(order binary.ByteOrder, b []byte) {
	order.PutUint64(b, r.Address)
	order.PutUint32(b[8:], r.Key)
	order.PutUint32(b[12:], r.Length)
}

func (r Region) check() error {
	if r.Length == 0 || r.Address > math.MaxUint64-uint64(r.Length) {
		return violation("it offered %d bytes at address %#x", r.Length, r.Address)
	}
	return nil
}

// A Hello is what each end says while connecting, as the connection manager's private data.
type Hello struct {
	BigEndian bool   // the byte order in which it reads its targets
	Credits   uint16 // data messages that it takes before granting more
	Targets   Region // the length counts entries
	Buffer    Region // where the first data goes
}

// ParseHello checks a peer's private data, which may be padded.
func ParseHello(b []byte) (Hello, error) {
	if len(b) < helloSize {
		return Hello{}, violation("its greeting has %d bytes, not %d", len(b), helloSize)
	}
	hello := Hello{
		BigEndian: b[1]&flagBigEndian != 0,
		Credits:   binary.BigEndian.Uint16(b[2:]),
		Targets:   parseRegion(binary.BigEndian, b[8:]),
		Buffer:    parseRegion(binary.BigEndian, b[24:]),
	}
	switch {
	case b[0] != version:
		return Hello{}, violation("it speaks version %d, not %d", b[0], version)
	case hello.Credits == 0:
		return Hello{}, violation("it grants no credit")
	case hello.Targets.Length != targetCount:
		return Hello{}, violation("it has %d targets, not %d", hello.Targets.Length, targetCount)
	}
	list := Region{Address: hello.Targets.Address, Length: targetCount * regionSize}
	if err := errors.Join(list.check(), hello.Buffer.check()); err != nil {
		return Hello{}, err
	}
	return hello, nil
}

// Bytes returns the private data.
func (h Hello) Bytes() []byte {
	b := make([]byte, helloSize)
	b[0] = version
	if h.BigEndian {
		b[1] = flagBigEndian
	}
	binary.BigEndian.PutUint16(b[2:], h.Credits)
	h.Targets.put(binary.BigEndian, b[8:])
	h.Buffer.put(binary.BigEndian, b[24:])
	return b
}

func (h Hello) order() binary.ByteOrder {
	if h.BigEndian {
		return binary.BigEndian
	}
	return binary.LittleEndian
}
