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
)

// serverSchemes holds each scheme without the "+unix" or "+rdma" that any may end in.
var serverSchemes = map[string]struct {
	protocol    string
	tls         bool
	defaultPort string
}{
	"http":    {HTTP1, false, "80"},
	"https":   {Negotiate, true, "443"},
	"h2c":     {H2C, false, "80"},
	"fastcgi": {FastCGI, false, ""},
	"tcp":     {ProtocolTCP, false, ""},
	"tcp+tls": {ProtocolTCP, true, ""},
	"rpc":     {ProtocolRPC, false, ""},
	"rpc+tls": {ProtocolRPC, true, ""},
}

// kind returns the protocol of the listeners that can proxy to s.
func (s Server) kind() string {
	if s.Protocol == ProtocolTCP || s.Protocol == ProtocolRPC {
		return s.Protocol
	}
	return ProtocolHTTP
}

// family is what the servers of one upstream have in common.
func (s Server) family() string {
	if s.Protocol == FastCGI {
		return FastCGI
	}
	return s.kind()
}

const maxWeight = 1000

func isURL(text string) bool { return strings.Contains(text, "://") }

func (d *decoder) decodeUpstreams(n *node) {
	for _, entry := range n.pairs() {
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
	upstream := Upstream{Position: n.position, Name: name}
	s := n.section()
	servers, tls := s.require("servers"), s.get("tls")
	balance, hash := s.get("balance"), s.get("hash")
	sticky, retryOn := s.get("sticky"), s.get("retry_on")
	health := s.get("health")
	read(s.get("proxy_protocol"), &upstream.ProxyProtocol, parseProxyVersion)
	idle, version := s.get("idle_timeout"), s.get("http_version")
	read(s.get("max_requests"), &upstream.MaxRequests, parseMaxRequests)
	queue := s.get("queue")
	s.finish()

	if timeout, given := parse(idle, parseTimeout); given {
		upstream.IdleTimeout, upstream.Unpooled = timeout, timeout == 0
	}
	upstream.Balance, upstream.HashKey = decodeBalance(balance, hash)
	upstream.Sticky, upstream.RetryOn = decodeSticky(sticky), decodeRetryOn(retryOn)
	httpVersion, _ := parse(version, parseHTTPVersion)
	var serverName string
	upstream.TLS, serverName = decodeUpstreamTLS(tls)
	taken := names{}
	for _, item := range servers.filledList() {
		fields := item.sectionOr("url")
		server, ok := decodeServer(fields.require("url"), serverName, upstream.TLS)
		read(fields.get("weight"), &server.Weight, between(0, maxWeight))
		read(fields.get("backup"), &server.Backup, parseBool)
		server.Fallback = decodeFallback(fields.get("fallback"), server)
		fixHTTPVersion(item, &server, httpVersion)
		if upstream.ProxyProtocol != 0 {
			confineToOneClient(item, &server)
		}
		if ok {
			if len(upstream.Servers) > 0 && upstream.Servers[0].family() != server.family() {
				item.fail("%s speaks %s, and the first server %s; give each protocol an upstream of its own", quote(server.URL), server.family(), upstream.Servers[0].family())
			}
			taken.claim(item, "the server", server.URL)
			upstream.Servers = append(upstream.Servers, server)
		}
		fields.finish()
	}
	if upstream.FastCGI() {
		upstream.Unpooled = upstream.IdleTimeout == 0 // an idle connection holds a child of php-fpm
		if version != nil {
			version.fail("only HTTP servers have this setting, and these speak FastCGI; remove it")
		}
	}
	upstream.Queue = decodeQueue(queue, upstream)
	upstream.Health = decodeHealth(health, upstream.Kind())
	if kind := upstream.Kind(); kind == ProtocolTCP || kind == ProtocolRPC {
		for _, setting := range []*node{idle, version, hash, sticky, retryOn} {
			if setting != nil {
				setting.fail("only HTTP servers have this setting, and these speak %s; remove it", kind)
			}
		}
	}
	checkServerName(tls, upstream)
	warnOfNoWeight(n, upstream)
	if tls != nil && !slices.ContainsFunc(upstream.Servers, func(server Server) bool { return server.TLS }) {
		n.decoder.warn(tls.position, "tls has no effect, because no server of this upstream is https, tcp+tls or rpc+tls")
	}
	return upstream
}

// Kind is the protocol of the listeners that can proxy to u. An upstream with none has been reported.
func (u Upstream) Kind() string {
	if len(u.Servers) == 0 {
		return anyProtocol
	}
	return u.Servers[0].kind()
}

// FastCGI reports whether u's servers speak it.
func (u Upstream) FastCGI() bool { return len(u.Servers) > 0 && u.Servers[0].Protocol == FastCGI }

func parseHTTPVersion(text string) (string, error) {
	version, err := oneOf("auto", "1.1", "2", "2.0")(text)
	return strings.TrimSuffix(version, ".0"), err
}

// fixHTTPVersion narrows what a server's scheme allows to the upstream's http_version.
func fixHTTPVersion(n *node, server *Server, version string) {
	switch {
	case version == "1.1" && server.Protocol == H2C:
		n.fail("h2c is HTTP/2, and http_version is 1.1; use http, or remove http_version")
	case version == "1.1" && server.Protocol == Negotiate:
		server.Protocol = HTTP1
	case version == "2" && server.Protocol == Negotiate:
		server.Protocol = HTTP2
	case version == "2" && server.Protocol == HTTP1:
		server.Protocol = H2C
	}
}

// confineToOneClient suits a server to the PROXY header, which names one client for each connection.
func confineToOneClient(n *node, server *Server) {
	switch server.Protocol {
	case H2C, HTTP2:
		n.fail("HTTP/2 carries many clients on one connection, and proxy_protocol names one client for each; use HTTP/1.1, or remove proxy_protocol")
	case ProtocolRPC:
		n.fail("rpc carries many clients on one connection, and proxy_protocol names one client for each; remove proxy_protocol")
	case FastCGI:
		n.fail("FastCGI names the client in REMOTE_ADDR, and has no PROXY header; remove proxy_protocol")
	case Negotiate:
		server.Protocol = HTTP1
	}
}

func parseProxyVersion(text string) (int, error) {
	versions := []string{"none", "v1", "v2"}
	_, err := oneOf(versions...)(text)
	return slices.Index(versions, text), err
}

func decodeUpstreamTLS(n *node) (tls UpstreamTLS, serverName string) {
	s := n.section()
	tls.CA = decodeFile(s.get("ca"))
	read(s.get("server_name"), &serverName, parseServerName)
	if serverName == hostPlaceholder {
		tls.FollowsHost, serverName = true, ""
	}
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
		if server.ServerName == "" && !tls.SkipVerify && !tls.FollowsHost {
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
	base, isUnix := strings.CutSuffix(scheme, "+unix")
	network := "tcp"
	if plain, isRDMA := strings.CutSuffix(scheme, "+"+RDMA); isRDMA {
		base, network = plain, RDMA
	}
	traits, known := serverSchemes[base]
	if !known {
		return Server{}, fmt.Errorf("unknown scheme %s; the choices are %s, each also with +unix or +rdma at its end",
			quote(scheme), strings.Join(slices.Sorted(maps.Keys(serverSchemes)), ", "))
	}
	server := Server{URL: text, Weight: 1, Protocol: traits.protocol, TLS: traits.tls}
	if isUnix {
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
	case parsed.Port() == "" && (traits.defaultPort == "" || network == RDMA):
		return Server{}, fmt.Errorf("%s needs a port, because %s has no default", quote(text), scheme)
	}
	host, err := parseHostName(parsed.Hostname())
	if err != nil {
		return Server{}, err
	}
	if server.TLS {
		server.ServerName = host
	}
	port, err := parsePort(cmp.Or(parsed.Port(), traits.defaultPort))
	if strings.HasSuffix(parsed.Hostname(), ".") {
		host += "." // the resolver must not try its search domains
	}
	server.Address = Address{network, net.JoinHostPort(host, strconv.Itoa(port))}
	return server, err
}

// decodeProxy returns the name of a route's upstream, and makes one of a URL.
// Its servers must speak protocol.
func (d *decoder) decodeProxy(n *node, protocol string) string {
	name, ok := parse(n, parseText)
	_, defined := d.config.Upstreams[name]
	switch {
	case !ok || defined:
	case isURL(name):
		if server, ok := decodeServer(n, "", UpstreamTLS{}); ok {
			d.config.Upstreams[name] = Upstream{Position: n.position, Name: name, Servers: []Server{server}, Balance: RoundRobin, Unpooled: server.Protocol == FastCGI}
		}
	case len(d.errors) < maxProblems: // the advice costs a pass over every upstream
		n.fail("no upstream is named %s; %s", quote(name), d.upstreamAdvice(name, protocol))
	}
	if kind := d.config.Upstreams[name].Kind(); kind != protocol && kind != anyProtocol && protocol != anyProtocol {
		n.fail("%s speaks %s, and %s is needed here; use a server such as %s", quote(name), kind, protocol, exampleServer(protocol))
	}
	d.usedUpstreams[name] = true
	return name
}

func exampleServer(protocol string) string {
	return cmp.Or(protocol, ProtocolHTTP) + "://127.0.0.1:3000"
}

func (d *decoder) upstreamAdvice(name, protocol string) string {
	named := slices.DeleteFunc(slices.Sorted(maps.Keys(d.config.Upstreams)), isURL)
	if len(named) == 0 || strings.Contains(name, ":") {
		return `define it under "upstreams", or write a URL such as ` + exampleServer(protocol)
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
