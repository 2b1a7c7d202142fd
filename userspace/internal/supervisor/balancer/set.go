// Package balancer tells the XDP program's balancers which servers to use, and how
// to reach them: it follows routes and neighbours, probes health, and keeps drains.
package balancer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// Kernel is the part of a loader.Datapath that balances.
type Kernel interface {
	Balancers() ([]loader.BalancerStats, error)
	SetServers(balancer string, states map[netip.Addr]loader.ServerState) error
}

// Options says where a Set keeps its drains, and how it probes.
type Options struct {
	StateDir string // "": store nothing
	Logger   *slog.Logger
	// dial opens the probes' connections. Only tests set it.
	dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Set is the state of every balancer's servers. Its methods may be called from any
// goroutine. It reads the routes of the thread that first installs a balancer.
type Set struct {
	options Options
	tasks   sync.WaitGroup // the probes, and the follower of routes

	mutex     sync.Mutex // guards what follows, and is held while the kernel changes
	kernel    Kernel     // nil until Install
	balancers []config.Balancer
	// members may hold servers that have left, until Watch: a reload can still be undone.
	members       map[identity]*member
	paths         paths
	stopFollowing func() // nil unless routes are followed
	unpublished   error  // why the kernel lags behind
}

// An identity is what makes a server the same one after a reload or a restart.
type identity struct {
	Balancer netip.AddrPort `json:"balancer"`
	Protocol string         `json:"protocol"`
	Server   netip.Addr     `json:"server"`
}

func identify(b config.Balancer, server netip.Addr) identity {
	return identity{b.Address, b.Protocol, server}
}

// A member is one server of one balancer.
type member struct {
	health
	drained   bool
	published loader.ServerState
}

// New returns a Set with no balancers. It touches nothing until Install.
func New(options Options) *Set {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.dial == nil {
		options.dial = new(net.Dialer).DialContext
	}
	return &Set{options: options, members: map[identity]*member{}}
}

// Install hands the wanted balancers, with their servers' states, to apply, which
// loads them into the kernel. If that fails, those in force stay.
//
// The first call takes over the states that the kernel holds. It knows the kernel's
// balancers by their names in previous, or else in wanted.
func (s *Set) Install(kernel Kernel, previous, wanted []config.Balancer, apply func([]loader.Balancer) error) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.kernel == nil {
		if err := s.adopt(kernel, slices.Concat(previous, wanted)); err != nil {
			return fmt.Errorf("take over the running balancers: %w", err)
		}
	}
	if err := s.paths.discover(serversOf(wanted)); err != nil {
		return fmt.Errorf("read the routes to the balancers' servers: %w", err)
	}
	var forKernel []loader.Balancer
	for _, b := range wanted {
		forKernel = append(forKernel, s.translate(b))
	}
	if err := apply(forKernel); err != nil {
		return err
	}
	s.kernel, s.balancers, s.unpublished = kernel, wanted, nil
	for i, b := range wanted {
		for _, server := range forKernel[i].Servers {
			s.member(b, server.Address).published = server.ServerState
		}
	}
	return nil
}

var errWasDown = errors.New("it was down when Cutwater last ran, and has yet to pass its health checks")

func (s *Set) adopt(kernel Kernel, known []config.Balancer) error {
	s.loadDrains()
	running, err := kernel.Balancers()
	if errors.Is(err, loader.ErrOutdated) {
		return nil
	}
	for _, pinned := range running {
		at := slices.IndexFunc(known, func(b config.Balancer) bool { return b.Name == pinned.Name })
		if at < 0 {
			continue
		}
		for _, server := range pinned.Servers {
			m := s.member(known[at], server.Address)
			m.drained = m.drained || server.Admits == loader.OwnFlows
			if m.proven = true; server.Admits == loader.NoFlows {
				m.down = errWasDown
			} else {
				s.paths.assume(server.Address, server.Hop)
			}
		}
	}
	return err
}

func serversOf(balancers []config.Balancer) (servers []netip.Addr) {
	for _, b := range balancers {
		for _, server := range b.Servers {
			servers = append(servers, server.Address)
		}
	}
	slices.SortFunc(servers, netip.Addr.Compare)
	return slices.Compact(servers)
}

// The callers of the unexported methods hold the mutex.

func (s *Set) member(b config.Balancer, server netip.Addr) *member {
	id := identify(b, server)
	if s.members[id] == nil {
		s.members[id] = &member{}
	}
	return s.members[id]
}

func (s *Set) translate(b config.Balancer) loader.Balancer {
	translated := loader.Balancer{Name: b.Name, Address: b.Address, Protocol: b.ProtocolNumber(), IPIP: b.Forward == config.IPIP}
	for _, server := range b.Servers {
		translated.Servers = append(translated.Servers, loader.Server{Address: server.Address, Weight: server.Weight, ServerState: s.stateOf(b, server.Address)})
	}
	return translated
}

// whyDown returns nil for a server that can serve, drained or not.
func (s *Set) whyDown(b config.Balancer, server netip.Addr) error {
	if err := s.paths.to(server).problemFor(b.Forward); err != nil || b.Health == nil {
		return err
	}
	return s.member(b, server).down
}

func (s *Set) stateOf(b config.Balancer, server netip.Addr) loader.ServerState {
	switch {
	case s.whyDown(b, server) != nil:
		return loader.ServerState{Admits: loader.NoFlows}
	case s.member(b, server).drained:
		return loader.ServerState{Admits: loader.OwnFlows, Hop: s.paths.to(server).hop}
	}
	return loader.ServerState{Admits: loader.AllFlows, Hop: s.paths.to(server).hop}
}

// publish gives the kernel the states that have changed. What fails is tried again by the next call.
func (s *Set) publish() error {
	var failures error
	for _, b := range s.balancers {
		changed := map[netip.Addr]loader.ServerState{}
		for _, server := range b.Servers {
			if state := s.stateOf(b, server.Address); state != s.member(b, server.Address).published {
				changed[server.Address] = state
			}
		}
		if len(changed) == 0 {
			continue
		}
		if err := s.kernel.SetServers(b.Name, changed); err != nil {
			failures = errors.Join(failures, fmt.Errorf("the kernel's balancer %s keeps its servers' old states: %w", b.Name, err))
			continue
		}
		for server, state := range changed {
			s.notePublished(b, server, state)
		}
	}
	if failures != nil && s.unpublished == nil {
		s.options.Logger.Error(failures.Error())
	}
	s.unpublished = failures
	return failures
}

func (s *Set) notePublished(b config.Balancer, server netip.Addr, state loader.ServerState) {
	m := s.member(b, server)
	switch wasDown, down := m.published.Admits == loader.NoFlows, state.Admits == loader.NoFlows; {
	case down:
		s.options.Logger.Warn("balancer server is down", "balancer", b.Name, "server", server, "error", s.whyDown(b, server))
	case wasDown:
		s.options.Logger.Info("balancer server is back in use", "balancer", b.Name, "server", server)
	}
	m.published = state
}

// Reset stops all watching and forgets everything, as for a kernel that is closed.
// The kernel and the stored drains stay as they are.
func (s *Set) Reset() {
	s.mutex.Lock()
	for _, m := range s.members {
		m.stopProbes()
	}
	s.unfollow()
	s.paths.close()
	s.kernel, s.balancers, s.unpublished = nil, nil, nil
	clear(s.members)
	s.mutex.Unlock()
	s.tasks.Wait()
}
