package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// StartTracking adds a rule that nothing runs, and whose presence is enough.
const StartTracking = "nft 'add table inet cutwater; add chain inet cutwater track; add rule inet cutwater track ct state new'"

// trackingWarning is empty unless replies drop for want of
// connection tracking. The caller holds f.mutex.
func (f *Firewall) trackingWarning() string {
	loss := f.policy.Load().untrackedLoss()
	if loss == "" || f.kernel == nil {
		return ""
	}
	fix := "turn tracking on with `" + StartTracking + "`"
	if tracking := f.kernel.Tracking(); tracking.Unavailable != nil {
		fix = tracking.Unavailable.Error()
	} else if tracking.Active {
		return ""
	}
	return loss + ": " + fix
}

// untrackedLoss says which replies only connection tracking would pass, if any.
func (p *policy) untrackedLoss() string {
	rules := p.config.Firewall.Rules
	if index := slices.IndexFunc(rules, dropsEverythingElse); index >= 0 {
		return rules[index].Name + " is a catch-all drop rule without connection tracking, so it drops replies to unconnected UDP sockets, " +
			"to fixed client ports (NTP) and to containers"
	}
	if claim, found := p.claimOnClientPorts(); found {
		return fmt.Sprintf("%s: also covers ports that the host gives to its own connections, so without connection tracking "+
			"their replies meet lists, bans, rules and limits", claim.Position)
	}
	return ""
}

// dropsEverythingElse reports whether a rule drops TCP or UDP from anyone to any port.
func dropsEverythingElse(rule config.Rule) bool {
	const tcp, udp = 6, 17
	everyone := len(rule.From) == 0 || slices.ContainsFunc(rule.From, func(from netip.Prefix) bool { return from.Bits() == 0 })
	return rule.Drop && !rule.Observe && everyone && len(rule.Ports) == 0 && len(rule.SourcePorts) == 0 &&
		(len(rule.Protocols) == 0 || slices.Contains(rule.Protocols, tcp) || slices.Contains(rule.Protocols, udp))
}
