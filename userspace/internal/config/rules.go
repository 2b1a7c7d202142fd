package config

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/internal/capacity"
)

func (d *decoder) decodeRules(n *node, observe bool) []Rule {
	var rules []Rule
	taken, entries := names{}, 0
	for _, item := range n.listOfAtMost(capacity.Rules) {
		rule := d.decodeRule(item, observe)
		rule.Name = taken.claimOrDerive(item, rule.Name, rule.derivedName())
		rules = append(rules, rule)
		if entries += len(rule.Ports) + len(rule.SourcePorts) + len(rule.From) + len(rule.To); entries > capacity.RuleEntries {
			item.fail("the rules up to here have more than %d addresses and port ranges; move long lists to firewall.block or a feed", capacity.RuleEntries)
			break
		}
	}
	if len(rules) > 0 && len(d.config.Interfaces) == 0 {
		n.fail(`only the kernel can enforce these; name the NICs to filter under "interfaces"`)
	}
	return rules
}

func (d *decoder) decodeRule(n *node, observe bool) Rule {
	rule := Rule{Position: n.position}
	s := n.section()
	read(s.get("name"), &rule.Name, parseName)
	rule.Protocols = decodeProtocols(s.get("protocol"))
	rule.Ports = decodePorts(s.get("ports"), rule.Protocols)
	rule.SourcePorts = decodePorts(s.get("source_ports"), rule.Protocols)
	if rule.Protocols == nil && len(rule.Ports)+len(rule.SourcePorts) > 0 {
		rule.Protocols = []uint8{TCP, UDP}
	}
	rule.From = parseList(s.get("from"), ParsePrefix)
	rule.To = parseList(s.get("to"), ParsePrefix)
	rule.Interfaces = parseList(s.get("interfaces"), d.parseFilteredInterface)
	action, _ := parse(s.require("action"), oneOf("pass", "drop"))
	rule.Drop = action == "drop"
	rule.Observe = decodeMode(s.get("mode"), observe)
	s.finish()
	if !rule.fitsFamily(true) && !rule.fitsFamily(false) {
		n.fail(`"from" and "to" have no address family in common, so no packet matches`)
	}
	return rule
}

func (d *decoder) parseFilteredInterface(text string) (string, error) {
	var filtered []string
	for _, nic := range d.config.Interfaces {
		filtered = append(filtered, nic.Name)
	}
	if len(filtered) > 0 && !slices.Contains(filtered, text) {
		return "", fmt.Errorf("%s is not one of the filtered interfaces; %s", quote(text), suggest(text, filtered))
	}
	return text, nil
}

// fitsFamily reports whether the rule can match a packet of IPv4, or else of IPv6.
func (r Rule) fitsFamily(ipv4 bool) bool {
	fits := func(prefixes []netip.Prefix) bool {
		return len(prefixes) == 0 || slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Addr().Is4() == ipv4 })
	}
	return fits(r.From) && fits(r.To)
}

// derivedName returns a name such as "pass tcp 80,443 #1f3a9c0e". It depends on
// neither the rule's place nor its mode, so the rule keeps its counter.
func (r Rule) derivedName() string {
	action := "pass"
	if r.Drop {
		action = "drop"
	}
	digest := sha256.Sum256(fmt.Append(nil, r.Protocols, r.Ports, r.SourcePorts, r.From, r.To, r.Interfaces))
	return fmt.Sprintf("%s %s #%x", action, trafficLabel(r.Protocols, r.Ports), digest[:4])
}
