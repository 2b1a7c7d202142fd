// Package bans keeps the list of bans: in memory, in a journal on disk, and as
// the mirror that the engine consults.
package bans

import "net/netip"

// Canonical returns the one spelling of a prefix: masked, and IPv4 if it lies
// among the IPv4-mapped addresses.
func Canonical(prefix netip.Prefix) netip.Prefix {
	prefix = prefix.Masked()
	if prefix.Addr().Is4In6() {
		return netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix
}

// Source returns what an automatic ban on the address covers: an IPv4 address,
// or the /64 that one IPv6 subscriber can send from.
func Source(address netip.Addr) netip.Prefix {
	address = address.Unmap()
	prefix, _ := address.Prefix(min(address.BitLen(), 64))
	return prefix
}
