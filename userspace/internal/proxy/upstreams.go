package proxy

import (
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// applyDrains may come ahead of the first snapshot, so that a drained server gets no request at all
// from a new engine.
func (p *process) applyDrains(drains *ipc.Drains) {
	p.drained = nil
	for _, drain := range drains.Servers {
		p.drained = append(p.drained, upstream.Name(drain))
	}
	if p.router != nil {
		p.routing.Pools.Drain(p.drained)
	}
}

func (p *process) reportUpstreams() *report.Upstreams { return new(p.routing.Pools.Report()) }
