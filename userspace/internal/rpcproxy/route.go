package rpcproxy

import (
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/router"
)

// find descends to the deepest route that matches. A group never falls through: if none of its
// children matches, the group itself is the route.
func find(r *router.StreamRoute, client netip.Addr, method uint32) *router.StreamRoute {
	holdsClient := func(prefix netip.Prefix) bool { return prefix.Contains(client) }
	holdsMethod := func(r config.Range) bool { return uint32(r.First) <= method && method <= uint32(r.Last) }
	for _, child := range r.Children {
		from, methods := child.Match.From, child.Match.RPCMethods
		if (len(from) == 0 || slices.ContainsFunc(from, holdsClient)) && (len(methods) == 0 || slices.ContainsFunc(methods, holdsMethod)) {
			return find(child, client, method)
		}
	}
	return r
}
