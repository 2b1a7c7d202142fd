package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/bans"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/essential"
)

// checkLockOut refuses bans that would cut the host off from an essential address. A ban of
// service scope cuts nothing but our own listeners.
func checkLockOut(wanted *bans.Batch, peers []netip.Addr) error {
	found, err := essential.OfHost()
	if err != nil {
		return fmt.Errorf("find this host's addresses and gateways: %w; add --force to ban without this check", err)
	}
	for _, peer := range peers {
		found.Add(peer, "where your SSH session comes from")
	}
	essentials := found.Sorted()
	for ban := range wanted.All {
		// Sorted, so only the first at or after the prefix's start can be inside it.
		i, _ := slices.BinarySearchFunc(essentials, ban.Prefix.Addr(), func(l essential.Entry, start netip.Addr) int {
			return l.Address.Compare(start)
		})
		if ban.Scope == report.ScopeHost && i < len(essentials) && ban.Prefix.Contains(essentials[i].Address) {
			return fmt.Errorf("%s covers %s, %s: nothing was banned; add --force if you mean it",
				ban.Prefix, essentials[i].Address, essentials[i].Role)
		}
	}
	return nil
}
