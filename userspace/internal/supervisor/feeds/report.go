package feeds

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Report describes every feed, but for its hits. It never waits.
func (m *Manager) Report() report.Feeds {
	described := []report.Feed{}
	for _, f := range *m.feeds.Load() {
		described = append(described, f.describe())
	}
	return report.Feeds{Feeds: described}
}

func (f feed) describe() report.Feed {
	described := report.Feed{
		Name: f.Feed.Name, Source: displayed(f.Feed.Source), Action: f.Feed.Action, Observe: f.Feed.Observe,
		Entries: f.edition.size(), Prefixes: len(f.Prefixes), Checked: moment(f.checked),
		CarveOuts: []report.CarveOut{}, Problems: []report.BadRow{},
	}
	if f.failure != nil {
		described.Error = f.failure.Error()
	}
	for _, h := range f.cut {
		described.CarveOuts = append(described.CarveOuts, report.CarveOut{Prefix: h.prefix.String(), Reason: h.reason})
	}
	if f.edition != nil {
		list := f.edition.list
		described.Format, described.BadRows, described.Updated = list.Format, list.BadRows, moment(f.edition.Updated)
		for _, problem := range list.Problems {
			described.Problems = append(described.Problems, report.BadRow{Line: problem.Line, Message: problem.Message})
		}
	}
	return described
}

func moment(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC().Truncate(time.Second))
}

// Warnings says which feeds are not as their sources have them. It never waits.
func (m *Manager) Warnings() (warnings []report.Warning) {
	for _, f := range *m.feeds.Load() {
		warnings = append(warnings, f.warnings()...)
	}
	return warnings
}

func (f feed) warnings() (warnings []report.Warning) {
	warn := func(code, wording string, err error) {
		if err != nil {
			warnings = append(warnings, report.Warning{Code: code, Message: fmt.Sprintf(wording, f.Feed.Name, err)})
		}
	}
	switch {
	case f.edition != nil:
		warn("feed_stale", "feed %s keeps its last good list: %v", f.failure)
	case f.Feed.Action == config.FeedAllow || f.Feed.Action == config.FeedTrust:
		warn("feed_missing", "feed %s has no list, and automatic bans wait until it has one: %v", f.failure)
	default:
		warn("feed_missing", "feed %s has no list: %v", f.failure)
	}
	warn("feed_bad_rows", "feed %s: %v", f.skippedRows())
	warn("feed_copy", "feed %s: %v", cmp.Or(f.unstored, f.unrestored))
	warn("feed_unwatched", "feed %s: %v", f.unwatched)
	return warnings
}

// logChange logs what is new, so that a failure that repeats is logged once.
func (m *Manager) logChange(previous, next feed) {
	if next.edition != nil && (!previous.edition.sameList(next.edition) || !slices.Equal(previous.cut, next.cut)) {
		var cut []string
		for _, h := range next.cut {
			cut = append(cut, fmt.Sprintf("%s (%s)", h.prefix, h.reason))
		}
		m.options.Logger.Info("loaded a feed", "feed", next.Feed.Name, "entries", next.edition.size(), "carved_out", cut)
	}
	known := previous.warnings()
	for _, warning := range next.warnings() {
		if !slices.Contains(known, warning) {
			m.options.Logger.Warn(warning.Message, "code", warning.Code, "feed", next.Feed.Name)
		}
	}
	if previous.failure != nil && next.failure == nil {
		m.options.Logger.Info("a feed's source works again", "feed", next.Feed.Name)
	}
}
