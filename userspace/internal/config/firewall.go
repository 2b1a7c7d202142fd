package config

import (
	"fmt"

	"github.com/cutwater/cutwater/internal/capacity"
)

const mostBans = 10_000_000

// decodeFirewall needs the interfaces and the listeners.
func (d *decoder) decodeFirewall(n *node) Firewall {
	firewall := Firewall{MaxBans: capacity.DefaultBans, SYNCookies: "auto"}
	s := n.section()
	firewall.Observe = decodeMode(s.get("mode"), false)
	firewall.Allow = decodePrefixes(s.get("allow"))
	firewall.Block = decodePrefixes(s.get("block"))
	firewall.Feeds = decodeFeeds(s.get("feeds"), firewall.Observe)
	firewall.Rules = d.decodeRules(s.get("rules"), firewall.Observe)
	firewall.Limits = d.decodeSourceLimits(s.get("limits"), firewall.Observe)
	firewall.Abuse = decodeAbuse(s.get("abuse"))
	read(s.get("syn_cookies"), &firewall.SYNCookies, oneOf("auto", "always", "never"))
	read(s.get("max_bans"), &firewall.MaxBans, between(1, mostBans))
	s.finish()
	return firewall
}

func decodeAbuse(n *node) Abuse {
	var abuse Abuse
	s := n.section()
	abuse.Ban, abuse.BanAfter = decodeBan(s, defaultBanAfter)
	s.finish()
	return abuse
}

// decodeMode reports whether something is only observed. An observing firewall
// drops nothing, whatever its parts say.
func decodeMode(n *node, firewallObserves bool) bool {
	mode, _ := parse(n, oneOf("enforce", "observe"))
	if mode == "enforce" && firewallObserves {
		n.decoder.warn(n.position, "this is only observed, because the firewall's own mode is observe")
	}
	return firewallObserves || mode == "observe"
}

// listOfAtMost is list for a key whose items each take a place in the kernel.
func (n *node) listOfAtMost(most int) []*node {
	items := n.list()
	if len(items) > most {
		items[most].fail("there are %d, and the firewall holds at most %d", len(items), most)
		return items[:most]
	}
	return items
}

// claimOrDerive claims the name that the file gave or, if that is empty, one that
// starts as derived and that nothing else has taken.
func (taken names) claimOrDerive(n *node, name, derived string) string {
	for uses := 1; name == ""; uses++ {
		if name = derived; uses > 1 {
			name = fmt.Sprintf("%s-%d", derived, uses)
		}
		if _, found := taken[name]; found {
			name = ""
		}
	}
	taken.claim(n, "the name", name)
	return name
}

func decodeTrustedProxies(n *node) []Prefix {
	proxies := decodePrefixes(n)
	for _, proxy := range proxies {
		if proxy.Prefix.Bits() == 0 {
			n.decoder.warn(proxy.Position, "trusting %s lets any client choose its own address and escape every ban and limit", proxy.Prefix)
		}
	}
	return proxies
}

func decodePrefixes(n *node) []Prefix {
	var prefixes []Prefix
	for _, item := range n.list() {
		if prefix, ok := parse(item, ParsePrefix); ok {
			prefixes = append(prefixes, Prefix{item.position, prefix})
		}
	}
	return prefixes
}
