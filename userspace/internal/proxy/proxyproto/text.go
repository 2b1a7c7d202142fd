package proxyproto

import (
	"io"
	"net/netip"
	"strconv"
	"strings"
)

// Version 1 is a line of text.
const (
	textSignature = "PROXY "
	unknownText   = "PROXY UNKNOWN\r\n" // the shortest header of either version
	maxTextLength = 107
)

// readText finishes the line, which has room for the longest.
func readText(r io.Reader, line []byte) (source, destination netip.AddrPort, err error) {
	for line[len(line)-1] != '\n' {
		// Only what the line is sure to hold may be read: its CRLF, or the LF of it.
		length := len(line) + 2
		if line[len(line)-1] == '\r' {
			length--
		}
		if length > maxTextLength {
			return source, destination, malformed("the line is too long")
		}
		if line, err = fill(r, line, length); err != nil {
			return source, destination, err
		}
	}
	return parseText(string(line))
}

func parseText(line string) (source, destination netip.AddrPort, err error) {
	line, signed := strings.CutPrefix(line, textSignature)
	if !signed {
		return source, destination, ErrMissing
	}
	line, ended := strings.CutSuffix(line, "\r\n")
	if !ended || strings.ContainsAny(line, "\r\n") {
		return source, destination, malformed("the line does not end with CRLF")
	}
	fields := strings.Split(line, " ")
	family := fields[0]
	if family == "UNKNOWN" {
		return source, destination, nil
	}
	if family != "TCP4" && family != "TCP6" || len(fields) != 5 {
		return source, destination, malformed("expected TCP4 or TCP6, two addresses and two ports")
	}
	if source, err = parseEnd(family, fields[1], fields[3]); err == nil {
		destination, err = parseEnd(family, fields[2], fields[4])
	}
	return source, destination, err
}

func parseEnd(family, addressText, portText string) (netip.AddrPort, error) {
	address, err := netip.ParseAddr(addressText)
	if err != nil || address.Zone() != "" || address.Is4() != (family == "TCP4") {
		return netip.AddrPort{}, malformed("an address is not one of " + family)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || len(portText) > 1 && portText[0] == '0' {
		return netip.AddrPort{}, malformed("a port is not a plain number up to 65535")
	}
	return netip.AddrPortFrom(address, uint16(port)), nil
}

func appendText(b []byte, source, destination netip.AddrPort) []byte {
	switch {
	case !source.IsValid():
		return append(b, unknownText...)
	case source.Addr().Is4():
		b = append(b, textSignature+"TCP4"...)
	default:
		b = append(b, textSignature+"TCP6"...)
	}
	b = source.Addr().AppendTo(append(b, ' '))
	b = destination.Addr().AppendTo(append(b, ' '))
	b = strconv.AppendUint(append(b, ' '), uint64(source.Port()), 10)
	b = strconv.AppendUint(append(b, ' '), uint64(destination.Port()), 10)
	return append(b, "\r\n"...)
}
