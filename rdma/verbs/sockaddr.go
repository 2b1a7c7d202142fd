package verbs

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

// sockaddr is a sockaddr_storage that holds a sockaddr_in or a sockaddr_in6.
type sockaddr [128]byte

func newSockaddr(address netip.AddrPort) (*sockaddr, error) {
	s, ip := new(sockaddr), address.Addr().Unmap()
	binary.BigEndian.PutUint16(s[2:], address.Port())
	switch {
	case ip.Is4():
		binary.NativeEndian.PutUint16(s[:], unix.AF_INET)
		copy(s[4:], ip.AsSlice())
	case ip.Is6():
		scope, err := scopeOf(ip.Zone())
		if err != nil {
			return nil, err
		}
		binary.NativeEndian.PutUint16(s[:], unix.AF_INET6)
		copy(s[8:], ip.AsSlice())
		binary.NativeEndian.PutUint32(s[24:], scope)
	default:
		return nil, invalid("the address has no IP")
	}
	return s, nil
}

func scopeOf(zone string) (uint32, error) {
	if index, err := strconv.ParseUint(zone, 10, 32); err == nil || zone == "" {
		return uint32(index), nil
	}
	link, err := net.InterfaceByName(zone)
	if err != nil {
		return 0, invalid("no interface is named %q", zone)
	}
	return uint32(link.Index), nil
}

func (s *sockaddr) addrPort() netip.AddrPort {
	var ip netip.Addr
	switch binary.NativeEndian.Uint16(s[:]) {
	case unix.AF_INET:
		ip = netip.AddrFrom4([4]byte(s[4:]))
	case unix.AF_INET6:
		ip = netip.AddrFrom16([16]byte(s[8:]))
		if scope := binary.NativeEndian.Uint32(s[24:]); scope != 0 {
			ip = ip.WithZone(strconv.FormatUint(uint64(scope), 10))
		}
	}
	return netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(s[2:]))
}
