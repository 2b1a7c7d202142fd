package supervisor

import (
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/profile"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// These bound the pause between two gatherings of figures. One that takes longer than longestRest has
// mostly waited, on a stuck engine or in a stopped process, and as long a rest would outlast the next scrape.
const (
	shortestRest = 100 * time.Millisecond
	longestRest  = time.Second
)

// eventHandler returns what takes an engine's events. It never waits for figures, since gathering them
// needs the engine's own answers.
func (s *supervisor) eventHandler(engine *engineProcess) func(event ipc.Event) {
	scraped := make(chan struct{}, 1)
	go pace(scraped, engine.lost, func() bool {
		// A scrape that was queued on the socket may come before the engine is known to serve.
		if s.engine.Load() != engine || s.current.Load() == nil {
			return false
		}
		_ = engine.link.Send(ipc.Command{Figures: s.figures()}) // a send that fails ends the link
		return true
	})
	enforce := s.autoBanner.listen(engine.lost)
	return func(event ipc.Event) {
		if !event.Scraped {
			enforce(event)
			return
		}
		select {
		case scraped <- struct{}{}:
		default:
		}
	}
}

// pace tries for each request until it succeeds. It rests after each try for as long as that took,
// within the bounds, so no number of requests keeps it busy with ordinary tries for over half of the time.
func pace(requests, done <-chan struct{}, try func() (succeeded bool)) {
	for owed := false; ; {
		if !owed {
			select {
			case <-requests:
			case <-done:
				return
			}
		}
		start := time.Now()
		owed = !try()
		select {
		case <-time.After(min(max(shortestRest, time.Since(start)), longestRest)):
		case <-done:
			return
		}
	}
}

// figures gathers the supervisor's part of a scrape. The work does not grow with the bans or the lists.
func (s *supervisor) figures() *report.Figures {
	figures := &report.Figures{ReloadFailed: s.reloadFailed.Load(), Process: profile.OwnProcess()}
	figures.Status, _ = s.Status() // what fails there is one of its warnings
	figures.Bans, figures.Feeds = s.Census()
	if stats, err := s.Firewall.Stats(); err == nil {
		stats.Lost = s.autoBanner.losses()
		figures.Stats = &stats
	} else {
		figures.Status.Warnings = append(figures.Status.Warnings, report.Warning{Code: "counters_unreadable", Message: err.Error()})
	}
	return figures
}
