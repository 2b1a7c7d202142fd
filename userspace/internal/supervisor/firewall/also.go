package firewall

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/shadow"
)

// SteeredTo returns a claim's place in the loader's terms.
func SteeredTo(claim config.Claim) loader.Destination {
	return loader.Destination{Prefix: claim.Prefix, Ports: loader.PortRange{First: uint16(claim.Ports.First), Last: uint16(claim.Ports.Last)}}
}

// spareOthers does for a command what a start does for the daemon, so that
// no automatic ban covers another program's port. With no daemon, every listener is another's.
func (f *Firewall) spareOthers(c *config.Config) {
	if _, err := shadow.Spare(c, nil); err != nil {
		f.options.Logger.Warn("cannot leave other programs' ports out of `also`", "error", err)
	}
}

// claimFor returns the claim that takes the flow, as far as that says where it goes.
func (p *policy) claimFor(flow report.Flow) (config.Claim, bool) {
	for _, claim := range p.config.Steered() {
		if claim.Prefix.Addr().Is4() == flow.Source.Is4() &&
			(flow.Port == 0 || claim.Ports.Contains(int(flow.Port))) && (!flow.To.IsValid() || claim.Prefix.Contains(flow.To)) {
			return claim, true
		}
	}
	return config.Claim{}, false
}

// steeredServiceFor returns the first address and port of a claim that fit the flow.
func (p *policy) steeredServiceFor(flow report.Flow) (netip.AddrPort, bool) {
	claim, found := p.claimFor(flow)
	return netip.AddrPortFrom(cmp.Or(flow.To, claim.Prefix.Addr()), cmp.Or(flow.Port, uint16(claim.Ports.First))), found
}

// noteSteering names the listener that `also` gives a passing flow to.
func (q *inquiry) noteSteering() {
	claim, found := q.policy.claimFor(q.Flow)
	if found && !claim.IsBound() && q.Verdict == report.VerdictPass && q.Flow.Protocol == "tcp" && (q.Flow.To.IsValid() || claim.Prefix.Bits() == 0) {
		q.Notes = append(q.Notes, fmt.Sprintf("`also` at %s steers it to the listener %q", claim.Position, q.policy.config.Listeners[claim.Listener].Name))
	}
}
