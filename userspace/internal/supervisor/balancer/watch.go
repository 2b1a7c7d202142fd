package balancer

import (
	"context"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// followEvery is how often routes and neighbours are read. Neighbours have to be
// kept in use at intervals anyway, so no events are subscribed to.
const followEvery = time.Second

// Watch probes the installed servers and follows the ways to them, until Reset. It
// forgets those that have left, so call it once a configuration is in force for good.
// It must not run at the same time as Reset.
func (s *Set) Watch() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	current := map[identity]*member{}
	for _, b := range s.balancers {
		for _, server := range b.Servers {
			id := identify(b, server.Address)
			current[id] = s.member(b, server.Address)
			s.probeAs(b.Health, id, current[id])
		}
	}
	for id, m := range s.members {
		if current[id] == nil {
			m.stopProbes()
		}
	}
	s.members = current
	s.paths.keepOnly(serversOf(s.balancers))
	if err := s.saveDrains(); err != nil {
		s.options.Logger.Warn(err.Error())
	}

	if len(s.balancers) == 0 {
		s.unfollow()
	} else if s.stopFollowing == nil {
		s.stopFollowing = s.repeat(followEvery, s.follow)
	}
}

// probeAs leaves alone the probes that already run with these checks, which may be nil.
func (s *Set) probeAs(checks *config.BalancerHealth, id identity, m *member) {
	if checks == nil {
		m.stopProbes()
		m.health = health{}
		return
	}
	if m.cancelProbes != nil && m.checks == *checks {
		return
	}
	m.stopProbes()
	m.checks = *checks
	m.cancelProbes = s.repeat(checks.Every, func(ctx context.Context) {
		err := probe(ctx, s.options.dial, id.Server, *checks)
		s.change(ctx, func() bool { return m.note(err) })
	})
}

func (s *Set) follow(ctx context.Context) {
	s.change(ctx, func() bool {
		s.paths.refresh(serversOf(s.balancers), time.Now())
		return true
	})
}

func (s *Set) unfollow() {
	if s.stopFollowing != nil {
		s.stopFollowing()
		s.stopFollowing = nil
	}
}

// change runs a task's edit under the mutex, and publishes if the edit says so. Tasks
// are stopped under the mutex too, so one that was stopped changes nothing.
func (s *Set) change(ctx context.Context, edit func() (changed bool)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if ctx.Err() == nil && edit() {
		_ = s.publish() // logged, and shown by Warnings
	}
}

// repeat runs a task at once and then at every interval, until it is stopped.
func (s *Set) repeat(every time.Duration, task func(context.Context)) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	s.tasks.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			task(ctx)
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
		}
	})
	return stop
}
