package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// startTracking adds a rule that nothing runs, and whose presence is enough.
const startTracking = "nft 'add table inet cutwater; add chain inet cutwater track; add rule inet cutwater track ct state new'"

// trackingWarning is empty unless a catch-all rule drops replies for want of
// connection tracking. The caller holds f.mutex.
func (f *Firewall) trackingWarning() string {
	rules := f.policy.Load().config.Firewall.Rules
	index := slices.IndexFunc(rules, dropsEverythingElse)
	if index < 0 || f.kernel == nil {
		return ""
	}
	fix := "turn tracking on with `" + startTracking + "`"
	if tracking := f.kernel.Tracking(); tracking.Unavailable != nil {
		fix = tracking.Unavailable.Error()
	} else if tracking.Active {
		return ""
	}
	return fmt.Sprintf("%s is a catch-all drop rule without connection tracking, so it drops replies to unconnected UDP sockets, "+
		"to fixed client ports (NTP) and to containers: %s", rules[index].Name, fix)
}

// dropsEverythingElse reports whether a rule drops TCP or UDP from anyone to any port.
func dropsEverythingElse(rule config.Rule) bool {
	const tcp, udp = 6, 17
	everyone := len(rule.From) == 0 || slices.ContainsFunc(rule.From, func(from netip.Prefix) bool { return from.Bits() == 0 })
	return rule.Drop && !rule.Observe && everyone && len(rule.Ports) == 0 && len(rule.SourcePorts) == 0 &&
		(len(rule.Protocols) == 0 || slices.Contains(rule.Protocols, tcp) || slices.Contains(rule.Protocols, udp))
}
