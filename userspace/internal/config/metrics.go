package config

import "slices"

// Metrics says where /metrics is served.
type Metrics struct {
	Position Position
	Address  Address // TCP or Unix; zero: off
}

// On reports whether metrics are served.
func (m Metrics) On() bool { return m.Address != Address{} }

// Bound returns all that needs sockets: the listeners, then one that has only the address of the metrics.
func (c *Config) Bound() []Listener {
	if !c.Metrics.On() {
		return c.Listeners
	}
	return extend(c.Listeners, []Listener{{Position: c.Metrics.Position, Addresses: []Address{c.Metrics.Address}}})
}

// decodeMetrics comes after the listeners, whose ports it may not take.
func (d *decoder) decodeMetrics(n *node) Metrics {
	if n == nil {
		return Metrics{}
	}
	s := n.sectionOr("address")
	defer s.finish()
	item := s.require("address")
	if item.isOff() {
		return Metrics{}
	}
	address, ok := d.decodeListenAddress(item)
	if !ok {
		return Metrics{}
	}
	if address.IsRDMA() {
		item.fail("metrics are not served over RDMA; give a TCP address or a Unix socket")
	}
	for _, claim := range d.config.Steered() {
		if at := slices.IndexFunc(address.AddrPorts(), claim.Covers); at >= 0 {
			item.fail(`"also" at %s would take the scrapes; add %d to that listener's except_ports`, claim.Position, address.AddrPorts()[at].Port())
			break
		}
	}
	return Metrics{Position: item.position, Address: address}
}
