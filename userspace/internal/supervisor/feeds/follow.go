package feeds

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/watch"
)

// upkeepInterval is how often a feed's files in the state directory are looked after.
const upkeepInterval = 5 * time.Second

// A follower is the goroutine that keeps one feed up to date. It lasts until Close,
// or until a reload changes how the feed is read.
type follower struct {
	settings config.Feed
	stop     context.CancelFunc
}

// arrangeFollowers gives each feed one follower. A download in progress outlasts a
// reload that leaves its feed alone. The caller holds the mutex.
func (m *Manager) arrangeFollowers() {
	for name, running := range m.followers {
		if f, found := m.current(name); !found || !running.serves(f.Feed) {
			running.stop()
			delete(m.followers, name)
		}
	}
	if m.ctx.Err() != nil {
		return
	}
	m.arrangeHostFollower()
	for _, f := range *m.feeds.Load() {
		if m.followers[f.Feed.Name] == nil {
			ctx, stop := context.WithCancel(m.ctx)
			m.followers[f.Feed.Name] = &follower{f.Feed, stop}
			file := m.watch(f)
			m.routines.Go(func() { m.follow(ctx, f.Feed, file) })
		}
	}
}

// serves is never true of a file, whose new follower stores what the reload read.
func (f *follower) serves(settings config.Feed) bool {
	return isURL(settings.Source) && sameReading(f.settings, settings) && f.settings.CA.Path == settings.CA.Path
}

// watch returns nil for a URL, or a file that cannot be watched. The caller holds the mutex.
func (m *Manager) watch(f feed) *watch.File {
	if isURL(f.Feed.Source) {
		return nil
	}
	file, err := m.watchFile(f.Feed.Source)
	if err != nil {
		err = fmt.Errorf("%w; until a reload can watch it, its file is read only when a refresh is due", err)
	}
	next := f
	next.unwatched = err
	m.publish(f, next)
	return file
}

// watchFile starts the watcher if need be. The caller holds the mutex.
func (m *Manager) watchFile(path string) (_ *watch.File, err error) {
	if m.watcher == nil {
		if m.watcher, err = watch.Open(); err != nil {
			return nil, err
		}
	}
	return m.watcher.Follow(path)
}

// follow updates a feed whenever its file changes or its time comes. It closes the
// file, which may be nil.
func (m *Manager) follow(ctx context.Context, settings config.Feed, file *watch.File) {
	var changed <-chan struct{}
	if file != nil {
		defer file.Close()
		changed = file.Changed
	}
	upkeep := time.NewTicker(m.upkeep)
	defer upkeep.Stop()
	var next time.Time // the ledger may put a URL off further
	for failures := 0; ; {
		if !m.now().Before(next) {
			switch tried, err := m.update(ctx, settings.Name, whenDue); {
			case !tried, err == nil && isURL(settings.Source):
				failures = 0
			case err == nil:
				failures, next = 0, m.now().Add(refreshOf(settings))
			default:
				failures++
				next = m.now().Add(m.retryPause(settings.Name, failures))
			}
		}
		pause := next.Sub(m.now())
		if f, found := m.current(settings.Name); found && isURL(settings.Source) {
			wait, _ := m.untilDue(f)
			pause = max(pause, wait)
		}
		select {
		case <-changed:
			next = time.Time{}
		case <-m.after(pause):
		case <-upkeep.C:
			m.saveIfIdle(settings.Name)
		case <-ctx.Done():
			return
		}
	}
}

// retryPause is short, so that a network that comes up late is soon made use of.
// A file that is merely bad need not be parsed every minute: a change is noticed.
func (m *Manager) retryPause(name string, failures int) time.Duration {
	f, _ := m.current(name)
	if isURL(f.Feed.Source) || errors.Is(f.failure, errUnfinished) {
		return backOff(failures, min(refreshOf(f.Feed), longestRetry))
	}
	return backOff(failures, refreshOf(f.Feed))
}

func (m *Manager) saveIfIdle(name string) {
	if f, found := m.current(name); found && f.slot.turn.TryLock() {
		defer f.slot.turn.Unlock()
		m.save(name, f.slot)
	}
}
