package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// hostPlaceholder is the server_name that follows the request.
const hostPlaceholder = "{host}"

func decodeBalance(balance, hash *node) (string, Template) {
	chosen, given := parse(balance, oneOf(RoundRobin, LeastRequests, Hash))
	key := decodeTemplate(hash)
	switch {
	case hash == nil && !given:
		return RoundRobin, nil
	case hash == nil:
		return chosen, nil
	case given && chosen != Hash:
		hash.fail("only balance: hash has a key, and the balance is %s; remove one of the two", chosen)
	case len(key) == 1 && key[0].Placeholder == Client:
		key = nil // so that both spellings choose alike
	case len(key) == 1 && key[0].Placeholder == Literal:
		hash.fail(`a key with no placeholder sends every request to one server; write one such as "{header.X-User}"`)
	}
	return Hash, key
}

func decodeSticky(n *node) *Sticky {
	if n == nil || n.isOff() {
		return nil
	}
	sticky, s := new(Sticky), n.sectionOr("cookie")
	read(s.require("cookie"), &sticky.Cookie, parseStickyCookie)
	sticky.Secret = decodeFile(s.get("secret_file"))
	s.finish()
	return sticky
}

func parseStickyCookie(text string) (string, error) {
	const maxLength = 128
	if len(text) > maxLength || !tokenPattern.MatchString(text) {
		return "", fmt.Errorf("%s is not a cookie's name; use up to %d letters, digits, hyphens and underscores", quote(text), maxLength)
	}
	return text, nil
}

func decodeRetryOn(n *node) []Range {
	const maxRanges = 32
	if n.isOff() {
		return nil
	}
	statuses := parseList(n, rangeWithin(400, 599))
	if len(statuses) > maxRanges {
		n.fail(`has more than %d entries; use ranges such as "502-504"`, maxRanges)
	}
	return statuses
}

func warnOfNoWeight(n *node, upstream Upstream) {
	if len(upstream.Servers) > 0 && !slices.ContainsFunc(upstream.Servers, func(server Server) bool { return server.Weight > 0 }) {
		n.decoder.warn(n.position, "every server has weight 0, so new clients are refused")
	}
}

func parseServerName(text string) (string, error) {
	switch {
	case text == hostPlaceholder:
		return text, nil
	case strings.Contains(text, "{"):
		return "", fmt.Errorf("%s is neither a host name nor %q, the only placeholder that can stand here", quote(text), hostPlaceholder)
	}
	return parseHostName(text)
}

// checkServerName sees to it that a name which follows the request has a request to follow, and that probes have one too.
func checkServerName(tls *node, upstream Upstream) {
	kind := upstream.Kind()
	switch {
	case !upstream.TLS.FollowsHost:
		return
	case kind == ProtocolTCP || kind == ProtocolRPC:
		tls.fail("only HTTP requests have a %s, and these servers speak %s; write the name itself", hostPlaceholder, kind)
		return
	case upstream.Health == nil || upstream.Health.Host != "" || upstream.TLS.SkipVerify:
		return
	}
	for _, server := range upstream.Servers {
		_, err := netip.ParseAddr(server.ServerName)
		switch {
		case server.TLS && server.ServerName == "":
			tls.fail("probes have no name to verify %s by; set health.host", quote(server.URL))
		case err == nil:
			tls.decoder.warn(server.Position, "probes expect a certificate for %s; set health.host to ask for a name", server.ServerName)
		}
	}
}
