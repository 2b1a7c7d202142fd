package nginx

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

// lookUp returns the value of the variable that a map or a geo block defines.
func (x *run) lookUp(table *directive) value {
	if table.Name == "geo" {
		return x.lookUpClient(table)
	}
	subject := x.expand(table.Args[0])
	if name := subject.unknown(); name != "" {
		return subject
	}
	byHost := slices.ContainsFunc(table.Block, func(d *directive) bool { return d.Name == "hostnames" && len(d.Args) == 0 })
	var otherwise string
	var exact keysByResult
	var wildcards []serverName
	var expressions []*directive
	for _, d := range table.Block {
		switch {
		case len(d.Args) == 0:
		case d.Name == "default":
			otherwise = d.Args[0]
		case strings.HasPrefix(d.Name, "~"):
			expressions = append(expressions, d)
		case byHost:
			for _, name := range parseServerName(d.Name, d) {
				if name.rank == exactName {
					exact.add(name.text, d.Args[0])
				} else {
					wildcards = append(wildcards, name)
				}
			}
		default:
			exact.add(strings.TrimPrefix(d.Name, `\`), d.Args[0])
		}
	}
	for _, result := range exact.results {
		if x.equalsIgnoringCase(table, subject, exact.keys[result]) {
			return x.expand(result)
		}
	}
	slices.SortStableFunc(wildcards, serverName.compare)
	for _, name := range wildcards {
		if x.hasName(subject, name) {
			return x.expand(name.source.Args[0])
		}
	}
	for _, d := range expressions {
		written, ignoreCase := strings.CutPrefix(d.Name[1:], "*")
		pattern, err := x.pattern(written, ignoreCase)
		if err != nil {
			x.refuse(d, "%v", err)
			return nil
		}
		// nginx tries no expression on an empty value.
		if x.matchesKeepingGroups(d, subject, pattern) && (!pattern.Matches("") || !x.equals(d, subject, "")) {
			return x.expand(d.Args[0])
		}
	}
	return x.expand(otherwise)
}

// keysByResult gathers the keys that give the same, so that one route takes them all.
type keysByResult struct {
	results []string
	keys    map[string][]string
}

func (k *keysByResult) add(key, result string) {
	if k.keys == nil {
		k.keys = map[string][]string{}
	}
	if k.keys[result] == nil {
		k.results = append(k.results, result)
	}
	k.keys[result] = append(k.keys[result], key)
}

// equalsIgnoringCase compares as a map does.
func (x *run) equalsIgnoringCase(d *directive, v value, keys []string) bool {
	v = x.settled(v)
	if constant, isConstant := v.constant(); isConstant {
		return slices.ContainsFunc(keys, func(key string) bool { return strings.EqualFold(key, constant) })
	}
	if v.is("host") || v.is("sni") {
		return x.equals(d, v, strings.Split(strings.ToLower(strings.Join(keys, "\n")), "\n")...)
	}
	if all := strings.Join(keys, ""); v.is("client") || strings.ToLower(all) == strings.ToUpper(all) {
		return x.equals(d, v, keys...)
	}
	const keysInPattern = 40
	for some := range slices.Chunk(keys, keysInPattern) {
		var quoted []string
		for _, key := range some {
			quoted = append(quoted, regexp.QuoteMeta(key))
		}
		written := strings.Join(quoted, "|")
		if len(some) > 1 {
			written = "(?:" + written + ")"
		}
		pattern, err := x.pattern("^"+written+"$", true)
		if err != nil {
			x.refuse(d, "%v", err)
			return false
		}
		if x.matchesKeepingGroups(d, v, pattern) {
			return true
		}
	}
	return false
}

// matchesKeepingGroups leaves $1 and the others alone if the pattern has no group, as a map does.
func (x *run) matchesKeepingGroups(d *directive, v value, p *pcre.Pattern) bool {
	if len(p.Groups) > 0 {
		return x.matches(d, v, p)
	}
	variables := x.variables
	x.variables = map[string]value{}
	defer func() { x.variables = variables }()
	return x.matches(d, v, p)
}

func (x *run) hasName(v value, name serverName) bool {
	switch {
	case name.isIndexed() && v.is("host"):
		return x.test(is("host", name.text))
	case name.isIndexed() && v.is("sni") && x.isStream:
		return x.test(is("sni", name.text))
	}
	pattern, err := x.pattern(name.expression(), true)
	return err == nil && x.matchesKeepingGroups(name.source, v, pattern)
}

// lookUpClient returns the value for the narrowest range that holds the client.
func (x *run) lookUpClient(table *directive) value {
	if len(table.Args) > 1 && !x.expand(table.Args[0]).is("client") {
		return value{{unknown: "a geo block on anything but the client's address"}}
	}
	type entry struct {
		network netip.Prefix
		result  string
	}
	var entries []entry
	var otherwise string
	for _, d := range table.Block {
		network, err := config.ParsePrefix(d.Name)
		switch {
		case d.Name == "default" && len(d.Args) == 1:
			otherwise = d.Args[0]
		case err == nil && len(d.Args) == 1:
			entries = append(entries, entry{network, d.Args[0]})
		default:
			return value{{unknown: "a geo block with " + d.Name}}
		}
	}
	slices.Reverse(entries) // of two equal ranges the later counts
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(b.network.Bits(), a.network.Bits()) })
	for len(entries) > 0 {
		result := entries[0].result
		var networks []netip.Prefix
		for ; len(entries) > 0 && entries[0].result == result; entries = entries[1:] {
			networks = append(networks, entries[0].network)
		}
		if x.test(is("from", spellNetworks(networks)...)) {
			return text(result)
		}
	}
	return text(otherwise)
}

// invalidReferer returns $invalid_referer.
func (x *run) invalidReferer() value {
	referer := placeholder("header.Referer")
	for _, d := range x.conf.all("valid_referers") {
		for _, argument := range d.Args {
			for _, written := range x.refererExpressions(argument, d) {
				pattern, err := x.pattern(written, true)
				if err != nil {
					x.refuse(d, "%v", err)
				} else if x.matchesKeepingGroups(d, referer, pattern) {
					return nil
				}
			}
		}
	}
	if x.conf.one("valid_referers") == nil {
		return nil
	}
	return text("1")
}

func (x *run) refererExpressions(argument string, d *directive) (expressions []string) {
	const scheme = "^https?://"
	host, path, hasPath := strings.Cut(argument, "/")
	names := parseServerName(host, d)
	switch {
	case argument == "none":
		return []string{"^$"}
	case argument == "blocked":
		return []string{"^(?!https?://)."}
	case strings.HasPrefix(argument, "~^"):
		return []string{scheme + "(?:" + argument[2:] + ")"}
	case strings.HasPrefix(argument, "~"):
		return []string{scheme + ".*(?:" + argument[1:] + ")"}
	case argument == "server_names":
		names, hasPath = x.names, false
	}
	end := "(?:[:/]|$)"
	if hasPath {
		end = `(?::\d*)?/` + regexp.QuoteMeta(path)
	}
	for _, name := range names {
		if name.rank != regexName {
			expressions = append(expressions, scheme+strings.Trim(name.expression(), "^$")+end)
		}
	}
	return expressions
}
