package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

var serverSchemes = []string{"http", "https", "h2c", "http+unix", "https+unix", "h2c+unix"}

const maxWeight = 1000

func isURL(text string) bool { return strings.Contains(text, "://") }

func (d *decoder) decodeUpstreams(n *node) {
	for _, entry := range n.section().entries {
		name, ok := parse(entry.key, parseName)
		if isURL(name) {
			entry.key.fail(`an upstream's name cannot be a URL; choose a word, and put the URL under "servers"`)
		}
		if upstream := decodeUpstream(entry.value, name); ok {
			d.config.Upstreams[name] = upstream
		}
	}
}

func decodeUpstream(n *node, name string) Upstream {
	upstream := Upstream{Position: n.position, Name: name, Balance: RoundRobin}
	s := n.section()
	servers, tls := s.require("servers"), s.get("tls")
	read(s.get("balance"), &upstream.Balance, oneOf(RoundRobin, LeastRequests, Hash))
	upstream.Health = decodeHealth(s.get("health"))
	read(s.get("proxy_protocol"), &upstream.ProxyProtocol, parseProxyVersion)
	s.finish()

	var serverName string
	upstream.TLS, serverName = decodeUpstreamTLS(tls)
	taken := names{}
	for _, item := range servers.filledList() {
		fields := item.sectionOr("url")
		server, ok := decodeServer(fields.require("url"), serverName, upstream.TLS)
		read(fields.get("weight"), &server.Weight, between(1, maxWeight))
		if upstream.ProxyProtocol != 0 {
			if server.Protocol == H2C {
				item.fail("h2c carries many clients on one connection, and proxy_protocol names one client for each; use http, or remove proxy_protocol")
			}
			server.Protocol = HTTP1
		}
		if ok {
			taken.claim(item, "the server", server.URL)
			upstream.Servers = append(upstream.Servers, server)
		}
		fields.finish()
	}
	if tls != nil && !slices.ContainsFunc(upstream.Servers, func(server Server) bool { return server.TLS }) {
		n.decoder.warn(tls.position, "tls has no effect, because no server of this upstream is https")
	}
	return upstream
}

func parseProxyVersion(text string) (int, error) {
	versions := []string{"none", "v1", "v2"}
	_, err := oneOf(versions...)(text)
	return slices.Index(versions, text), err
}

func decodeHealth(n *node) *Health {
	if n == nil || n.isOff() {
		return nil
	}
	health := Health{Every: 2 * time.Second, Timeout: 2 * time.Second, Fails: 3, Passes: 2}
	const mostInARow = 100
	s := n.sectionOr("path")
	read(s.get("path"), &health.Path, parseTarget)
	read(s.get("every"), &health.Every, parseProbeTime)
	read(s.get("timeout"), &health.Timeout, parseProbeTime)
	read(s.get("fails"), &health.Fails, between(1, mostInARow))
	read(s.get("passes"), &health.Passes, between(1, mostInARow))
	s.finish()
	return &health
}

func parseProbeTime(text string) (time.Duration, error) {
	const least = 10 * time.Millisecond
	duration, err := ParseDuration(text)
	if err == nil && duration < least {
		err = fmt.Errorf("%s is less than %v; a usual value is 2s", quote(text), least)
	}
	return duration, err
}

func decodeUpstreamTLS(n *node) (tls UpstreamTLS, serverName string) {
	s := n.section()
	tls.CA = decodeFile(s.get("ca"))
	read(s.get("server_name"), &serverName, parseHostName)
	cert, key := s.get("cert"), s.get("key")
	if (cert == nil) != (key == nil) {
		s.lacks(`both "cert" and "key", or neither`)
	}
	tls.Certificate = Certificate{decodeFile(cert), decodeFile(key)}
	verify, given := parse(s.get("verify"), parseBool)
	tls.SkipVerify = given && !verify
	s.finish()
	if tls.SkipVerify && tls.CA.Path != "" {
		n.decoder.warn(tls.CA.Position, "ca has no effect, because verify is false")
	}
	return tls, serverName
}

