package feeds

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/watch"
)

const (
	firstRetry = 5 * time.Second
	// defaultRefresh is for a feed that names none. Files are read again too: the
	// host's addresses change, and a network file system reports no changes.
	defaultRefresh = time.Hour
)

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
	return isURL(settings.Source) && sameReading(f.settings, settings) &&
		f.settings.Refresh == settings.Refresh && f.settings.CA.Path == settings.CA.Path
}

// watch returns nil for a URL, or a file that cannot be watched. The caller holds the mutex.
func (m *Manager) watch(f feed) (file *watch.File) {
	if isURL(f.Feed.Source) {
		return nil
	}
	var err error
	if m.watcher == nil {
		m.watcher, err = watch.Open()
	}
	if err == nil {
		file, err = m.watcher.Follow(f.Feed.Source)
	}
	if err != nil {
		err = fmt.Errorf("%w; until a reload can watch it, its file is read only when a refresh is due", err)
	}
	next := f
	next.unwatched = err
	m.publish(f, next)
	return file
}

// follow updates a feed at once, and then whenever its file changes or its time
// comes. It closes the file, which may be nil.
func (m *Manager) follow(ctx context.Context, settings config.Feed, file *watch.File) {
	var changed <-chan struct{}
	if file != nil {
		defer file.Close()
		changed = file.Changed
	}
	refresh, retry := cmp.Or(settings.Refresh, defaultRefresh), firstRetry
	for {
		pause := refresh
		if m.update(ctx, settings.Name, false) {
			retry = firstRetry
		} else {
			pause, retry = min(retry, refresh), min(2*retry, refresh)
		}
		select {
		case <-changed:
		case <-m.after(pause):
		case <-ctx.Done():
			return
		}
	}
}
