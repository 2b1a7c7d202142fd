package nginx

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

// An upstream is one of the output's. nginx sets TLS and retries on the location, so one of its blocks may
// give several.
type upstream struct {
	source  *directive
	name    string
	keys    *outline.Map
	dropped bool
}

func (u *upstream) giveUp() (*directive, string) {
	u.dropped = true
	return u.source, "this upstream is left out"
}

type upstreams struct {
	list      []*upstream
	byContent map[string]*upstream
	names     map[string]int
}

func (all *upstreams) add(source *directive, name string, keys *outline.Map) string {
	if all.byContent == nil {
		all.byContent, all.names = map[string]*upstream{}, map[string]int{}
	}
	content := name + outline.Flow(keys)
	if all.byContent[content] == nil {
		for base := name; all.names[name] > 0; {
			all.names[base]++
			name = fmt.Sprint(base, "-", all.names[base])
		}
		all.names[name]++
		all.byContent[content] = &upstream{source: source, name: name, keys: keys}
		keys.Owner, all.list = all.byContent[content], append(all.list, all.byContent[content])
	}
	return all.byContent[content].name
}

// Map writes the upstreams.
func (all *upstreams) Map() *outline.Map {
	m := new(outline.Map)
	for _, u := range all.list {
		if !u.dropped {
			m.Entries = append(m.Entries, outline.Entry{Key: u.name, Value: u.keys})
		}
	}
	return m
}

func serverURL(scheme, address string) string {
	scheme = cmp.Or(map[string]string{"grpc": "h2c", "grpcs": "https"}[scheme], scheme)
	if socket, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		return scheme + "+unix://" + socket
	}
	return scheme + "://" + address
}

// upstreamFor returns the value of proxy for a destination: a URL if that says it all.
func (x *run) upstreamFor(pass *directive, to destination) string {
	keys, source, name := new(outline.Map), pass, strings.NewReplacer(":", "-", "/", "-", "[", "", "]", "").Replace(to.address)
	group := x.groups[strings.ToLower(to.address)]
	if group != nil {
		source, name = group, group.Args[0]
		x.readGroup(keys, group, to.scheme)
	} else {
		keys.Set("servers", serverURL(to.scheme, to.address))
	}
	if to.scheme == "https" || to.scheme == "grpcs" || to.scheme == "tcp+tls" {
		x.secure(keys, to, group != nil)
	}
	if x.isStream && x.conf.isOn("proxy_protocol") {
		keys.Set("proxy_protocol", "v1")
	}
	if x.failure != nil || group == nil && len(keys.Entries) == 1 {
		return serverURL(to.scheme, to.address)
	}
	keys.Comment = x.where(source)
	return x.upstreams.add(source, name, keys)
}

func (x *run) readGroup(keys *outline.Map, group *directive, scheme string) {
	var servers outline.List
	var bounds []string
	keys.Set("servers", nil)
	for _, d := range group.Block {
		switch fate := fates[d.Name].fate; {
		case d.Name == "server" && len(d.Args) > 0:
			server := x.readServer(d, scheme)
			if !slices.ContainsFunc(servers, func(other any) bool { return outline.Flow(other) == outline.Flow(server) }) {
				servers = append(servers, server)
			}
			bound, _ := option(d, "max_conns")
			bounds = append(bounds, cmp.Or(bound, "0"))
		case d.Name == "least_conn" || d.Name == "random" && len(d.Args) > 0:
			keys.Set("balance", "least_requests")
		case d.Name == "ip_hash":
			keys.Set("balance", "hash")
		case d.Name == "hash" && len(d.Args) > 0:
			if key := interpolate(d.Args[0], requestVariable); key.is("client") {
				keys.Set("balance", "hash")
			} else {
				keys.Set("hash", x.template(d, x.expand(d.Args[0])))
			}
		case fate == tuning || fate == builtIn || d.Name == "random" || d.Name == "keepalive_timeout":
			x.leaveOut(d, max(fate, tuning))
		default:
			x.refuse(d, "%.80s is not carried over", d.Name)
		}
	}
	keys.Set("servers", outline.OneOrAll(servers))
	if bounds = slices.Compact(bounds); len(bounds) > 1 {
		x.report(group, "Cutwater has one max_requests for all servers of an upstream, so max_conns is left out")
	} else if bound, _ := strconv.Atoi(last(bounds)); bound > 0 {
		keys.Set("max_requests", bound).Set("queue", "none")
	}
	if statuses := x.retriedStatuses(); len(servers) > 1 && statuses != nil {
		keys.Set("retry_on", statuses)
	}
}

func (x *run) readServer(d *directive, scheme string) any {
	address := d.Args[0]
	if socket, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		address = "unix:" + x.absolute(socket)
	} else if _, _, err := net.SplitHostPort(address); err != nil && scheme != "http" {
		address += ":80" // whatever the scheme
	}
	server := outline.Of("url", serverURL(scheme, address))
	written, _ := option(d, "weight")
	if weight, _ := strconv.Atoi(written); slices.Contains(d.Args, "down") {
		server.Set("weight", 0)
	} else if weight > 1 {
		server.Set("weight", weight)
	}
	if slices.Contains(d.Args, "backup") {
		server.Set("backup", true)
	}
	return simplest(server, "url")
}

func (x *run) retriedStatuses() (statuses outline.List) {
	if d := x.conf.one(x.upstream + "_next_upstream"); d != nil {
		for _, reason := range d.Args {
			if status, err := strconv.Atoi(strings.TrimPrefix(reason, "http_")); err == nil {
				statuses = append(statuses, status)
			}
		}
	}
	return statuses
}

func (x *run) secure(keys *outline.Map, to destination, isGroup bool) {
	setting := func(name string) *directive { return x.conf.one(x.upstream + "_ssl_" + name) }
	file := func(d *directive) string { return x.absolute(x.constant(d, d.Args[0])) }
	if version := map[string]string{"https": "1.1", "grpcs": "2"}[to.scheme]; version != "" {
		keys.Set("http_version", version)
	}
	tls := new(outline.Map)
	verifies := x.conf.isOn(x.upstream + "_ssl_verify")
	if !verifies {
		tls.Set("verify", false).Comment = "as in nginx, the server's certificate is not checked"
	} else if authorities := setting("trusted_certificate"); authorities != nil {
		tls.Set("ca", file(authorities))
	}
	switch name := setting("name"); {
	case !verifies && !x.conf.isOn(x.upstream+"_ssl_server_name"):
	case name != nil && name.Args[0] != "$proxy_host":
		template, _, _ := strings.Cut(x.template(name, x.expand(name.Args[0])), ":")
		tls.Set("server_name", strings.NewReplacer("{header.Host}", "{host}", "{sni}", "{host}").Replace(template))
	case isGroup:
		tls.Set("server_name", to.address)
	}
	if cert, key := setting("certificate"), setting("certificate_key"); cert != nil && key != nil {
		tls.Set("cert", file(cert)).Set("key", file(key))
	}
	if len(tls.Entries) > 0 {
		keys.Set("tls", tls)
	}
}
