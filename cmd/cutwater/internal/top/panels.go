package top

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

func (h *history) overLimit() panel {
	p := panel{title: "Over a limit", empty: "nobody", slack: 1}
	for _, over := range h.last.OverLimit {
		reason := text(bad, over.Reason)
		if over.Observed {
			reason = text(wary, "("+over.Reason+")")
		}
		p.rows = append(p.rows, []cell{source(over.Source), text(plain, over.Limit), reason})
	}
	return p
}

func source(prefix netip.Prefix) cell {
	c := text(plain, prefix.String())
	if prefix.IsSingleIP() {
		c = text(plain, prefix.Addr().String())
	}
	c.whole = true
	return c
}

func (h *history) dropReasons() panel {
	type drop struct {
		reason cell
		rate   float64
		total  uint64
	}
	var drops []drop
	for reason, total := range h.last.Stats.Drops {
		drops = append(drops, drop{text(plain, reason), h.drops[reason], total})
	}
	for reason, total := range h.last.Stats.Observed {
		drops = append(drops, drop{text(wary, "("+reason+")"), h.observed[reason], total})
	}
	slices.SortFunc(drops, func(a, b drop) int {
		return cmp.Or(cmp.Compare(b.rate, a.rate), cmp.Compare(b.total, a.total), cmp.Compare(a.reason.content, b.reason.content))
	})
	p := panel{title: "Drops", summary: "now, and in all", empty: "none"}
	for _, d := range drops {
		if d.total > 0 {
			p.rows = append(p.rows, []cell{d.reason, figure(strong, perSecond(d.rate)), figure(faint, short(float64(d.total)))})
		}
	}
	return p
}

// upstreams puts the servers that are down first, then those that are drained.
func (h *history) upstreams() panel {
	var down, drained, up [][]cell
	for _, upstream := range slices.Concat(h.last.Upstreams.Upstreams, h.last.Balancers) {
		for _, server := range upstream.Servers {
			name := upstream.Name
			if name == server.Server { // A route named the server itself, which needs the room.
				name = ""
			}
			row := func(state cell) []cell {
				state.whole = true
				return []cell{state, text(plain, name), text(plain, server.Server), figure(faint, short(float64(server.Active)))}
			}
			switch {
			case server.Drained:
				drained = append(drained, row(text(wary, "drained")))
			case server.Healthy && server.Standby:
				up = append(up, row(text(faint, "standby")))
			case server.Healthy:
				up = append(up, row(text(good, "up")))
			default:
				down = append(down, row(text(bad, "down")))
			}
		}
	}
	p := panel{title: "Upstreams", empty: "none", slack: 2, rows: slices.Concat(down, drained, up)}
	if !h.last.hasEngine() {
		p.empty = "unknown: the engine does not answer"
	}
	if len(p.rows) > 0 {
		p.summary = fmt.Sprintf("%d of %d up", len(up), len(p.rows))
	}
	return p
}

// filling names the maps that traffic and bans fill. The others are made to fit the configuration.
var filling = []string{"bans", "ban_ranges", "marks"}

// maps shows how full those maps are that can fill, and then the largest of the others.
func (h *history) maps() panel {
	p := panel{title: "Maps", empty: "no XDP program"}
	var memory uint64
	var fixed []int
	all := h.last.Stats.Maps
	for i, m := range all {
		memory += m.Bytes
		if !slices.Contains(filling, m.Name) {
			fixed = append(fixed, i)
		} else if m.Capacity > 1 {
			use := short(float64(m.Entries)) + "/" + short(float64(m.Capacity))
			p.rows = append(p.rows, []cell{text(plain, m.Name), gauge(m.Entries, m.Capacity), figure(plain, use)})
		}
	}
	slices.SortStableFunc(fixed, func(a, b int) int { return cmp.Compare(all[b].Bytes, all[a].Bytes) })
	for _, i := range fixed {
		p.rows = append(p.rows, []cell{text(faint, all[i].Name), figure(faint, ""), figure(faint, humanize.IBytes(all[i].Bytes))})
	}
	if memory > 0 {
		p.summary = humanize.IBytes(memory)
	}
	return p
}

// budget shows how near the engine is to its limits, and what has given way.
func (h *history) budget() panel {
	p := panel{title: "Budget", empty: "unknown"}
	b := h.last.Stats.Budget
	if b == nil {
		return p
	}
	p.summary = fmt.Sprintf("%s shed, %s refused", short(float64(b.Memory.Shed+b.Descriptors.Shed)), short(float64(b.Refused)))
	p.rows = [][]cell{
		{text(plain, "memory"), gauge(b.Memory.Used, b.Memory.Limit), figure(plain, humanize.IBytes(b.Memory.Used))},
		{text(plain, "descriptors"), gauge(b.Descriptors.Used, b.Descriptors.Limit), figure(plain, short(float64(b.Descriptors.Used)))},
	}
	return p
}

func gauge(used, capacity uint64) cell {
	const width, nearlyFull = 8, 0.9
	share, style := min(float64(used)/float64(max(capacity, 1)), 1), calm
	if share >= nearlyFull {
		style = bad
	}
	filled := int(share*width + 0.5)
	return figure(style, strings.Repeat("█", filled)+strings.Repeat("░", width-filled))
}

func (h *history) bans() panel {
	bans := h.last.Bans
	p := panel{
		title: "Bans", empty: "none", slack: 3, unlisted: max(bans.Count-len(bans.Recent), 0),
		summary: humanize.Comma(int64(bans.Count)) + " of " + humanize.Comma(int64(bans.Capacity)),
	}
	for _, ban := range bans.Recent {
		left := "for ever"
		if ban.Expires != nil {
			left = roughly(ban.Expires.Sub(h.last.at)) + " left"
		}
		p.rows = append(p.rows, []cell{source(ban.Prefix), figure(plain, left), text(calm, ban.Origin), text(plain, ban.Reason)})
	}
	return p
}

// roughly words a duration in the largest unit of which it has two.
func roughly(duration time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if duration >= 2*unit.length {
			return fmt.Sprintf("%d%s", duration/unit.length, unit.name)
		}
	}
	return fmt.Sprintf("%ds", max(duration/time.Second, 0))
}
