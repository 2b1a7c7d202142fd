package config

import (
	"fmt"
	"net/mail"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const letsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"

func decodeACME(n *node, listener Listener) *ACME {
	if n == nil {
		return nil
	}
	acme := ACME{Position: n.position, Directory: letsEncrypt, Hosts: issuableHosts(listener.Routes)}
	s := n.section()
	read(s.get("email"), &acme.Email, parseEmail)
	read(s.get("directory"), &acme.Directory, parseDirectory)
	acme.CA = decodeFile(s.get("ca"))
	s.finish()
	switch {
	case len(acme.Hosts) > 0:
	case listener.Protocol == ProtocolRPC:
		n.fail(`has no name to get a certificate for, because rpc routes match none; use "certificates"`)
	default:
		n.fail(`has no name to get a certificate for; give a route of this listener a %q that is not a wildcard or an IP address`, nameKey(listener))
	}
	return &acme
}

// nameKey returns the matcher that holds host names on this listener.
func nameKey(listener Listener) string {
	if listener.Protocol == ProtocolTCP {
		return "sni"
	}
	return "host"
}

func isWildcardHost(host string) bool { return strings.Contains(host, "*") }

func issuableHosts(routes []Route) []string {
	var hosts []string
	walkRoutes(routes, func(route *Route) {
		for _, host := range route.names() {
			if _, notAddress := netip.ParseAddr(host); notAddress != nil && !isWildcardHost(host) {
				hosts = append(hosts, host)
			}
		}
	})
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func parseEmail(text string) (string, error) {
	if address, err := mail.ParseAddress(text); err != nil || address.Address != text {
		return "", fmt.Errorf("%s is not an address such as ops@example.com", quote(text))
	}
	return text, nil
}

func parseDirectory(text string) (string, error) {
	location, err := url.Parse(text)
	if err != nil || location.Scheme != "https" || location.Hostname() == "" {
		return "", fmt.Errorf("%s is not the https URL of an issuer's directory", quote(text))
	}
	return text, nil
}
