package proxyproto

import (
	"encoding/binary"
	"io"
	"net/netip"
)

// Version 2 is a signature, a command, a family and a length, then addresses and extensions.
const (
	binarySignature = "\r\n\r\n\x00\r\nQUIT\n"
	fixedLength     = 16

	commandLocal = 0x20 // the high half is the version
	commandProxy = 0x21

	// The high half is the address family, and the low half the transport.
	unspecified  = 0x00
	tcp4         = 0x11
	tcp6         = 0x21
	maxFamily    = 3 // Unix
	maxTransport = 2 // datagrams
)

// readBinary finishes the header, which has room for its addresses. Extensions, up to the 64 KiB that
// the length allows, are discarded as they come.
func readBinary(r io.Reader, header []byte) (source, destination netip.AddrPort, err error) {
	if header, err = fill(r, header, fixedLength); err != nil {
		return source, destination, err
	}
	used, err := addressesLength(header)
	if err != nil {
		return source, destination, err
	}
	length := int(binary.BigEndian.Uint16(header[14:]))
	if length < used {
		return source, destination, malformed("the length leaves no room for the addresses")
	}
	if used > 0 {
		if header, err = fill(r, header, fixedLength+used); err != nil {
			return source, destination, err
		}
		source, destination = parseEnds(header[fixedLength:])
	}
	_, err = io.CopyN(io.Discard, r, int64(length-used))
	return source, destination, err
}

// addressesLength returns how many bytes after the fixed part name a TCP connection.
func addressesLength(fixed []byte) (int, error) {
	switch command, protocol := fixed[12], fixed[13]; {
	case !mayBegin(fixed, binarySignature):
		return 0, ErrMissing
	case command == commandLocal:
		return 0, nil
	case command != commandProxy:
		return 0, malformed("unknown version or command")
	case protocol == tcp4:
		return 2 * (4 + 2), nil
	case protocol == tcp6:
		return 2 * (16 + 2), nil
	case protocol>>4 > maxFamily || protocol&0xf > maxTransport:
		return 0, malformed("unknown family or transport")
	}
	return 0, nil
}

func parseEnds(block []byte) (source, destination netip.AddrPort) {
	size := len(block)/2 - 2
	from, _ := netip.AddrFromSlice(block[:size])
	to, _ := netip.AddrFromSlice(block[size : 2*size])
	ports := block[2*size:]
	return netip.AddrPortFrom(from, binary.BigEndian.Uint16(ports)), netip.AddrPortFrom(to, binary.BigEndian.Uint16(ports[2:]))
}

func appendBinary(b []byte, source, destination netip.AddrPort) []byte {
	b = append(b, binarySignature...)
	if !source.IsValid() {
		return append(b, commandLocal, unspecified, 0, 0)
	}
	protocol, size := byte(tcp6), 16
	if source.Addr().Is4() {
		protocol, size = tcp4, 4
	}
	b = binary.BigEndian.AppendUint16(append(b, commandProxy, protocol), uint16(2*(size+2)))
	from, to := source.Addr().As16(), destination.Addr().As16()
	b = append(append(b, from[16-size:]...), to[16-size:]...)
	b = binary.BigEndian.AppendUint16(b, source.Port())
	return binary.BigEndian.AppendUint16(b, destination.Port())
}
