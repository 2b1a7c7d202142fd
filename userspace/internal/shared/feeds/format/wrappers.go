package format

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// maxExceptions bounds the work of taking a rule's exceptions out of each of its clients.
const maxExceptions = 256

var (
	// Only well-known daemons give the format away: "blocked: 192.0.2.1" is an error message.
	wrappersRow = regexp.MustCompile(`^\s*([\w.@-]+[\s,]+)*(ALL|sshd|sshd-\w+|\w*ftpd|in\.\w+|telnetd|snmpd|slapd|mysqld|imapd?|pop3d?|dovecot|sendmail|portmap|rpcbind|mountd)([\s,]+[\w.@-]+)*\s*:\s*\S`)
	// wrappersRule takes a rule's clients and options. Colons within brackets are an address's.
	wrappersRule = regexp.MustCompile(`^[^:]+:((?:\[[^\]]*\]|[^:])*)(.*)$`)
	allowOption  = regexp.MustCompile(`(?i):\s*allow\s*$`)

	errNoRule    = errors.New(`is not of the form "DAEMONS: CLIENTS", with IPv6 addresses in brackets`)
	errException = errors.New("has exceptions that are not addresses, or too many of them")
)

// readWrappers reads hosts.deny. Which daemons a rule names makes no difference to a feed.
func readWrappers(p *parser) error {
	for line := range p.lines.all {
		var joined strings.Builder
		text, goesOn := strings.CutSuffix(line.text, `\`)
		for joined.WriteString(text); goesOn && joined.Len() < maxLineBytes; joined.WriteString(" " + text) {
			next, _ := p.lines.take()
			text, goesOn = strings.CutSuffix(next.text, `\`)
		}
		if goesOn {
			return tooLong(line.number)
		}
		text, _, _ = strings.Cut(joined.String(), "#")
		if err := p.wrappersRule(line.number, trim(text)); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) wrappersRule(line int, text string) error {
	rule := wrappersRule.FindStringSubmatch(text)
	switch {
	case text == "":
		return nil
	case rule == nil || strings.Trim(rule[1], ", \t") == "":
		return p.reject(line, text, errNoRule)
	case allowOption.MatchString(rule[2]):
		return p.reject(line, text, errAllow)
	}
	clients, exceptions := cutExcept(strings.FieldsFunc(rule[1], func(r rune) bool { return r == ',' || isBlank(r) }))
	spared, ok := exceptedBy(exceptions)
	if !ok {
		return p.reject(line, text, errException)
	}
	holes := spansOf(Merge(spared))
	for i, client := range clients {
		if strings.EqualFold(client, "ALL") {
			return fmt.Errorf(`line %d: the client "ALL" would cover every address; remove it, and deny by default with a firewall rule`, line)
		}
		if i > 0 && isMask(clients[i-1], client) {
			return fmt.Errorf("line %d: the mask %s stands apart from its address; join them with a slash", line, quote(client))
		}
		addresses, err := parseClient(client)
		if err != nil {
			err = p.reject(line, client, err)
		} else {
			p.list.Rows++
			p.list.addAround(addresses, overlapping(holes, addresses), uint32(line))
			err = p.checkSize()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func cutExcept(words []string) (before, after []string) {
	if i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, "EXCEPT") }); i >= 0 {
		return words[:i], words[i+1:]
	}
	return words, nil
}

// exceptedBy reads what follows EXCEPT, which may have exceptions of its own.
func exceptedBy(words []string) ([]netip.Prefix, bool) {
	if len(words) == 0 || len(words) > maxExceptions {
		return nil, len(words) == 0
	}
	clients, exceptions := cutExcept(words)
	holes, ok := exceptedBy(exceptions)
	var list List
	for _, client := range clients {
		addresses, err := parseClient(client)
		if err != nil {
			return nil, false
		}
		list.add(addresses, 0)
	}
	rest, _ := Subtract(&list, holes)
	return rest.Prefixes, ok
}

var brackets = strings.NewReplacer("[", "", "]", "")

// parseClient also reads "192.0.2." and "[2001:db8::]/32".
func parseClient(text string) (span, error) {
	if strings.HasSuffix(text, ".") {
		return parseWildcard(text + "*")
	}
	return parseSpan(brackets.Replace(text))
}
