package proxy

import (
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func (p *process) report() *ipc.Report {
	workers := p.engine.Stats()
	r := &ipc.Report{Driver: string(workers.Driver), Workers: workers.Workers, Stats: p.stats(), LoadsProblem: p.loadsProblem}
	if workers.Fallback != "" {
		r.Warnings = append(r.Warnings, report.Warning{Code: "driver_fallback", Message: "the epoll driver serves: " + workers.Fallback})
	}
	if problem := p.log.Warning(); problem != "" {
		r.Warnings = append(r.Warnings, report.Warning{Code: "access_log", Message: problem})
	}
	r.Warnings = append(r.Warnings, budget.Warnings(*r.Stats.Budget)...)
	p.describeRDMA(r)
	p.issuance.describe(r)
	return r
}

// stats is the part of a report that any goroutine may take.
func (p *process) stats() report.EngineStats {
	workers, rdma := p.engine.Stats(), p.rdma.Stats()
	connections := report.ConnectionStats{
		Open:     p.gate.openConnections(),
		Accepted: workers.Accepted + rdma.Accepted,
		Panics:   workers.Panics + p.rdma.Panics(),
		ByWorker: p.engine.Loads(),

		EngagedWorkers: uint64(workers.Engaged),
	}
	report.Collect(&connections, &p.gate.counters)
	requests := p.router.Stats()
	requests.Refused += p.refused.Load()
	requests.LogLinesLost = p.log.Lost()
	return report.EngineStats{
		Abuse:       p.abuse.report(),
		HTTP:        &requests,
		Connections: &connections,
		TCP:         new(p.tcp.Stats()),
		Hub:         new(p.router.Hub().Stats()),
		RPC:         new(p.rpc.Stats()),
		RDMA:        &rdma,
		Budget:      new(p.keeper.Stats()),
	}
}
