package firewall

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/feeds"
)

// A policy is what one configuration, with one state of its feeds, asks of the
// firewall. It never changes.
type policy struct {
	config   *config.Config
	services []netip.AddrPort // of our own listeners, in the file's order

	// lists returns every list, and exemptions at least those that exempt.
	lists, exemptions func() (*catalog, error)
	// compiled is what both return, or nil in a stored policy.
	compiled *catalog
}

// compile takes the previous policy's table if the lists' content is the same.
func compile(c *config.Config, loaded []feeds.Loaded, previous *policy) (*policy, error) {
	compiled, err := newCatalog(listsOf(c, loaded), c.Firewall.Observe, previous.compiled)
	if err != nil {
		return nil, err
	}
	get := func() (*catalog, error) { return compiled, nil }
	return &policy{config: c, services: servicesOf(c), lists: get, exemptions: get, compiled: compiled}, nil
}

// storedPolicy reads no list until it is asked for one, because most commands
// need none, and a ban only the few that exempt.
func storedPolicy(c *config.Config, options Options) *policy {
	lazily := func(wanted []config.Feed) func() (*catalog, error) {
		return sync.OnceValues(func() (*catalog, error) { return readCatalog(c, wanted, options) })
	}
	exempting := slices.DeleteFunc(slices.Clone(c.Firewall.Feeds), func(feed config.Feed) bool { return feed.Action == config.FeedBlock })
	return &policy{config: c, services: servicesOf(c), lists: lazily(c.Firewall.Feeds), exemptions: lazily(exempting)}
}

// readCatalog compiles the configuration's own lists, and the wanted feeds as the disk has them.
func readCatalog(c *config.Config, wanted []config.Feed, options Options) (compiled *catalog, err error) {
	reader := feeds.Open(feeds.Options{StateDir: options.StateDir, Logger: options.Logger})
	defer reader.Close()
	err = reader.Configure(wanted, func(loaded []feeds.Loaded) (err error) {
		compiled, err = newCatalog(listsOf(c, loaded), c.Firewall.Observe, nil)
		return err
	})
	return compiled, err
}

func servicesOf(c *config.Config) (services []netip.AddrPort) {
	for _, listener := range c.Listeners {
		for _, address := range listener.Addresses {
			services = append(services, address.AddrPorts()...)
		}
	}
	return services
}

// forKernel returns the policy in the loader's terms.
func (p *policy) forKernel(compiled *catalog) loader.Policy {
	firewall := p.config.Firewall
	wanted := loader.Policy{Services: p.services, Lists: compiled.table, ObserveBans: firewall.Observe, MaxBans: firewall.MaxBans}
	wanted.SYNCookies = loader.CookieMode(firewall.SYNCookies)
	for _, claim := range p.config.Steered() {
		wanted.Steered = append(wanted.Steered, SteeredTo(claim))
	}
	for _, list := range compiled.lists {
		wanted.ListRoles = append(wanted.ListRoles, list.List)
	}
	for _, rule := range firewall.Rules {
		wanted.Rules = append(wanted.Rules, loader.Rule{
			Name: rule.Name, Protocols: rule.Protocols, Ports: portRanges(rule.Ports), SourcePorts: portRanges(rule.SourcePorts),
			From: rule.From, To: rule.To, Interfaces: rule.Interfaces, Drop: rule.Drop, Observe: rule.Observe,
		})
	}
	for _, limit := range firewall.Limits {
		wanted.Limits = append(wanted.Limits, loader.Limit{
			Name: limit.Name, Protocols: limit.Protocols, Ports: portRanges(limit.Ports),
			Packets: loader.Rate(limit.Packets), NewConnections: loader.Rate(limit.NewConnections), Observe: limit.Observe,
		})
	}
	return wanted
}

func portRanges(ranges []config.Range) (ports []loader.PortRange) {
	for _, r := range ranges {
		ports = append(ports, loader.PortRange{First: uint16(r.First), Last: uint16(r.Last)})
	}
	return ports
}