func decodeServer(n *node, serverName string, tls UpstreamTLS) (Server, bool) {
	server, ok := parse(n, parseServerURL)
	if !ok {
		return Server{}, false
	}
	server.Position = n.position
	server.Address = n.resolveSocket(server.Address)
	if server.TLS {
		server.ServerName = cmp.Or(serverName, server.ServerName)
		if server.ServerName == "" && !tls.SkipVerify {
			n.fail("%s has no host name to verify; put it in an upstream with tls.server_name", quote(server.URL))
		}
	}
	return server, true
}

// parseServerURL leaves a Unix socket's path as written.
func parseServerURL(text string) (Server, error) {
	scheme, rest, found := strings.Cut(text, "://")
	if !found {
		return Server{}, fmt.Errorf("%s is not a URL; write one such as http://127.0.0.1:3000 or http+unix:///run/app.sock", quote(text))
	}
	scheme = strings.ToLower(scheme)
	if !slices.Contains(serverSchemes, scheme) {
		return Server{}, fmt.Errorf("unknown scheme %s; the choices are %s", quote(scheme), strings.Join(serverSchemes, ", "))
	}
	server := Server{URL: text, Weight: 1, Protocol: HTTP1}
	switch strings.TrimSuffix(scheme, "+unix") {
	case "https":
		server.TLS, server.Protocol = true, Negotiate
	case "h2c":
		server.Protocol = H2C
	}
	if strings.HasSuffix(scheme, "+unix") {
		server.Address = Address{"unix", rest}
		return server, nil
	}

	parsed, err := url.Parse(text)
	switch {
	case strings.Contains(rest, "@"): // not quoted: it may hold a password
		return Server{}, errors.New("a server's URL cannot hold a user or a password; set Authorization with request_headers")
	case strings.ContainsAny(strings.TrimSuffix(rest, "/"), "/?#"):
		return Server{}, fmt.Errorf("%s must end after the host and port; use add_prefix to change the path", quote(text))
	case err != nil || strings.Count(rest, ":") > 1 && !strings.HasPrefix(rest, "["):
		return Server{}, fmt.Errorf("%s has a bad host or port; an IPv6 address goes in brackets, as in http://[::1]:3000", quote(text))
	}
	host, err := parseHostName(parsed.Hostname())
	if err != nil {
		return Server{}, err
	}
	defaultPort := "80"
	if server.TLS {
		defaultPort, server.ServerName = "443", host
	}
	port, err := parsePort(cmp.Or(parsed.Port(), defaultPort))
	if strings.HasSuffix(parsed.Hostname(), ".") {
		host += "." // the resolver must not try its search domains
	}
	server.Address = Address{"tcp", net.JoinHostPort(host, strconv.Itoa(port))}
	return server, err
}

// decodeProxy returns the name of a route's upstream, and makes one of a URL.
func (d *decoder) decodeProxy(n *node) string {
	name, ok := parse(n, parseText)
	_, defined := d.config.Upstreams[name]
	switch {
	case !ok || defined:
	case isURL(name):
		if server, ok := decodeServer(n, "", UpstreamTLS{}); ok {
			d.config.Upstreams[name] = Upstream{Position: n.position, Name: name, Servers: []Server{server}, Balance: RoundRobin}
		}
	case len(d.errors) < maxProblems: // the advice costs a pass over every upstream
		n.fail("no upstream is named %s; %s", quote(name), d.upstreamAdvice(name))
	}
	d.usedUpstreams[name] = true
	return name
}

func (d *decoder) upstreamAdvice(name string) string {
	named := slices.DeleteFunc(slices.Sorted(maps.Keys(d.config.Upstreams)), isURL)
	if len(named) == 0 || strings.Contains(name, ":") {
		return `define it under "upstreams", or write a URL such as http://127.0.0.1:3000`
	}
	return suggest(name, named)
}

func (d *decoder) warnOfUnusedUpstreams() {
	for _, name := range slices.Sorted(maps.Keys(d.config.Upstreams)) {
		if !d.usedUpstreams[name] {
			d.warn(d.config.Upstreams[name].Position, "no route uses the upstream %s", quote(name))
		}
	}
}
