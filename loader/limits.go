package loader

import (
	"errors"
	"net/netip"
	"time"
)

// MaxLimits is the number of limits that a policy can have.
const MaxLimits = 64

// Limit bounds each source, an IPv4 address or an IPv6 /64, by itself.
type Limit struct {
	Name                    string
	Protocols               []uint8     // empty fits any
	Ports                   []PortRange // empty fits any; otherwise only TCP and UDP fit
	Packets, NewConnections Rate
	Observe                 bool // only counts what the limit would drop
}

// Rate admits Count in each Period, and Burst at once. A zero Count is no
// limit, and a zero Burst is Count.
type Rate struct {
	Count  int
	Period time.Duration
	Burst  int
}

// Mark drops the source's new connections to the limit's ports until a time.
func (d *Datapath) Mark(source netip.Addr, limit string, until time.Time) error {
	return errors.ErrUnsupported
}

// Limited returns the reason for which the limit would now drop a new
// connection from the source, or "". It changes nothing.
func (d *Datapath) Limited(source netip.Addr, limit string) (reason string) {
	return ""
}
