package router

import (
	"bytes"
	"strings"
)

// appendHostName appends an authority's host as config.Match spells hosts: in lower case, with no
// port, brackets or trailing dot.
func appendHostName(name, authority []byte) []byte {
	end := byte(':')
	if len(authority) > 0 && authority[0] == '[' {
		authority, end = authority[1:], ']'
	}
	if i := bytes.IndexByte(authority, end); i >= 0 {
		authority = authority[:i]
	}
	for _, c := range bytes.TrimSuffix(authority, []byte(".")) {
		name = append(name, lower(c))
	}
	return name
}

// A hostIndex finds the routes that a host can match, at a cost that does not depend on how many
// others there are. Each list holds positions in a routeList, in ascending order.
type hostIndex struct {
	exact    map[string][]int
	wildcard map[string][]int // by what follows "*."
	anyHost  []int
}

func (h *hostIndex) add(position int, hosts []string) {
	if len(hosts) == 0 {
		h.anyHost = append(h.anyHost, position)
		return
	}
	if h.exact == nil {
		h.exact, h.wildcard = map[string][]int{}, map[string][]int{}
	}
	for _, host := range hosts {
		if parent, ok := strings.CutPrefix(host, "*."); ok {
			h.wildcard[parent] = append(h.wildcard[parent], position)
		} else {
			h.exact[host] = append(h.exact[host], position)
		}
	}
}

// candidates returns the lists that apply to a host.
func (h *hostIndex) candidates(host []byte) [3][]int {
	lists := [3][]int{h.anyHost, h.exact[string(host)]}
	if len(h.wildcard) > 0 {
		if dot := bytes.IndexByte(host, '.'); dot > 0 {
			lists[2] = h.wildcard[string(host[dot+1:])]
		}
	}
	return lists
}
