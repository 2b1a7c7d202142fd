// Package bans keeps the list of bans: in memory, in a journal on disk, and as
// the mirror that the engine consults.
package bans

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// The bounds on what one prefix can make us keep.
const (
	MaxReason  = 512 // bytes
	MaxOrigin  = 64  // bytes
	maxNode    = 64  // bytes
	maxOrigins = 64
)

// ThisNode is the node of a ban or a lift that was made here.
const ThisNode = ""

// Normalize checks a ban, fills in its defaults and spells it the one way.
func Normalize(ban report.Ban, now time.Time) (report.Ban, error) {
	ban.Prefix = lists.Canonical(ban.Prefix)
	if ban.Origin == "" {
		ban.Origin = report.OriginManual
	}
	if ban.Scope == "" {
		ban.Scope = report.ScopeHost
	}
	ban.Automatic = ban.Automatic && ban.Scope == report.ScopeService || termsOf(ban).impliesAutomatic()
	if ban.Created.Unix() <= 0 || ban.Created.After(now) {
		ban.Created = now
	}
	ban.Created = ban.Created.UTC()
	// UTC also drops the monotonic reading: expiry follows the wall clock.
	expires := until(ban).UTC()
	if ban.Expires = nil; expires.Before(banset.Forever) {
		ban.Expires = &expires
	}

	switch {
	case !ban.Prefix.IsValid():
		return ban, errors.New("a ban has no prefix: give each an address or a CIDR")
	case ban.Scope != report.ScopeHost && ban.Scope != report.ScopeService:
		return ban, fmt.Errorf("the ban on %s has the scope %.20q: use %q or %q", ban.Prefix, ban.Scope, report.ScopeHost, report.ScopeService)
	case len(ban.Origin) > MaxOrigin:
		return ban, fmt.Errorf("the origin of the ban on %s has %d bytes: shorten it to %d", ban.Prefix, len(ban.Origin), MaxOrigin)
	case len(ban.Node) > maxNode:
		return ban, fmt.Errorf("the node of the ban on %s has %d bytes: shorten it to %d", ban.Prefix, len(ban.Node), maxNode)
	case len(ban.Reason) > MaxReason:
		return ban, fmt.Errorf("the reason for the ban on %s has %d bytes: shorten it to %d", ban.Prefix, len(ban.Reason), MaxReason)
	}
	return ban, nil
}

// ObservedMark ends the reason of a ban that was earned while the firewall only observed.
const ObservedMark = " (observed)"

// Observed reports whether the ban is automatic, and has the ObservedMark.
func Observed(ban report.Ban) bool { return termsOf(ban).observed() }

// terms is what many bans have in common.
type terms struct {
	scope                report.Scope
	origin, reason, node string
	automatic            bool // only such a ban may give way to another
}

func termsOf(ban report.Ban) terms {
	return terms{scope: ban.Scope, origin: ban.Origin, reason: ban.Reason, node: ban.Node, automatic: ban.Automatic}
}

// impliesAutomatic is how version 1 of the journal, and the handovers and lists of its time, say that a ban
// is automatic. It never gains an origin.
func (t terms) impliesAutomatic() bool {
	return t.scope == report.ScopeService && (t.origin == report.OriginLimit || t.origin == report.OriginAbuse)
}

func (t terms) observed() bool { return t.automatic && strings.HasSuffix(t.reason, ObservedMark) }

// InForce reports whether the ban has yet to expire.
func InForce(ban report.Ban, now time.Time) bool {
	return until(ban).After(now)
}

func until(ban report.Ban) time.Time {
	if ban.Expires == nil {
		return banset.Forever
	}
	return *ban.Expires
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
