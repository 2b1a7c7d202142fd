package feeds

import "github.com/cutwater/cutwater/userspace/internal/config"

// Preview returns the lists that Configure would give to commit, and changes nothing.
func (m *Manager) Preview(configured []config.Feed) ([]Loaded, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	plan, err := m.plan(configured, readFile)
	return listsOf(plan.feeds), err
}
