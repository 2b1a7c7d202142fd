package nginx

import (
	"cmp"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

// A rank is a kind of server name. nginx tries them in this order.
type rank uint8

const (
	exactName    rank = iota
	leadingStar       // *.example.com
	trailingStar      // www.*
	regexName
	absentName // "", for a request with no Host
)

// A serverName's text is as Cutwater's host takes it, or else nginx's expression.
type serverName struct {
	rank    rank
	text    string
	pattern *pcre.Pattern
	source  *directive
}

var hostPattern = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)

// namesOf returns the names of a server. One without server_name has the name "".
func (s *section) namesOf(server *block) (names []serverName) {
	if server.own["server_name"] == nil {
		return []serverName{{rank: absentName, source: server.directive}}
	}
	for _, d := range server.own["server_name"] {
		for _, written := range d.Args {
			if strings.EqualFold(written, "$hostname") {
				written, _ = os.Hostname()
				s.report(d, "$hostname is taken to be this machine's name, %q", written)
			}
			if written == "" {
				names = append(names, serverName{rank: absentName, source: d})
			}
			names = append(names, parseServerName(written, d)...)
		}
	}
	return names
}

// parseServerName returns nothing for a name that no client uses, such as "_".
func parseServerName(written string, source *directive) []serverName {
	if expression, isRegex := strings.CutPrefix(written, "~"); isRegex {
		return []serverName{{rank: regexName, text: expression, source: source}}
	}
	written = strings.ToLower(written)
	if domain, found := strings.CutPrefix(written, "."); found {
		return append(parseServerName(domain, source), parseServerName("*."+domain, source)...)
	}
	name, rest := serverName{text: written, source: source}, written
	if domain, found := strings.CutPrefix(written, "*."); found {
		name.rank, name.text, rest = leadingStar, "*"+written, domain
	} else if start, found := strings.CutSuffix(written, ".*"); found {
		name.rank, rest = trailingStar, start
	}
	isIPv6 := strings.HasPrefix(written, "[") && strings.HasSuffix(written, "]")
	if written == "_" || !hostPattern.MatchString(rest) && !isIPv6 {
		return nil
	}
	return []serverName{name}
}

// compare orders names so that the first to match is nginx's choice.
func (n serverName) compare(other serverName) int {
	if n.rank != other.rank || n.rank == exactName || n.rank == regexName {
		return cmp.Compare(n.rank, other.rank)
	}
	return cmp.Compare(strings.Count(other.text, "."), strings.Count(n.text, "."))
}

// isIndexed reports whether the matcher host takes the name.
func (n serverName) isIndexed() bool {
	return n.rank < trailingStar || n.rank == trailingStar && strings.Count(n.text, ".") == 1
}

// expression returns one that matches the same hosts as a name that is none itself.
func (n serverName) expression() string {
	return "^" + strings.NewReplacer(`\*\*`, `[^/:]+`, `\*`, `[^/:]+`).Replace(regexp.QuoteMeta(n.text)) + "$"
}

// hostMatching applies a pattern for $host to the field, which may have capitals, a last dot and a port.
func hostMatching(p *pcre.Pattern) conditions {
	forField := func(expression string) string {
		if expression == "" {
			return ""
		}
		return "(?i)" + strings.TrimPrefix(replaceAnchors(expression, "^", `\.?(?::\d*)?$`), "(?i)")
	}
	return matching("headers", "Host", &pcre.Pattern{Text: forField(p.Text), Unless: forField(p.Unless)})
}

// A claim is some of a server's names, which one route matches.
type claim struct {
	site  *site
	names []serverName
}

// claims returns the routes that the servers of a listener need, in nginx's order of precedence. The
// default server's comes last, and has no names.
func claims(sites []*site, fallback *site) (all []claim) {
	type owned struct {
		serverName
		site *site
	}
	var names, expressions []owned
	owners := map[string]*site{}
	for _, s := range sites {
		for _, name := range s.names {
			if owners[name.text] != nil {
				continue // nginx warns, and the first keeps it
			}
			owners[name.text], names = s, append(names, owned{name, s})
			if name.pattern != nil {
				expressions = append(expressions, owned{name, s})
			}
		}
	}
	slices.SortStableFunc(names, func(a, b owned) int { return a.compare(b.serverName) })

	// An exact name that no other server could take may stand anywhere, so it joins its server's last route.
	isContested := func(name owned) bool {
		for i, c := range name.text {
			if c != '.' {
				continue
			}
			for _, rival := range []*site{owners["**"+name.text[i:]], owners[name.text[:i]+".*"]} {
				if rival != nil && rival != name.site {
					return true
				}
			}
		}
		return slices.ContainsFunc(expressions, func(rival owned) bool { return rival.site != name.site && rival.pattern.Matches(name.text) })
	}
	for len(names) > 0 && last(names).site == fallback {
		names = names[:len(names)-1]
	}
	loose := map[*site][]serverName{}
	hasWildcard := map[*site]bool{fallback: true}
	for _, name := range names {
		hasWildcard[name.site] = hasWildcard[name.site] || name.rank != exactName && name.isIndexed()
	}
	for _, name := range names {
		switch previous := last(all); {
		case name.rank == exactName && hasWildcard[name.site] && !isContested(name):
			loose[name.site] = append(loose[name.site], name.serverName)
		case previous.site == name.site && name.isIndexed() && last(previous.names).isIndexed():
			all[len(all)-1].names = append(previous.names, name.serverName)
		default:
			all = append(all, claim{name.site, []serverName{name.serverName}})
		}
	}
	for i, c := range all {
		if c.site != fallback && c.names[0].isIndexed() {
			all[i].names = append(loose[c.site], c.names...)
			delete(loose, c.site)
		}
	}
	return append(all, claim{site: fallback})
}

func (c claim) conditions() conditions {
	var hosts []string
	for _, name := range c.names {
		switch {
		case name.rank == absentName:
			return not(conditions{{key: "headers", name: "Host", regex: "."}})
		case name.pattern != nil:
			return hostMatching(name.pattern)
		case !name.isIndexed():
			return hostMatching(&pcre.Pattern{Text: name.expression()})
		}
		hosts = append(hosts, name.text)
	}
	if hosts == nil {
		return nil
	}
	return is("host", hosts...)
}

// refuseEmptyLabels returns a route for hosts such as .example.com, if it is needed. nginx's leading wildcards
// take them and Cutwater's do not, so they would reach another server.
func (s *section) refuseEmptyLabels(all []claim) []*route {
	for _, c := range all {
		if i := slices.IndexFunc(c.names, func(name serverName) bool { return name.rank == leadingStar }); i >= 0 {
			d, refusal := c.names[i].source, outline.Of("respond", outline.Of("status", http.StatusBadRequest))
			when := conditions{{key: "headers", name: "Host", regex: `^\.`}}
			return []*route{{source: d, comment: s.where(d), when: when, action: *refusal, ignored: sharedSettings}}
		}
	}
	return nil
}
