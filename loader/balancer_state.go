package loader

import (
	"errors"
	"net/netip"
)

// SetServers changes the states of some of a balancer's servers, without loading
// a program. The next Apply replaces them with its policy's.
func (d *Datapath) SetServers(balancer string, states map[netip.Addr]ServerState) error {
	return errors.ErrUnsupported
}

// Balancers reads the running program's balancers, an adopted one's too.
func (d *Datapath) Balancers() ([]BalancerStats, error) { return nil, nil }

// Choose says where the balancers would send a packet that the firewall passed.
// It changes nothing.
func (d *Datapath) Choose(protocol uint8, source, destination netip.AddrPort) (Choice, error) {
	return Choice{}, errors.ErrUnsupported
}
