package nginx

import (
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

func (t *translator) translateStream(s *section) {
	listeners := s.newListeners()
	for _, l := range listeners {
		s.settleTLS(l)
		server := l.fallback
		isPartlyVerified := verifiesClients(server) && clientAuthority(l) == ""
		if len(l.servers) > 1 || server.isBroken || isPartlyVerified || l.closedBy != nil {
			t.report(l.source, "this server cannot be carried over whole, so nothing listens here")
			l.dropped = true
			continue
		}
		own := s.newSite(l, server)
		x := own.start(server, own.top)
		l.routes = x.explore(server.directive, func(y *run) { y.playThen(server.script, (*run).relay) })
		if len(l.routes) == 0 || slices.ContainsFunc(l.routes, func(r *route) bool { return r.action.Get("proxy") == nil }) {
			t.report(l.source, "this server relays nothing that Cutwater can, so nothing listens here")
			l.dropped = true
		}
	}
}

// relay leaves a connection that nginx would close without a route.
func (x *run) relay() {
	x.upstream, x.route.stream = "proxy", x.listener
	pass := x.handler()
	if pass == nil || len(x.expand(pass.Args[0])) == 0 {
		return
	}
	list := x.accessList()
	if !list.deniesOthers && list.denied != nil {
		list.allowed = slices.Concat(subtract(everybody[0], list.denied), subtract(everybody[1], list.denied))
	}
	if list.deniesOthers || list.denied != nil {
		if list.allowed == nil {
			return
		}
		x.route.settings.Set("allow", outline.OneOrAll(spellNetworks(list.allowed)))
	}
	x.limit()
	to := x.destinationOf(pass)
	to.scheme = "tcp"
	if x.conf.isOn("proxy_ssl") {
		to.scheme = "tcp+tls"
	}
	x.route.action.Set("proxy", x.upstreamFor(pass, to))
	connect, stall := x.timeOf(x.conf, "proxy_connect_timeout", time.Minute), x.timeOf(x.conf, "proxy_timeout", 10*time.Minute)
	x.route.settings.Set("timeouts", outline.Of("connect", spellTime(connect)).Set("stall", spellTime(stall)))
	switch isLogged, hasLog := x.conf.word("access_log", "off") != "off", x.global.Get("access_log") != nil; {
	case hasLog && !isLogged:
		x.route.settings.Set("access_log", "none")
	case isLogged && !hasLog:
		x.report(x.conf.one("access_log"), "Cutwater's one log is taken from http, which has none, so this log is not kept")
	}
}
