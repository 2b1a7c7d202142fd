package proxy

import (
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// applyDrains may come ahead of the first snapshot, so that a drained server gets no request at all
// from a new engine.
func (s *service) applyDrains(drains *ipc.Drains) {
	s.drained = nil
	for _, drain := range drains.Servers {
		s.drained = append(s.drained, upstream.Name(drain))
	}
	if s.router != nil {
		s.routing.Pools.Drain(s.drained)
	}
}

func (s *service) reportUpstreams() *report.Upstreams { return new(s.routing.Pools.Report()) }
