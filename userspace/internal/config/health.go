package config

import (
	"fmt"
	"strings"
	"time"
)

func decodeHealth(n *node, kind string) *Health {
	if n == nil || n.isOff() {
		return nil
	}
	return new(decodeProbes(n.sectionOr("path"), kind))
}

// decodeProbes reads and finishes a health section.
func decodeProbes(s *section, kind string) Health {
	health := Health{Every: 2 * time.Second, Timeout: 2 * time.Second, Fails: 3, Passes: 2}
	const mostInARow = 100
	if path := s.get("path"); path != nil && (kind == ProtocolTCP || kind == ProtocolRPC) {
		path.fail("only HTTP servers can be asked for a path, and these speak %s; to probe them, write health: {every: 2s}", kind)
	} else {
		read(path, &health.Path, parseTarget)
	}
	if host := s.get("host"); host != nil && s.get("path") == nil {
		host.fail("only a probe that asks for a path names a host; add path: /")
	} else {
		read(host, &health.Host, parseProbeHost)
	}
	read(s.get("every"), &health.Every, parseProbeTime)
	read(s.get("timeout"), &health.Timeout, parseProbeTime)
	read(s.get("fails"), &health.Fails, between(1, mostInARow))
	read(s.get("passes"), &health.Passes, between(1, mostInARow))
	s.finish()
	return health
}

// parseProbeHost reads a Host field, which may have a port.
func parseProbeHost(text string) (string, error) {
	name, err := parseHostPattern(text)
	if err == nil && (strings.Contains(name, "*") || strings.Contains(name, ":") && !strings.HasPrefix(text, "[")) {
		err = fmt.Errorf("%s cannot be sent as a Host; write one name, or an IPv6 address in brackets", quote(text))
	}
	return text, err
}

func parseProbeTime(text string) (time.Duration, error) {
	const least = 10 * time.Millisecond
	duration, err := ParseDuration(text)
	if err == nil && duration < least {
		err = fmt.Errorf("%s is less than %v; a usual value is 2s", quote(text), least)
	}
	return duration, err
}
