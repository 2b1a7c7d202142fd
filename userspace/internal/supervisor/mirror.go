package supervisor

import (
	"net/netip"
	"sync"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/bans"
	"github.com/cutwater/cutwater/userspace/internal/firewall"
	"github.com/cutwater/cutwater/userspace/internal/ipc"
	"github.com/cutwater/cutwater/userspace/internal/report"
)

// A banMirror keeps one engine's copy of the bans up to date without ever making the firewall wait.
type banMirror struct {
	engine  *engineProcess
	changed chan struct{}
	sending sync.Mutex // keeps batches in order

	mu      sync.Mutex
	pending map[netip.Prefix]time.Time // only each prefix's last change
}

func newBanMirror(engine *engineProcess) *banMirror {
	return &banMirror{engine: engine, changed: make(chan struct{}, 1), pending: map[netip.Prefix]time.Time{}}
}

// start gives the engine every ban, then follows the changes until the engine is lost.
func (m *banMirror) start(wall *firewall.Firewall) error {
	current, unsubscribe := wall.Subscribe(m.note)
	if _, err := m.engine.call(ipc.Command{Bans: current}, changeTimeout); err != nil {
		unsubscribe()
		return err
	}
	go func() {
		defer unsubscribe()
		for {
			select {
			case <-m.changed:
				m.flush()
			case <-m.engine.lost:
				return
			}
		}
	}()
	return nil
}

func (m *banMirror) note(entries []bans.Entry) {
	m.mu.Lock()
	for _, entry := range entries {
		m.pending[entry.Prefix] = entry.Until
	}
	m.mu.Unlock()
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// flush returns once the engine enforces every change so far. An engine that cannot is replaced.
func (m *banMirror) flush() {
	m.sending.Lock()
	defer m.sending.Unlock()
	m.mu.Lock()
	var batch []bans.Entry
	for prefix, until := range m.pending {
		batch = append(batch, bans.Entry{Prefix: prefix, Until: until})
	}
	m.pending = map[netip.Prefix]time.Time{}
	m.mu.Unlock()
	if len(batch) == 0 {
		return
	}
	if _, err := m.engine.call(ipc.Command{Bans: batch}, changeTimeout); err != nil {
		m.engine.retire()
	}
}

// Ban returns once the engine enforces the bans too: with no interfaces, nothing else does.
func (s *supervisor) Ban(request report.BanRequest) (report.BanResult, error) {
	defer s.flushBans()
	return s.Firewall.Ban(request)
}

// Unban returns once the engine admits the sources again.
func (s *supervisor) Unban(request report.UnbanRequest) (report.UnbanResult, error) {
	defer s.flushBans()
	return s.Firewall.Unban(request)
}

func (s *supervisor) flushBans() { s.engine.Load().mirror.flush() }
