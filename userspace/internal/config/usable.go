package config

import (
	"maps"
	"slices"
)

// A Fault is a named file that cannot be used, and what has to do without it.
type Fault struct {
	Path     string // of a certificate and its key, the certificate's
	Problems Errors
	// Stopped has the addresses of the listener that cannot serve for it, if there is one.
	Stopped []Address
}

// Sorted returns the problems in the order of their lines, each once.
func (e Errors) Sorted() Errors { return inOrder(slices.Clone(e)) }

// Usable is CompleteSecrets for a configuration that is to serve as far as it can. It returns c, or
// else a copy with no use for any file at fault, and that copy's files.
//
// A listener goes on without some of its certificates. Any other fault in its own files, or in those of
// an upstream that it uses, stops it: it keeps its place in Listeners, with no address and no route.
func (c *Config) Usable(known Secrets) (*Config, Secrets, []Fault) {
	read, err := c.CompleteSecrets(known)
	if err == nil {
		return c, read, nil
	}
	part := *c
	part.Listeners, part.Upstreams = slices.Clone(c.Listeners), maps.Clone(c.Upstreams)
	part.Firewall.Feeds = slices.Clone(c.Firewall.Feeds)
	var faults []Fault
	for i, feed := range part.Firewall.Feeds {
		if found := read.faultsOf(namedFiles{authorities: []File{feed.CA}}); len(found) > 0 {
			faults, part.Firewall.Feeds[i].CA = append(faults, found...), File{}
		}
	}
	broken := map[string][]Fault{}
	for _, name := range slices.Sorted(maps.Keys(c.Upstreams)) {
		var named namedFiles
		named.addUpstream(c.Upstreams[name])
		if broken[name] = read.faultsOf(named); len(broken[name]) > 0 {
			faults = append(faults, broken[name]...)
			delete(part.Upstreams, name)
		}
	}
	for i := range part.Listeners {
		faults = append(faults, part.Listeners[i].doWithout(read, broken)...)
	}
	secrets := Secrets{}
	for _, file := range part.Files() {
		secrets[file.Path] = read[file.Path]
	}
	return &part, secrets, faults
}

// doWithout takes from a listener what the faults in its files, and the broken upstreams, leave unusable.
func (l *Listener) doWithout(read Secrets, broken map[string][]Fault) []Fault {
	var named namedFiles
	named.addListener(*l)
	named.pairs = nil
	stopping := read.faultsOf(named)
	for _, name := range l.upstreams() {
		stopping = append(stopping, broken[name]...)
	}
	var leftOut []Fault
	if l.TLS != nil {
		tls := *l.TLS
		tls.Certificates = slices.DeleteFunc(slices.Clone(tls.Certificates), func(pair Certificate) bool {
			found := read.faultsOf(namedFiles{pairs: []Certificate{pair}})
			leftOut = append(leftOut, found...)
			return len(found) > 0
		})
		r := secretReader{secrets: read}
		if r.checkWildcardsAreCovered(*l); len(leftOut) == 0 && len(r.problems) > 0 {
			stopping = append(stopping, Fault{Path: l.Name, Problems: inOrder(r.problems)})
		}
		if len(tls.Certificates) == 0 && (tls.ACME == nil || len(tls.ACME.Hosts) == 0) {
			stopping, leftOut = append(stopping, leftOut...), nil
		}
		l.TLS = &tls
	}
	for i := range stopping {
		stopping[i].Stopped = l.Addresses
	}
	if len(stopping) > 0 {
		*l = Listener{Position: l.Position, Name: l.Name, Protocol: l.Protocol}
	}
	return append(stopping, leftOut...)
}

// upstreams names those that the listener's routes send to, each once.
func (l *Listener) upstreams() (names []string) {
	walkRoutes(l.Routes, func(route *Route) {
		names = append(names, route.Proxy)
		if route.Files != nil {
			names = append(names, route.Files.Otherwise)
		}
		if route.PHP != nil {
			names = append(names, route.PHP.Server)
		}
		for _, auth := range route.Auth {
			if auth.Forward != nil {
				names = append(names, auth.Forward.Upstream)
			}
		}
	})
	slices.Sort(names)
	return slices.Compact(names)
}

// faultsOf reads into s the files that it lacks.
func (s Secrets) faultsOf(named namedFiles) (faults []Fault) {
	r := secretReader{secrets: s}
	r.readEach(named, func(file File) {
		if len(r.problems) > 0 {
			faults, r.problems = append(faults, Fault{Path: file.Path, Problems: inOrder(r.problems)}), nil
		}
	})
	return faults
}
