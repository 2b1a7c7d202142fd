package feeds

import (
	"context"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/supervisor/essential"
)

const (
	// hostSettle gathers the changes that one lease or one link's start brings.
	hostSettle = 100 * time.Millisecond
	// hostRest is how many times as long as a look at the host took the next one waits.
	// A router's tables are large, and change all the time.
	hostRest = 20
)

// arrangeHostFollower follows the host for as long as some feed is carved. The caller holds the mutex.
func (m *Manager) arrangeHostFollower() {
	needed := slices.ContainsFunc(*m.feeds.Load(), func(f feed) bool { return isCarved(f.Feed) })
	if needed == (m.leaveHost != nil) {
		return
	}
	if !needed {
		m.leaveHost()
		m.leaveHost = nil
		return
	}
	var ctx context.Context
	ctx, m.leaveHost = context.WithCancel(m.ctx)
	changed := make(chan struct{}, 1)
	notify := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	m.routines.Go(func() { m.warnUnfollowed(essential.Follow(ctx, notify)) })
	for _, name := range essential.ResolverFiles {
		m.followResolvers(ctx, "/"+name, notify)
	}
	m.routines.Go(func() { m.followHost(ctx, changed) })
}

func (m *Manager) warnUnfollowed(err error) {
	if err != nil {
		m.options.Logger.Warn("cannot follow the host's network; some carve-outs wait for each feed's refresh", "error", err)
	}
}

// followResolvers reports changes of a file that names resolvers. The caller holds the mutex.
func (m *Manager) followResolvers(ctx context.Context, path string, notify func()) {
	file, err := m.watchFile(path)
	if m.warnUnfollowed(err); err != nil {
		return
	}
	m.routines.Go(func() {
		defer file.Close()
		for {
			select {
			case <-file.Changed:
				notify()
			case <-ctx.Done():
				return
			}
		}
	})
}

func (m *Manager) followHost(ctx context.Context, changed <-chan struct{}) {
	for rest := hostSettle; ; {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
		rest = max(hostSettle, hostRest*m.carveAgain(ctx))
	}
}

// carveAgain brings every feed's carve-outs up to date, and returns how long it looked at the host.
func (m *Manager) carveAgain(ctx context.Context) time.Duration {
	start := time.Now()
	holes, err := m.holes()
	took := time.Since(start)
	m.warnUnfollowed(err)
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, previous := range *m.feeds.Load() {
		if err == nil && ctx.Err() == nil && isCarved(previous.Feed) && !slices.Equal(holes, previous.holes) {
			next := previous
			next.Loaded = m.recarved(previous)
			m.publish(previous, next)
		}
	}
	return took
}

// recarved enforces a feed's present list with the host's present holes. The caller holds the mutex.
func (m *Manager) recarved(f feed) Loaded {
	if f.edition == nil {
		return f.Loaded
	}
	loaded, err := m.enforce(f, f.edition)
	if err != nil {
		m.options.Logger.Warn("cannot bring a feed's carve-outs up to date", "feed", f.Feed.Name, "error", err)
	}
	return loaded
}
