package upstream

import "time"

// Long times are counted in sweeps, which spares a reading of the clock.
const (
	sweepInterval = 5 * time.Second
	// maxIdleSweeps is how long a connection to an RPC server may go unused.
	maxIdleSweeps = int64(time.Minute / sweepInterval)
	// maxNamedSweeps ends even a busy connection to a DNS name, so that a changed record is followed.
	maxNamedSweeps = int64(30 * time.Second / sweepInterval)
)

// An age holds the server's count of sweeps when a connection was opened, and its count of returns
// to RDMA before the connection was dialed.
type age struct{ opened, returns int64 }

func (s *server) newAge() age { return age{s.base().sweeps.Load(), s.base().detour.returns.Load()} }

// outlived reports whether a connection should get no more requests.
func (s *server) outlived(a age) bool {
	base := s.base()
	return s.retired.Load() || s.named && base.sweeps.Load()-a.opened >= maxNamedSweeps || a.returns != base.detour.returns.Load()
}

func (s *server) sweep() {
	s.sweeps.Add(1)
	s.prune()
}

// retire closes every idle connection, and the others as they become idle.
func (s *server) retire() {
	s.retired.Store(true)
	for _, alias := range s.aliases.takeAll() {
		alias.retire()
	}
	s.prune()
}

func (s *server) prune() {
	for _, alias := range s.aliases.all() {
		alias.prune()
	}
	for _, stack := range s.idle.all() {
		stack.prune()
	}
	for _, pool := range s.links.all() {
		pool.prune()
	}
	for _, pool := range s.shared.all() {
		pool.prune()
	}
}
