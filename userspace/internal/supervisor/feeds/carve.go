package feeds

import (
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/feeds/format"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/essential"
)

// A hole is a range that block feeds do not block.
type hole struct {
	prefix netip.Prefix
	reason string
}

var fixedHoles = []hole{
	{netip.MustParsePrefix("10.0.0.0/8"), "private"},
	{netip.MustParsePrefix("172.16.0.0/12"), "private"},
	{netip.MustParsePrefix("192.168.0.0/16"), "private"},
	{netip.MustParsePrefix("fc00::/7"), "private"},
	{netip.MustParsePrefix("100.64.0.0/10"), "carrier-grade NAT"},
	{netip.MustParsePrefix("127.0.0.0/8"), "loopback"},
	{netip.MustParsePrefix("::1/128"), "loopback"},
	{netip.MustParsePrefix("169.254.0.0/16"), "link-local"},
	{netip.MustParsePrefix("fe80::/10"), "link-local"},
	{netip.MustParsePrefix("224.0.0.0/4"), "multicast"},
	{netip.MustParsePrefix("ff00::/8"), "multicast"},
}

// findHoles returns the fixed ranges, and the host's essential addresses and subnets that lie outside them.
func findHoles() ([]hole, error) {
	essentials, subnets, err := essential.Survey()
	if err != nil {
		return nil, fmt.Errorf("find this host's addresses and gateways, to carve them out of block feeds: %w", err)
	}
	essentials.AddResolvers(os.DirFS("/"))
	holes := slices.Clone(fixedHoles)
	add := func(prefix netip.Prefix, reason string) {
		if !slices.ContainsFunc(fixedHoles, func(h hole) bool { return h.prefix.Contains(prefix.Addr()) }) {
			holes = append(holes, hole{prefix, reason})
		}
	}
	for _, subnet := range subnets {
		add(subnet, "a subnet of this host")
	}
	for _, l := range essentials.Sorted() {
		add(netip.PrefixFrom(l.Address, l.Address.BitLen()), l.Role)
	}
	return holes, nil
}

func isCarved(settings config.Feed) bool {
	return settings.Action == config.FeedBlock && !settings.KeepPrivate
}

// carve brings the prefixes up to date with the edition, the settings and the host.
func (m *Manager) carve(l Loaded) (Loaded, error) {
	if l.edition == nil {
		return l, nil
	}
	whole := Loaded{Feed: l.Feed, Prefixes: l.edition.list.Prefixes, edition: l.edition}
	if !isCarved(l.Feed) {
		return whole, nil
	}
	holes, err := m.holes()
	if err != nil || slices.Equal(holes, l.holes) {
		return l, err
	}
	return whole.without(holes), nil
}

func (l Loaded) without(holes []hole) Loaded {
	prefixes := make([]netip.Prefix, len(holes))
	for i, h := range holes {
		prefixes[i] = h.prefix
	}
	rest, cut := format.Subtract(l.edition.list, prefixes)
	l.holes = holes
	for _, h := range holes {
		if slices.Contains(cut, h.prefix) {
			l.Prefixes, l.cut = rest.Prefixes, append(l.cut, h)
		}
	}
	return l
}
