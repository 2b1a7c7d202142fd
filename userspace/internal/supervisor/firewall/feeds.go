package firewall

import (
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/feeds"
)

// OnLists has notify called each time a feed has changed what Lists returns.
// RefreshFeeds waits for it, and so does Apply, which notify must not wait for in turn.
func (f *Firewall) OnLists(notify func()) { f.onLists.Store(&notify) }

// WatchFeeds keeps the feeds up to date until Close. Call it once, after Apply.
func (f *Firewall) WatchFeeds() { f.feeds.Start() }

// Feeds describes each feed's list in force.
func (f *Firewall) Feeds() (report.Feeds, error) {
	if err := f.loadFeeds(func([]feeds.Loaded) error { return nil }); err != nil {
		return report.Feeds{}, err
	}
	return f.withHits(f.feeds.Report())
}

// RefreshFeeds reads feeds from their sources, and returns once the result is enforced.
func (f *Firewall) RefreshFeeds(request report.RefreshRequest) (report.Feeds, error) {
	if err := f.loadFeeds(f.enforceFeeds); err != nil {
		return report.Feeds{}, err
	}
	refreshed, err := f.feeds.Refresh(request.Name, request.Force)
	if err != nil {
		return refreshed, err
	}
	return f.withHits(refreshed)
}

// loadFeeds gives the manager the last good configuration's feeds, if nothing was
// applied. Their files may have changed since the pinned program read them.
func (f *Firewall) loadFeeds(commit func([]feeds.Loaded) error) error {
	stored := f.policy.Load()
	if stored.compiled != nil {
		return nil
	}
	return f.feeds.Configure(stored.config.Firewall.Feeds, commit)
}

func (f *Firewall) withHits(described report.Feeds) (report.Feeds, error) {
	stats, err := f.Stats()
	for i, feed := range described.Feeds {
		if at := slices.IndexFunc(stats.Hits, func(hit report.Hit) bool { return hit.Kind == "list" && hit.Name == feed.Name }); at >= 0 {
			described.Feeds[i].Hits = stats.Hits[at].Packets
		}
	}
	return described, err
}

// enforceFeeds puts the feeds' new content in force, whole or not at all. The
// manager never calls it while a configuration is being applied.
func (f *Firewall) enforceFeeds(loaded []feeds.Loaded) error {
	current := f.policy.Load()
	next, err := compile(current.config, loaded, current)
	if err != nil {
		return err
	}
	if current.compiled != nil && next.compiled.table == current.compiled.table {
		f.policy.Store(next) // the entries may have moved to other lines
		return nil
	}
	if err := f.swapLists(next); err != nil {
		return err
	}
	if notify := f.onLists.Load(); notify != nil {
		(*notify)()
	}
	return nil
}

func (f *Firewall) swapLists(next *policy) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if err := f.adoptPins(); err != nil {
		return err
	}
	// Installing would pin again what the operator has detached. Attach catches up.
	if f.kernel != nil && len(f.kernel.Attachments()) > 0 {
		if err := f.install(next); err != nil {
			return err
		}
	}
	f.policy.Store(next)
	return nil
}
