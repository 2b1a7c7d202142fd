package upstream

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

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
	idleTimeout          time.Duration
	unpooled             bool
	secure, skipVerify   bool
	followsHost          bool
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
		group := &Group{name: name, balance: upstream.Balance, kind: upstream.Kind(), maxRequests: upstream.MaxRequests, waiting: upstream.Queue}
		group.fastCGI, group.retryOn, group.needs = upstream.FastCGI(), upstream.RetryOn, needsOf(upstream)
		group.queue = b.queue(group)
		for index, source := range upstream.Servers {
			server, err := b.server(source, upstream)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: upstream %s: %w", upstream.Position, name, err)
			}
			record := b.record(Name{name, source.URL}, group.queue)
			m := &member{record: record, server: server, checks: upstream.Health, weight: source.Weight, backup: source.Backup, seed: hashSeed(source.URL), index: index}
			group.members, set.members[m.name] = append(group.members, m), m
		}
		if upstream.Sticky != nil {
			b.giveTokens(group, upstream.Sticky)
		}
		set.groups[name] = group
	}
	return set.groups, set, nil
}

func needsOf(upstream config.Upstream) *Needs {
	if upstream.HashKey == nil && upstream.Sticky == nil && !upstream.TLS.FollowsHost {
		return nil
	}
	needs := &Needs{Key: upstream.HashKey, Host: upstream.TLS.FollowsHost}
	if upstream.Sticky != nil {
		needs.Cookie = upstream.Sticky.Cookie
	}
	return needs
}

type builder struct {
	pools          *Pools
	secrets        config.Secrets
	previous, next *Set
}

func (b *builder) giveTokens(group *Group, sticky *config.Sticky) {
	group.byToken = map[token]*member{}
	for _, m := range group.members {
		m.token = newToken(bytes.TrimSpace(b.secrets[sticky.Secret.Path]), sticky.Cookie, m.name.Server)
		group.byToken[m.token] = m
	}
}

// queue returns a new one for servers of another protocol, to which the old one's waiters cannot go.
func (b *builder) queue(group *Group) *queue {
	if known := b.previous.groups[group.name]; known != nil && known.kind == group.kind && known.fastCGI == group.fastCGI {
		return known.queue
	}
	q := new(queue)
	q.follow(group) // listeners serve a moment before the set is activated
	return q
}

func (b *builder) record(name Name, q *queue) *record {
	if known := b.previous.members[name]; known != nil && known.queue == q {
		return known.record
	}
	if known := q.recall(name); known != nil {
		return known
	}
	r := &record{name: name, queue: q, health: health{logger: b.pools.logger.With("upstream", name.Upstream, "server", name.Server)}}
	r.health.changed = q.reconsider
	r.drained.Store(b.pools.drained[name])
	return r
}

func (b *builder) server(source config.Server, upstream config.Upstream) (*server, error) {
	id := identity{address: source.Address, fallback: source.Fallback, protocol: source.Protocol, proxyProtocol: upstream.ProxyProtocol}
	id.idleTimeout = cmp.Or(upstream.IdleTimeout, config.DefaultUpstreamIdle)
	id.unpooled = upstream.Unpooled
	settings := upstream.TLS
	if source.TLS {
		id.secure, id.skipVerify, id.serverName = true, settings.SkipVerify, source.ServerName
		id.followsHost = settings.FollowsHost
		id.ca = string(b.secrets[settings.CA.Path])
		id.certificate = string(b.secrets[settings.Certificate.Cert.Path])
		id.key = string(b.secrets[settings.Certificate.Key.Path])
	}
	s := cmp.Or(b.next.servers[id], b.previous.servers[id])
	if s == nil {
		s = &server{identity: id, pools: b.pools, named: isNamed(source)}
		if id.protocol == config.FastCGI {
			s.stderr = s.stderrLogger()
		}
		if id.followsHost {
			s.aliases = &aliasSet{byName: map[string]*server{}}
		}
		if source.TLS {
			var err error
			if s.tls, err = b.clientTLS(source, settings); err != nil {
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
