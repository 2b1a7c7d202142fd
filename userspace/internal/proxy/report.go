package proxy

import (
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func (p *process) report() *ipc.Report {
	r := p.count()
	r.LoadsProblem = p.loadsProblem
	if fallback := p.engine.Stats().Fallback; fallback != "" {
		r.Warnings = append(r.Warnings, report.Warning{Code: "driver_fallback", Message: "the epoll driver serves: " + fallback})
	}
	if problem := p.log.Warning(); problem != "" {
		r.Warnings = append(r.Warnings, report.Warning{Code: "access_log", Message: problem})
	}
	r.Warnings = append(r.Warnings, budget.Warnings(r.Budget)...)
	p.describeRDMA(r)
	p.issuance.describe(r)
	return r
}

// count is the part of a report that any goroutine may take.
func (p *process) count() *ipc.Report {
	workers, requests, rdma := p.engine.Stats(), p.router.Stats(), p.rdma.Stats()
	r := &ipc.Report{
		Driver:  string(workers.Driver),
		Workers: workers.Workers,
		HTTP: report.HTTPStats{
			Requests:       requests.Requests,
			Responses:      map[string]uint64{},
			Limited:        requests.Limited,
			Denied:         requests.Denied,
			Refused:        p.refused.Load(),
			UpstreamErrors: requests.UpstreamErrors,
			LogLinesLost:   p.log.Lost(),
		},
		Connections: report.ConnectionStats{
			Open:     p.gate.openConnections(),
			ByWorker: p.engine.Loads(),
			Accepted: workers.Accepted + rdma.Accepted,
			Denied:   p.gate.denied.Load(),
			Limited:  p.gate.quotas.refused.Load(),
			Panics:   workers.Panics + p.streamPanics.Load() + p.rdma.Panics(),
		},
		TCP:    p.tcp.Stats(),
		RPC:    p.rpc.Stats(),
		Hub:    p.router.Hub().Stats(),
		Budget: p.keeper.Stats(),
		RDMA:   rdma,
		Abuse:  p.abuse.report(),
	}
	for class := 1; class < len(requests.Responses); class++ {
		r.HTTP.Responses[fmt.Sprintf("%dxx", class)] = requests.Responses[class]
	}
	return r
}
