package config

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// ParsePrefix reads an address or a CIDR range. It clears host bits, turns the
// IPv4-mapped form into IPv4, and refuses zones.
func ParsePrefix(text string) (netip.Prefix, error) {
	if strings.Contains(text, "%") {
		return netip.Prefix{}, fmt.Errorf("%s has a zone; leave out the %% and what follows it", quote(text))
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%s is not an IP address or a range such as 192.0.2.0/24 or 2001:db8::/32", quote(text))
	}
	if prefix.Addr().Is4In6() {
		const mappedBits = 96
		if prefix.Bits() < mappedBits {
			return netip.Prefix{}, fmt.Errorf("%s is an IPv4-mapped range shorter than /%d; write it as IPv4", quote(text), mappedBits)
		}
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
	}
	return prefix.Masked(), nil
}

var hostNamePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*\.?$`)

// parseHostName reads a DNS name or an IP address, and gives it in its one spelling.
func parseHostName(text string) (string, error) {
	const maxLength = 254
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	if len(text) > maxLength || !hostNamePattern.MatchString(text) {
		return "", fmt.Errorf("%s is not a host name; use ASCII letters, digits, hyphens and dots (the xn-- form of an international name)", quote(text))
	}
	return strings.ToLower(strings.TrimSuffix(text, ".")), nil
}

func parsePort(text string) (int, error) {
	port, err := between(1, 65535)(text)
	if err != nil {
		return 0, fmt.Errorf("the port %w", err)
	}
	return port, nil
}

// parseListenAddress leaves a Unix socket's path as written.
func parseListenAddress(text string) (Address, error) {
	if path, found := strings.CutPrefix(text, "unix:"); found {
		return Address{"unix", path}, nil
	}
	if strings.HasPrefix(text, rdmaPrefix) {
		return parseRDMAListenAddress(text)
	}
	host, portText, err := net.SplitHostPort(text)
	if err != nil || strings.Contains(text, "/") {
		return Address{}, fmt.Errorf(`%s is not an address to listen on; write ":443", "192.0.2.1:443", "[::1]:443", "unix:/path" or "rdma://192.0.2.1:7471"`, quote(text))
	}
	port, err := parsePort(portText)
	if err != nil {
		return Address{}, err
	}
	if host == "" {
		return Address{"tcp", ":" + strconv.Itoa(port)}, nil
	}
	addr, err := netip.ParseAddr(host)
	if err != nil || addr.Zone() != "" {
		return Address{}, fmt.Errorf(`%s is not an IP address without a zone; write one, or ":%d" for all of them`, quote(host), port)
	}
	address := Address{"tcp6", netip.AddrPortFrom(addr.Unmap(), uint16(port)).String()}
	if addr.Unmap().Is4() {
		address.Network = "tcp4"
	}
	return address, nil
}

// resolveSocket makes a Unix socket's path absolute, and checks that the kernel
// can hold it. Other addresses pass unchanged.
func (n *node) resolveSocket(address Address) Address {
	const maxLength = 107 // sockaddr_un's, less its NUL
	if address.Network != "unix" {
		return address
	}
	if path := address.Address; path == "" || path == "@" || strings.ContainsFunc(path, isUnprintable) {
		n.fail("%s does not name a socket; give its path, or @name for an abstract one", quote(n.text))
	}
	if !strings.HasPrefix(address.Address, "@") {
		address.Address = n.absolute(address.Address)
	}
	if len(address.Address) > maxLength {
		n.fail("the socket path %s has %d bytes, and Linux allows %d", quote(address.Address), len(address.Address), maxLength)
	}
	return address
}
