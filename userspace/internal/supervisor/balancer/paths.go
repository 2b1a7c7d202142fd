package balancer

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/loader"
)

const (
	// grace is how long a way that worked stays in use after the host has lost it. Giving
	// it up moves the server's flows, which a flushed neighbour table must not do.
	grace = 3 * time.Second
	// Install waits this long for new servers' neighbours, so that they start in use.
	discoveryPatience, discoveryPause = time.Second, 5 * time.Millisecond
)

// A path is the way to one server, or why there is none.
type path struct {
	route
	problem error
	missing time.Time // since when the host has lacked it; zero while it has it
}

func (p path) problemFor(forward string) error {
	if p.problem != nil && !errors.Is(p.problem, errSilent) {
		return p.problem
	}
	return cmp.Or(p.suits(forward), p.problem) // a route that cannot serve matters more than who answers on it
}

// paths follows the way to each server. The zero value is ready for use.
type paths struct {
	netlink *netlink.Handle
	known   map[netip.Addr]path
}

func (p *paths) to(server netip.Addr) path { return p.known[server] }

// assume starts from a hop that the kernel is using.
func (p *paths) assume(server netip.Addr, hop loader.Hop) {
	if !p.to(server).hop.Source.IsValid() { // direct return keeps none, and IPIP needs it
		p.set(server, path{route: route{hop: hop}})
	}
}

func (p *paths) set(server netip.Addr, found path) {
	if p.known == nil {
		p.known = map[netip.Addr]path{}
	}
	p.known[server] = found
}

// discover refreshes the paths to the servers, and gives the new ones a moment to answer.
func (p *paths) discover(servers []netip.Addr) (err error) {
	if p.netlink == nil && len(servers) > 0 {
		if p.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
			return err
		}
	}
	awaited := slices.DeleteFunc(slices.Clone(servers), func(server netip.Addr) bool {
		_, known := p.known[server]
		return known
	})
	start := time.Now()
	for p.refresh(servers, start); time.Since(start) < discoveryPatience; p.refresh(awaited, time.Now()) {
		awaited = slices.DeleteFunc(awaited, func(server netip.Addr) bool { return !errors.Is(p.to(server).problem, errSilent) })
		if len(awaited) == 0 {
			break
		}
		time.Sleep(discoveryPause)
	}
	return nil
}

func (p *paths) refresh(servers []netip.Addr, now time.Time) {
	tables := newSurvey(p.netlink)
	for _, server := range servers {
		var found path
		if found.route, found.problem = tables.routeTo(server); found.problem == nil {
			found.hop.To, found.problem = tables.resolve(found.next)
		}
		if last, known := p.known[server]; found.problem != nil && known && last.problem == nil {
			if last.missing = cmp.Or(last.missing, now); now.Sub(last.missing) < grace {
				found = last
			}
		}
		p.set(server, found)
	}
}

// keepOnly takes the servers sorted.
func (p *paths) keepOnly(servers []netip.Addr) {
	maps.DeleteFunc(p.known, func(server netip.Addr, _ path) bool {
		_, kept := slices.BinarySearchFunc(servers, server, netip.Addr.Compare)
		return !kept
	})
}

func (p *paths) close() {
	if p.netlink != nil {
		p.netlink.Close()
	}
	*p = paths{}
}
