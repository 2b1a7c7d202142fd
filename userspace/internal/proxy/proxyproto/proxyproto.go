// Package proxyproto reads and writes the header of HAProxy's PROXY protocol, versions 1 and 2, by
// which a proxy names the two ends of the connection that it relays.
package proxyproto

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
)

var (
	// ErrMissing says that the stream begins with something else than a header.
	ErrMissing = errors.New("the connection does not begin with a PROXY protocol header")
	// ErrMalformed says that a header breaks the specification.
	ErrMalformed = errors.New("malformed PROXY protocol header")
)

// Read consumes a header of either version, and no byte past it. Both addresses are zero if the header
// names no TCP connection, as that of a health check does; neither is ever IPv4-mapped. The error is
// io.EOF only if the stream was empty. The caller bounds the time.
func Read(r io.Reader) (source, destination netip.AddrPort, err error) {
	buffer := make([]byte, maxTextLength)
	// The first bytes are judged as they come, so that a client of another protocol is not waited for.
	n, err := io.ReadAtLeast(r, buffer[:len(unknownText)], 1)
	if err != nil {
		return source, destination, err
	}
	switch start := buffer[:n]; {
	case mayBegin(start, textSignature):
		source, destination, err = readText(r, start)
	case mayBegin(start, binarySignature):
		source, destination, err = readBinary(r, start)
	default:
		err = ErrMissing
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return netip.AddrPort{}, netip.AddrPort{}, err
	}
	return unmap(source), unmap(destination), nil
}

// Append adds a header of version 1 or 2 to b. Without a source the header says that the connection
// is the proxy's own. A missing destination is sent as the unspecified address, and if the families
// differ the IPv4 address is sent mapped.
func Append(b []byte, version int, source, destination netip.AddrPort) []byte {
	source, destination = unmap(source), unmap(destination)
	if !destination.IsValid() {
		destination = netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
		if source.Addr().Is6() {
			destination = netip.AddrPortFrom(netip.IPv6Unspecified(), 0)
		}
	}
	if source.IsValid() && (source.Addr().Is6() || destination.Addr().Is6()) {
		source, destination = widen(source), widen(destination)
	}
	if version == 1 {
		return appendText(b, source, destination)
	}
	return appendBinary(b, source, destination)
}

func mayBegin(start []byte, signature string) bool {
	return strings.HasPrefix(signature, string(start[:min(len(start), len(signature))]))
}

// fill extends b, which has the room, to length bytes from r.
func fill(r io.Reader, b []byte, length int) ([]byte, error) {
	_, err := io.ReadFull(r, b[len(b):length])
	return b[:length], err
}

func malformed(reason string) error { return fmt.Errorf("%w: %s", ErrMalformed, reason) }

func unmap(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }

// widen returns the IPv6 form, with no zone.
func widen(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(a.Addr().As16()), a.Port())
}
