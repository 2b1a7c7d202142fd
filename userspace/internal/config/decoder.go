package config

import (
	"fmt"
	"strings"
)

// maxProblems bounds the errors, and the warnings, that one configuration reports.
const maxProblems = 200

// decoder builds one Config. It carries on after an error, to find the others.
type decoder struct {
	config           *Config
	errors, warnings []Problem
	files            fileTree
	progress         progress
	included         int          // bytes spliced in so far
	groups           *groupSource // the nearest that a template may name

	// What the sections must agree on.
	sockets       sockets
	limitLines    map[string]Position
	unnamedLimits map[string]int
	usedUpstreams map[string]bool
	alsoEntries   int
	inherited     int // bytes of settings that routes have taken from their groups
}

func newDecoder(sources Sources, files fileTree) *decoder {
	return &decoder{
		config:        &Config{Sources: sources, Upstreams: map[string]Upstream{}, Limits: map[string]Limit{}},
		files:         files,
		sockets:       sockets{},
		limitLines:    map[string]Position{},
		unnamedLimits: map[string]int{},
		usedUpstreams: map[string]bool{},
	}
}

// decodeSections takes nil for an empty or unreadable file.
func (d *decoder) decodeSections(root *node) {
	top := root.section()
	d.config.Interfaces = decodeInterfaces(top.get("interfaces"))
	d.config.Engine = decodeEngine(top.get("engine"))
	d.config.TrustedProxies = decodeTrustedProxies(top.get("trusted_proxies"))
	d.config.Forwarding = decodeForwarding(top)
	d.decodeUpstreams(top.get("upstreams")) // before the routes that name them
	d.config.Listeners = d.decodeListeners(top.get("listeners"))
	d.checkClaimedOnce()
	d.checkTableSize()
	d.config.Balancers = d.decodeBalancers(top.get("balancers"))
	d.config.Firewall = d.decodeFirewall(top.get("firewall"))
	d.config.AccessLog = decodeAccessLog(top.get("access_log"))
	d.config.Metrics = d.decodeMetrics(top.get("metrics"))
	d.checkProxyProtocolIsTrusted()
	top.ignore("x-")
	top.finish()
}

// decode returns the Config that root holds, or all that is wrong with it.
func (d *decoder) decode(root *node) (*Config, error) {
	d.decodeSections(root)
	if len(d.errors) > 0 {
		errs := Errors(inOrder(d.errors))
		if len(d.errors) >= maxProblems {
			errs = append(errs, Problem{Position{File: d.config.Sources.Main}, "too many errors; fix these to see the rest"})
		}
		return nil, errs
	}
	d.progress.collectIfLarge(d.config) // the nodes
	d.auditRoutes()
	d.warnOfUnusedUpstreams()
	d.warnOfRules()
	d.config.Warnings = inOrder(d.warnings)
	return d.config, nil
}

func (d *decoder) fail(at Position, format string, args ...any) {
	if len(d.errors) < maxProblems {
		d.errors = append(d.errors, newProblem(at, format, args...))
	}
}

func (d *decoder) warn(at Position, format string, args ...any) {
	if len(d.warnings) < maxProblems {
		d.warnings = append(d.warnings, newProblem(at, format, args...))
	}
}

// newProblem keeps the message to one printable line, whatever text of the
// file a library's error repeats.
func newProblem(at Position, format string, args ...any) Problem {
	return Problem{at, strings.Map(func(r rune) rune {
		if isUnprintable(r) {
			return '?'
		}
		return r
	}, fmt.Sprintf(format, args...))}
}

// names remembers where each name of one kind was first used.
type names map[string]Position

// claim reports an error at n if name is taken.
func (taken names) claim(n *node, kind, name string) {
	if first, found := taken[name]; found && name != "" {
		n.fail("%s %s is already used at %s", kind, quote(name), first)
		return
	}
	taken[name] = n.position
}
