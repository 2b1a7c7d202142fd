package supervisor

import (
	"slices"
	"sync"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/firewall"
)

// bansPerCommand keeps the messages small, and lets other commands in between them.
const bansPerCommand = 4096

// A banMirror keeps one engine's copy of the bans up to date without ever making the firewall wait.
type banMirror struct {
	engine  *engineProcess
	changed chan struct{}
	sending sync.Mutex // keeps batches in order

	mu      sync.Mutex
	pending []banset.Entry // bounded by changeTimeout, after which a silent engine is replaced
}

func newBanMirror(engine *engineProcess) *banMirror {
	return &banMirror{engine: engine, changed: make(chan struct{}, 1)}
}

// start gives the engine every ban, then follows the changes until the engine is lost.
func (m *banMirror) start(wall *firewall.Firewall) error {
	current, unsubscribe := wall.Subscribe(m.note)
	count := len(current)
	if err := m.send(current); err != nil {
		unsubscribe()
		return err
	}
	go func() {
		defer unsubscribe()
		banset.Settle(count)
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

func (m *banMirror) note(entries []banset.Entry) {
	m.mu.Lock()
	if m.pending == nil {
		m.pending = slices.Clip(entries) // shared, so the next append must copy
	} else {
		m.pending = append(m.pending, entries...)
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
	batch := m.pending
	m.pending = nil
	m.mu.Unlock()
	if m.send(batch) != nil {
		m.engine.retire()
	}
}

func (m *banMirror) send(entries []banset.Entry) error {
	for part := range slices.Chunk(entries, bansPerCommand) {
		if _, err := m.engine.call(ipc.Command{Bans: part}, changeTimeout); err != nil {
			return err
		}
	}
	return nil
}

// Ban returns once the engine enforces the bans too: with no interfaces, nothing else does.
func (s *supervisor) Ban(request report.BanRequest) (report.BanResult, error) {
	defer s.flushBans()
	return s.Firewall.Ban(request)
}

// Unban returns once the engine admits the sources again.
func (s *supervisor) Unban(request report.UnbanRequest) (report.UnbanResult, error) {
	result, err := s.Firewall.Unban(request)
	s.flushBans()
	banset.Settle(result.Lifted)
	return result, err
}

func (s *supervisor) flushBans() { s.engine.Load().mirror.flush() }
