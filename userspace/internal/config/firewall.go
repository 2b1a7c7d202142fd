package config

const (
	defaultMaxBans = 250_000
	mostBans       = 10_000_000
)

func decodeFirewall(n *node) Firewall {
	firewall := Firewall{MaxBans: defaultMaxBans}
	s := n.section()
	read(s.get("max_bans"), &firewall.MaxBans, between(1, mostBans))
	s.finish()
	return firewall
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
