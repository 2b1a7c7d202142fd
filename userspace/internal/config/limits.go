package config

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cutwater/cutwater/userspace/internal/config/schema"
)

const (
	defaultBanAfter = 20
	maxRouteLimits  = 16
	maxRateCount    = 1_000_000_000
	maxRatePeriod   = 365 * 24 * time.Hour
)

// decodeLimits returns the inherited limits followed by n's.
func (d *decoder) decodeLimits(n *node, limits []Limit, route *scope) []Limit {
	inherits := len(limits) > 0
	for _, item := range n.list() {
		limit, ok := decodeLimit(item, route.protocol)
		if !ok {
			continue
		}
		if limit.Requests == (Rate{}) && limit.Concurrent == 0 {
			if inherits {
				item.fail(`"none" cannot lift the limits of a group; move this route out of the group`)
			}
			continue
		}
		if limit.Name == "" {
			limit.Name = d.unusedLimitName(route.lineage.limitName(limit.Requests))
		}
		d.registerLimit(item, limit)
		if slices.Contains(limits, limit) {
			continue
		}
		if len(limits) == maxRouteLimits {
			item.fail("a route has at most %d limits, its groups' included", maxRouteLimits)
			break
		}
		limits = extend(limits, []Limit{limit})
	}
	return limits
}

// decodeLimit gives "none" a zero limit.
func decodeLimit(n *node, protocol string) (limit Limit, ok bool) {
	errorsBefore := len(n.decoder.errors)
	s := n.sectionOr("requests").confinedTo(protocol, limitKeys)
	read(s.get("name"), &limit.Name, parseName)
	requests, concurrent := s.get("requests"), s.get("concurrent")
	if requests == nil && concurrent == nil {
		s.lacks(`"requests" or "concurrent"`)
	}
	limit.Requests = decodeRate(requests)
	read(concurrent, &limit.Concurrent, orNone(between(1, maxConnections)))
	limit.Ban, limit.BanAfter = decodeBan(s, 0)
	s.finish()
	return limit, len(n.decoder.errors) == errorsBefore
}

// decodeBan reads how long a ban lasts, and which offence of a minute earns it.
func decodeBan(s *section, defaultAfter int) (duration time.Duration, after int) {
	after = defaultAfter
	ban, banAfter := s.get("ban"), s.get("ban_after")
	read(ban, &duration, parseTimeout)
	read(banAfter, &after, between(1, maxRateCount))
	if banAfter != nil && ban == nil {
		banAfter.fail(`needs "ban", which says for how long`)
	}
	return duration, after
}

func (d *decoder) registerLimit(n *node, limit Limit) {
	first, found := d.config.Limits[limit.Name]
	if !found {
		d.config.Limits[limit.Name], d.limitLines[limit.Name] = limit, n.position
	} else if first != limit {
		n.fail("%s has other settings at %s; limits of one name share their buckets, so make them equal or rename one",
			quote(limit.Name), d.limitLines[limit.Name])
	}
}

// unusedLimitName keeps apart the unnamed limits of routes that look alike.
func (d *decoder) unusedLimitName(name string) string {
	d.unnamedLimits[name]++
	if uses := d.unnamedLimits[name]; uses > 1 {
		return fmt.Sprintf("%s-%d", name, uses)
	}
	return name
}

// lineage identifies a route by what it matches, not by where it stands, so
// that its unnamed limits keep their buckets when other lines change.
type lineage struct {
	listener string
	label    string // for people: the nearest name, path or host
	digest   [sha256.Size]byte
}

func (l lineage) child(route Route) lineage {
	const maxLabel = 64
	identity := strconv.Quote(route.Name)
	if route.Name == "" {
		identity = spellMatchers(route.Match)
	}
	l.digest = sha256.Sum256(append(l.digest[:], identity...))
	for _, label := range slices.Concat([]string{route.Name}, route.Match.ExactPaths, route.Match.Paths, route.names()) {
		if label != "" && len(label) <= maxLabel && utf8.ValidString(label) && !strings.ContainsFunc(label, isUnprintable) {
			l.label = label
			break
		}
	}
	return l
}

// limitName returns a name such as "web /login #1f3a9c0e". It leaves "concurrent" out, so that
// what is under way still counts after a reload that changes the number.
func (l lineage) limitName(rate Rate) string {
	digest := sha256.Sum256(fmt.Append(l.digest[:], rate))
	return fmt.Sprintf("%s #%x", strings.TrimSpace(l.listener+" "+l.label), digest[:4])
}

// decodeRate reads "100/s" or {rate: 100/s, burst: 200}. "none" is the zero Rate.
func decodeRate(n *node) Rate {
	var rate Rate
	s := n.sectionOr("rate")
	read(s.require("rate"), &rate, orNone(parseRate))
	if burst, ok := parse(s.get("burst"), between(1, maxRateCount)); ok && rate.Count > 0 {
		rate.Burst = burst
	}
	s.finish()
	return rate
}

// Refill returns the time in which the rate admits one burst.
func (r Rate) Refill() time.Duration {
	const longest = 100 * maxRatePeriod // keeps an absurd burst from overflowing
	return time.Duration(min(float64(r.Period)*float64(r.Burst)/float64(max(r.Count, 1)), float64(longest)))
}

func parseRate(text string) (Rate, error) {
	countText, periodText, _ := strings.Cut(strings.ReplaceAll(text, " / ", "/"), "/")
	if slices.Contains([]string{"s", "m", "h", "d"}, periodText) {
		periodText = "1" + periodText
	}
	count, countErr := between(1, maxRateCount)(countText)
	period, periodErr := ParseDuration(periodText)
	if countErr != nil || periodErr != nil || period < time.Second || period > maxRatePeriod {
		return Rate{}, expecting(fmt.Errorf("%s is not a rate; write a whole number from 1 for a period from 1s to 365d, as in 100/s, 30/m or 5/10m", quote(text)),
			schema.Matching(`^\+?[0-9]+(/| / )([smhd]|[0-9].*)$`))
	}
	return Rate{Count: count, Period: period, Burst: count}, nil
}
