package config

import (
	"cmp"
	"maps"
	"slices"
)

// namedFiles is the files that a configuration names, by what they must hold.
type namedFiles struct {
	pairs                                 []Certificate
	authorities, passwords, tokens, pages []File
}

// Files lists the files that ReadSecrets reads, sorted, each path once.
func (c *Config) Files() []File {
	named := c.namedFiles()
	files := slices.Concat(named.authorities, named.passwords, named.tokens, named.pages)
	for _, pair := range named.pairs {
		files = append(files, pair.Cert, pair.Key)
	}
	return distinct(files)
}

func distinct(files []File) []File {
	files = slices.DeleteFunc(files, func(file File) bool { return file.Path == "" })
	slices.SortStableFunc(files, func(a, b File) int { return cmp.Compare(a.Path, b.Path) })
	return slices.CompactFunc(files, func(a, b File) bool { return a.Path == b.Path })
}

func (c *Config) namedFiles() namedFiles {
	var named namedFiles
	for _, listener := range c.Listeners {
		named.addListener(listener)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Upstreams)) {
		named.addUpstream(c.Upstreams[name])
	}
	for _, feed := range c.Firewall.Feeds {
		named.authorities = append(named.authorities, feed.CA)
	}
	return named
}

func (named *namedFiles) addListener(listener Listener) {
	walkRoutes(listener.Routes, named.addRoute)
	if tls := listener.TLS; tls != nil {
		named.pairs = append(named.pairs, tls.Certificates...)
		named.authorities = append(named.authorities, tls.ClientCA)
		if tls.ACME != nil {
			named.authorities = append(named.authorities, tls.ACME.CA)
		}
	}
}

func (named *namedFiles) addUpstream(upstream Upstream) {
	named.pairs = append(named.pairs, upstream.TLS.Certificate)
	named.authorities = append(named.authorities, upstream.TLS.CA)
	if upstream.Sticky != nil {
		named.tokens = append(named.tokens, upstream.Sticky.Secret)
	}
}

func (named *namedFiles) addRoute(route *Route) {
	for _, auth := range route.Auth {
		if auth.Basic != nil {
			named.passwords = append(named.passwords, auth.Basic.File)
		}
	}
	if route.Hub != nil {
		named.tokens = append(named.tokens, route.Hub.PublishToken)
	}
	for _, page := range route.Errors {
		named.pages = append(named.pages, page.File)
	}
}
