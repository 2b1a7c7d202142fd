package nginx

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

// A listener is one or more of nginx's sockets that have the same servers.
type listener struct {
	source               *directive
	addresses            []string
	port                 string // if its addresses have only one
	isTLS, proxyProtocol bool
	servers              []*block
	fallback             *block     // the default server
	closedBy             *directive // what keeps it from serving, if anything

	settings outline.Map
	routes   []*route
	comment  string
	dropped  bool
}

func (l *listener) giveUp() (*directive, string) {
	l.dropped = true
	return l.source, "nothing listens here"
}

// Map writes the listener.
func (l *listener) Map() *outline.Map {
	m := outline.Of("address", outline.OneOrAll(l.addresses))
	m.Comment, m.Owner, m.Entries = l.comment, l, append(m.Entries, l.settings.Entries...)
	return m.Set("routes", listOf(l.routes))
}

// parseListen returns the address of a listen directive as Cutwater writes it, and its port.
func parseListen(d *directive) (address, port string, ok bool) {
	address = d.Args[0]
	if strings.HasPrefix(address, "unix:") {
		return address, "", true
	}
	host, port, err := net.SplitHostPort(address)
	if _, notNumber := strconv.Atoi(address); notNumber == nil {
		host, port = "*", address
	} else if err != nil {
		host, port = strings.Trim(address, "[]"), "80"
	}
	if host == "::" && slices.Contains(d.Args, "ipv6only=off") {
		return ":" + port, port, true
	}
	host = cmp.Or(map[string]string{"*": "0.0.0.0", "localhost": "127.0.0.1"}[host], host)
	parsed, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	return parsed.String(), port, err == nil
}

// sockets returns a listener for each address that some server listens on.
func (s *section) sockets() (sockets []*listener) {
	byAddress := map[string]*listener{}
	for _, server := range s.http.children {
		listens := server.own["listen"]
		if listens == nil {
			listens = []*directive{{Name: "listen", Args: []string{"80"}, File: server.File, Line: server.Line}}
		}
		for _, d := range listens {
			has := func(flag string) bool { return slices.Contains(d.Args[1:], flag) }
			address, port, ok := parseListen(d)
			if !ok || has("quic") || has("udp") {
				s.report(d, "Cutwater listens only for TCP, on IP addresses and Unix sockets, so nothing listens here")
				continue
			}
			l := byAddress[address]
			if l == nil {
				l = &listener{source: d, comment: s.where(d), addresses: []string{address}, port: port}
				byAddress[address], sockets = l, append(sockets, l)
			}
			l.isTLS = l.isTLS || has("ssl") || server.isOn("ssl")
			l.proxyProtocol = l.proxyProtocol || has("proxy_protocol")
			if last(l.servers) != server {
				l.servers = append(l.servers, server)
			}
			if has("default_server") || has("default") {
				l.fallback = server
			}
		}
	}
	return slices.DeleteFunc(sockets, func(l *listener) bool {
		l.fallback = cmp.Or(l.fallback, l.servers[0])
		wildcard := byAddress[wildcardFor(l.addresses[0])]
		if wildcard == nil || wildcard == l {
			return false
		}
		if !slices.Equal(wildcard.servers, l.servers) {
			s.overlap(wildcard, l)
		}
		return true
	})
}

// overlap reports an address that the wildcard's servers now take too. Its own servers may have been there
// to keep its clients from those, unless the clients are the machine's own.
func (s *section) overlap(wildcard, narrower *listener) {
	const cannot = "Cutwater cannot listen on %s beside %s, so "
	if !netip.MustParseAddrPort(narrower.addresses[0]).Addr().IsLoopback() {
		s.report(narrower.source, cannot+"the latter serves nobody", narrower.addresses[0], wildcard.addresses[0])
		wildcard.closedBy = narrower.source
		return
	}
	s.report(narrower.source, cannot+"the latter's servers answer here", narrower.addresses[0], wildcard.addresses[0])
}

func wildcardFor(address string) string {
	parsed, err := netip.ParseAddrPort(address)
	switch {
	case err != nil:
		return ""
	case parsed.Addr().Is4():
		return fmt.Sprint("0.0.0.0:", parsed.Port())
	}
	return fmt.Sprint("[::]:", parsed.Port())
}

// newListeners merges the sockets that can share their routes.
func (s *section) newListeners() (listeners []*listener) {
	testsPort := false
	walk(s.http.Block, func(d *directive) {
		testsPort = testsPort || (d.Name == "if" || d.Name == "map" || d.Name == "set") && strings.Contains(strings.Join(d.Args, " "), "server_port")
	})
	alike := map[*block][]*listener{}
	for _, socket := range s.sockets() {
		i := slices.IndexFunc(alike[socket.fallback], func(l *listener) bool {
			return l.closedBy == socket.closedBy && l.isTLS == socket.isTLS && l.proxyProtocol == socket.proxyProtocol && (l.port == socket.port || !testsPort) && slices.Equal(l.servers, socket.servers)
		})
		if i < 0 {
			alike[socket.fallback], listeners = append(alike[socket.fallback], socket), append(listeners, socket)
			continue
		}
		l := alike[socket.fallback][i]
		if l.port != socket.port {
			l.port = ""
		}
		otherFamily := map[string]string{"0.0.0.0:" + socket.port: "[::]:", "[::]:" + socket.port: "0.0.0.0:"}[socket.addresses[0]] + socket.port
		if at := slices.Index(l.addresses, otherFamily); at >= 0 {
			l.addresses[at] = ":" + socket.port
		} else {
			l.addresses = append(l.addresses, socket.addresses[0])
		}
	}
	for _, l := range listeners {
		if s.isStream {
			l.settings.Set("protocol", "tcp")
		}
		if l.proxyProtocol {
			l.settings.Set("proxy_protocol", true)
		}
	}
	s.listeners = append(s.listeners, listeners...)
	return listeners
}

// settleHTTP sets what nginx takes from the default server, before it knows the host.
func (s *section) settleHTTP(l *listener) {
	const headerDefault, idleDefault, lineDefault, longestLine = time.Minute, 75 * time.Second, 8 << 10, 64 << 10
	l.settings.Below("timeouts").Set("header", spellTime(s.timeOf(l.fallback, "client_header_timeout", headerDefault)))
	idle := time.Duration(0)
	for _, server := range l.servers {
		idle = max(idle, s.timeOf(server, "keepalive_timeout", idleDefault))
	}
	if idle != idleDefault {
		l.settings.Below("timeouts").Set("idle", spellTime(max(idle, time.Second)))
	}
	if d := l.fallback.one("large_client_header_buffers"); d != nil {
		if size, ok := parseSize(d.Args[1]); ok && size != lineDefault {
			l.settings.Set("max_request_line", spellSize(min(max(size, 1<<10), longestLine)))
		}
	}
}
