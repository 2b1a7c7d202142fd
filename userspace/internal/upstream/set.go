package upstream

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// sessionsKept bounds a server's TLS session cache, which has one name to remember.
const sessionsKept = 4

// A Set is the servers of one configuration. Building it changes nothing that serves.
type Set struct {
	servers map[identity]*server
}

// An identity is all that decides whether two servers may share connections. It holds the content
// of TLS files, so a connection verified under an old CA does not outlive it.
type identity struct {
	address              config.Address
	secure, skipVerify   bool
	serverName           string
	ca, certificate, key string
}

// Build returns a group for each upstream, and the set to activate once they serve. A server that
// the active set has too keeps its connections and TLS sessions.
func (p *Pools) Build(upstreams map[string]config.Upstream, secrets config.Secrets) (map[string]*Group, *Set, error) {
	b := builder{pools: p, secrets: secrets, previous: p.activeServers(), servers: map[identity]*server{}}
	groups := make(map[string]*Group, len(upstreams))
	for name, upstream := range upstreams {
		group := &Group{}
		for _, member := range upstream.Servers {
			server, err := b.server(member, upstream.TLS)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: upstream %s: %w", upstream.Position, name, err)
			}
			group.servers = append(group.servers, server)
		}
		groups[name] = group
	}
	return groups, &Set{servers: b.servers}, nil
}

type builder struct {
	pools             *Pools
	secrets           config.Secrets
	previous, servers map[identity]*server
}

func (b *builder) server(member config.Server, settings config.UpstreamTLS) (*server, error) {
	id := identity{address: member.Address}
	if member.TLS {
		id.secure, id.skipVerify, id.serverName = true, settings.SkipVerify, member.ServerName
		id.ca = string(b.secrets[settings.CA.Path])
		id.certificate = string(b.secrets[settings.Certificate.Cert.Path])
		id.key = string(b.secrets[settings.Certificate.Key.Path])
	}
	s := cmp.Or(b.servers[id], b.previous[id])
	if s == nil {
		s = &server{pools: b.pools, url: member.URL, address: member.Address}
		if member.TLS {
			var err error
			if s.tls, err = b.clientTLS(member.ServerName, settings); err != nil {
				return nil, err
			}
		}
	}
	b.servers[id] = s
	return s, nil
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
