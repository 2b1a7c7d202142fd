package feeds

import "github.com/cutwater/cutwater/userspace/internal/config"

// Hold keeps the present feeds' lists and last good copies until Release, whatever is configured
// meanwhile, so that Configure can return to them even if their sources have gone. Holding again
// changes nothing.
func (m *Manager) Hold() { m.held.CompareAndSwap(nil, m.feeds.Load()) }

// Release undoes Hold, and stores the copies that had to wait for it.
func (m *Manager) Release() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.held.Swap(nil) == nil || !m.started() || m.ctx.Err() != nil {
		return
	}
	for _, f := range *m.feeds.Load() {
		m.routines.Go(func() {
			f.slot.turn.Lock()
			defer f.slot.turn.Unlock()
			m.save(f.Feed.Name, f.slot)
		})
	}
}

func (m *Manager) heldFeeds() []feed {
	if held := m.held.Load(); held != nil {
		return *held
	}
	return nil
}

// heldAs returns the held feed that these settings read alike.
func (m *Manager) heldAs(settings config.Feed) (feed, bool) {
	held, found := named(m.heldFeeds(), settings.Name)
	return held, found && sameReading(held.Feed, settings)
}

// displaces reports whether storing a document would overwrite the copy of another source, held or in force.
func (m *Manager) displaces(name string, d *document) bool {
	owner, found := named(m.heldFeeds(), name)
	if !found {
		owner, found = m.current(name)
	}
	return found && owner.Feed.Source != d.source
}
