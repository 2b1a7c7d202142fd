// Package shadow compares a configuration's `also` and balancers with the host: whose
// connections they would take, and which prefixes the host does not receive.
package shadow

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/internal/localnet"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// Victim is another program's listener that a claim covers.
type Victim struct {
	Claim   config.Claim
	Address netip.AddrPort
}

// String names the line and the listener.
func (v Victim) String() string {
	return fmt.Sprintf("%s: also covers %s, where another program listens (`ss -ltp` names it)", v.Claim.Position, v.Address)
}

// Victims returns one for each of our listeners and each port. Ours holds the inodes of our own sockets.
func Victims(c *config.Config, ours map[uint32]bool) (victims []Victim, err error) {
	claims := c.Steered()
	if len(claims) == 0 {
		return nil, nil
	}
	listening, err := localnet.Listeners()
	listening = slices.DeleteFunc(listening, func(l localnet.Listener) bool { return ours[l.Inode] })
	slices.SortFunc(listening, func(a, b localnet.Listener) int { return a.Address.Compare(b.Address) })
	seen := map[[2]int]bool{}
	for _, other := range listening {
		for _, claim := range claims {
			if key := [2]int{claim.Listener, int(other.Address.Port())}; claim.Covers(other.Address) && !claim.IsBound() && !seen[key] {
				seen[key] = true
				victims = append(victims, Victim{claim, other.Address})
			}
		}
	}
	return victims, err
}

// Refuse returns an error that names every victim, if there is one.
func Refuse(c *config.Config, ours map[uint32]bool) error {
	victims, err := Victims(c, ours)
	for _, victim := range victims {
		err = errors.Join(err, fmt.Errorf("%s; add %d to except_ports, or stop that program", victim, victim.Address.Port()))
	}
	return err
}

// Spare adds every victim's port to the except_ports of the listener that covers it.
func Spare(c *config.Config, ours map[uint32]bool) ([]Victim, error) {
	victims, err := Victims(c, ours)
	for _, victim := range victims {
		c.LeaveOut(victim.Claim.Listener, int(victim.Address.Port()))
	}
	return victims, err
}

// Unrouted returns a claim for each prefix that has addresses with no local route.
// A prefix of length 0 asks only for the addresses that the host has.
func Unrouted(c *config.Config) (unrouted []config.Claim, err error) {
	seen := map[netip.Prefix]bool{}
	for _, listener := range c.Listeners {
		for _, claim := range listener.Also {
			if claim.Prefix.Bits() > 0 && !seen[claim.Prefix] {
				seen[claim.Prefix] = true
				unrouted = append(unrouted, claim)
			}
		}
	}
	if len(unrouted) == 0 {
		return nil, nil
	}
	local, err := localnet.Prefixes()
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(unrouted, func(claim config.Claim) bool { return covered(claim.Prefix, local) }), nil
}

// covered reports whether the routes together hold every address of the prefix.
func covered(prefix netip.Prefix, routes []netip.Prefix) bool {
	var inside []netip.Prefix
	for _, route := range routes {
		if route.Overlaps(prefix) {
			if route.Bits() <= prefix.Bits() {
				return true
			}
			inside = append(inside, route)
		}
	}
	if len(inside) == 0 {
		return false
	}
	raw, bits := prefix.Addr().AsSlice(), prefix.Bits()
	raw[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(raw)
	return covered(netip.PrefixFrom(prefix.Addr(), bits+1), inside) && covered(netip.PrefixFrom(upper, bits+1), inside)
}
