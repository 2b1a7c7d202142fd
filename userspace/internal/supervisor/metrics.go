package supervisor

import (
	"time"

	"github.com/cutwater/cutwater/userspace/internal/ipc"
	"github.com/cutwater/cutwater/userspace/internal/metrics"
	"github.com/cutwater/cutwater/userspace/internal/report"
)

// figuresRest is the least pause between two gatherings of figures.
const figuresRest = 100 * time.Millisecond

// hearing returns what takes an engine's news. It never waits for figures, since gathering them
// needs the engine's own answers.
func (s *supervisor) hearing(engine *engineProcess) func(news ipc.Event) {
	scraped := make(chan struct{}, 1)
	go pace(scraped, engine.lost, func() bool {
		// A scrape that was queued on the socket may come before the engine is known to serve.
		if s.engine.Load() != engine || s.current.Load() == nil {
			return false
		}
		_ = engine.link.Send(ipc.Command{Figures: s.figures()}) // a send that fails ends the link
		return true
	})
	judge := s.judge.listen(engine.lost)
	return func(news ipc.Event) {
		if !news.Scraped {
			judge(news)
			return
		}
		select {
		case scraped <- struct{}{}:
		default:
		}
	}
}

// pace tries for each request until it succeeds. It rests after each try for at least as long as that
// took, so no number of requests keeps it busy for more than half of the time.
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
		case <-time.After(max(figuresRest, time.Since(start))):
		case <-done:
			return
		}
	}
}

// figures gathers the supervisor's part of a scrape. The work does not grow with the bans or the lists.
func (s *supervisor) figures() *report.Figures {
	figures := &report.Figures{ReloadFailed: s.reloadFailed.Load(), Process: metrics.OwnProcess()}
	figures.Status, _ = s.Status() // what fails there is one of its warnings
	figures.Bans, figures.Feeds = s.Census()
	if stats, err := s.Firewall.Stats(); err == nil {
		stats.Lost = s.judge.losses()
		figures.Stats = &stats
	} else {
		figures.Status.Warnings = append(figures.Status.Warnings, report.Warning{Code: "counters_unreadable", Message: err.Error()})
	}
	return figures
}
