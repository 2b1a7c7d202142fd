package upstream

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/netip"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// sessionsKept bounds a server's TLS session cache, which has one name to remember.
const sessionsKept = 4

// A Set is the upstreams of one configuration. Building it changes nothing that serves.
type Set struct {
	groups  map[string]*Group
	members map[Name]*member
	servers map[identity]*server
}

// An identity is all that decides whether two servers may share connections. It holds the content
// of TLS files, so a connection verified under an old CA does not outlive it.
type identity struct {
	address              config.Address
	fallback             string
	protocol             string
	proxyProtocol        int
	secure, skipVerify   bool
	serverName           string
	ca, certificate, key string
}

// Build returns a group for each upstream, and the set to activate once they serve. A server that
// the active set has too keeps its connections, TLS sessions, health and counters.
func (p *Pools) Build(upstreams map[string]config.Upstream, secrets config.Secrets) (map[string]*Group, *Set, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	set := &Set{groups: map[string]*Group{}, members: map[Name]*member{}, servers: map[identity]*server{}}
	b := builder{pools: p, secrets: secrets, previous: p.active.Load(), next: set}
	for name, upstream := range upstreams {
		group := &Group{balance: upstream.Balance}
		for _, source := range upstream.Servers {
			server, err := b.server(source, upstream)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: upstream %s: %w", upstream.Position, name, err)
			}
			record := b.record(Name{name, source.URL})
			m := &member{record: record, server: server, checks: upstream.Health, weight: source.Weight, seed: hashSeed(source.URL)}
			group.members, set.members[m.name] = append(group.members, m), m
		}
		set.groups[name] = group
	}
	return set.groups, set, nil
}

type builder struct {
	pools          *Pools
	secrets        config.Secrets
	previous, next *Set
}

func (b *builder) record(name Name) *record {
	if known := b.previous.members[name]; known != nil {
		return known.record
	}
	r := &record{name: name, health: health{logger: b.pools.logger.With("upstream", name.Upstream, "server", name.Server)}}
	r.drained.Store(b.pools.drained[name])
	return r
}

func (b *builder) server(source config.Server, upstream config.Upstream) (*server, error) {
	id := identity{address: source.Address, fallback: source.Fallback, protocol: source.Protocol, proxyProtocol: upstream.ProxyProtocol}
	settings := upstream.TLS
	if source.TLS {
		id.secure, id.skipVerify, id.serverName = true, settings.SkipVerify, source.ServerName
		id.ca = string(b.secrets[settings.CA.Path])
		id.certificate = string(b.secrets[settings.Certificate.Cert.Path])
		id.key = string(b.secrets[settings.Certificate.Key.Path])
	}
	s := cmp.Or(b.next.servers[id], b.previous.servers[id])
	if s == nil {
		s = &server{identity: id, pools: b.pools, named: isNamed(source)}
		if source.TLS {
			var err error
			if s.tls, err = b.clientTLS(source.ServerName, settings); err != nil {
				return nil, err
			}
		}
	}
	b.next.servers[id] = s
	return s, nil
}

func isNamed(source config.Server) bool {
	holdsName := func(address string) bool {
		_, err := netip.ParseAddrPort(address)
		return address != "" && err != nil
	}
	return source.Address.Network != "unix" && holdsName(source.Address.Address) || holdsName(source.Fallback)
}

func (b *builder) clientTLS(serverName string, settings config.UpstreamTLS) (*tls.Config, error) {
	client := &tls.Config{
		ServerName:         serverName,
		InsecureSkipVerify: settings.SkipVerify,
		NextProtos:         []string{"http/1.1"},
		ClientSessionCache: tls.NewLRUClientSessionCache(sessionsKept),
	}
	if path := settings.CA.Path; path != "" {
		client.RootCAs = x509.NewCertPool()
		if !client.RootCAs.AppendCertsFromPEM(b.secrets[path]) {
			return nil, fmt.Errorf("%s holds no PEM certificate", path)
		}
	}
	if ours := settings.Certificate; ours.Cert.Path != "" {
		pair, err := tls.X509KeyPair(b.secrets[ours.Cert.Path], b.secrets[ours.Key.Path])
		if err != nil {
			return nil, fmt.Errorf("load %s and %s: %w", ours.Cert.Path, ours.Key.Path, err)
		}
		client.Certificates = []tls.Certificate{pair}
	}
	return client, nil
}
