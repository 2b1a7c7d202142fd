package config

import (
	"slices"
	"strings"
)

// vocabulary lists the keys of a section that only some protocols have, with those protocols.
type vocabulary map[string][]string

var (
	everyProtocol = []string{ProtocolHTTP, ProtocolTCP, ProtocolRPC}
	onlyHTTP      = []string{ProtocolHTTP}
	onlyTCP       = []string{ProtocolTCP}
	onlyRPC       = []string{ProtocolRPC}
	notTCP        = []string{ProtocolHTTP, ProtocolRPC}

	// routeKeys gains the matchers and the actions in init.
	routeKeys = vocabulary{
		"strip_prefix": onlyHTTP, "add_prefix": onlyHTTP, "max_body": onlyHTTP, "websocket": onlyHTTP,
		"request_headers": onlyHTTP, "response_headers": onlyHTTP, "basic_auth": onlyHTTP, "forward_auth": onlyHTTP,
		"errors": onlyHTTP, "compress": onlyHTTP, "buffer": onlyHTTP,
		"rewrite": onlyHTTP, "force_get": onlyHTTP, "internal": onlyHTTP, "mend_location": onlyHTTP,
		"max_message": onlyRPC,
	}
	routeTimeoutKeys    = vocabulary{"response": notTCP}
	limitKeys           = vocabulary{"concurrent": {ProtocolHTTP, ProtocolTCP}}
	listenerTimeoutKeys = vocabulary{"idle": notTCP}

	// counterparts says what a user most likely wants, by a key and the protocol that lacks it.
	counterparts = map[[2]string]string{
		{"host", ProtocolTCP}:         "sni",
		{"sni", ProtocolHTTP}:         "host",
		{"methods", ProtocolRPC}:      "rpc_methods",
		{"concurrent", ProtocolRPC}:   "requests",
		{"max_body", ProtocolRPC}:     "max_message",
		{"max_message", ProtocolHTTP}: "websocket: {max_message: SIZE}",
		{"idle", ProtocolTCP}:         "timeouts: {stall: DURATION} on a route",
	}
)

// A group's decoder refers to routeKeys, so the variable's own initializer cannot refer to the actions.
func init() {
	for _, matcher := range matchers {
		routeKeys.confine(matcher.key, matcher.protocols)
	}
	for _, action := range new(decoder).actions() {
		routeKeys.confine(action.key, action.protocols)
	}
}

func (v vocabulary) confine(key string, protocols []string) {
	if !slices.Equal(protocols, everyProtocol) {
		v[key] = protocols
	}
}

// anyProtocol stands for a protocol that was reported as unknown. Everything
// fits it, so that one mistake gives one error.
const anyProtocol = ""

// sectionFor is section without the keys that protocol lacks: they are
// reported if the file has them, read as absent, and never suggested.
func (n *node) sectionFor(protocol string, keys vocabulary) *section {
	return n.section().confinedTo(protocol, keys)
}

func (s *section) confinedTo(protocol string, keys vocabulary) *section {
	s.lacked = func(key string) bool {
		owners, confined := keys[key]
		return confined && protocol != anyProtocol && !slices.Contains(owners, protocol)
	}
	for _, entry := range s.entries {
		key := entry.key.text
		if !s.lacked(key) {
			continue
		}
		advice := "remove it"
		if counterpart, found := counterparts[[2]string{key, protocol}]; found {
			advice = "use " + counterpart
		}
		entry.key.fail("%q is for %s listeners, and this one's protocol is %s; %s", key, strings.Join(keys[key], " and "), protocol, advice)
	}
	return s
}
