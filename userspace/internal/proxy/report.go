package proxy

import (
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func (s *service) report() *ipc.Report {
	r := s.count()
	r.LoadsProblem = s.loadsProblem
	if fallback := s.engine.Stats().Fallback; fallback != "" {
		r.Warnings = append(r.Warnings, report.Warning{Code: "driver_fallback", Message: "the epoll driver serves: " + fallback})
	}
	if problem := s.log.Warning(); problem != "" {
		r.Warnings = append(r.Warnings, report.Warning{Code: "access_log", Message: problem})
	}
	r.Warnings = append(r.Warnings, budget.Warnings(r.Budget)...)
	s.describeRDMA(r)
	s.issuance.describe(r)
	return r
}

// count is the part of a report that any goroutine may take.
func (s *service) count() *ipc.Report {
	workers, requests, rdma := s.engine.Stats(), s.router.Stats(), s.fabric.Stats()
	r := &ipc.Report{
		Driver:  string(workers.Driver),
		Workers: workers.Workers,
		HTTP: report.HTTPStats{
			Requests:       requests.Requests,
			Responses:      map[string]uint64{},
			Limited:        requests.Limited,
			Denied:         requests.Denied,
			Refused:        s.refused.Load(),
			UpstreamErrors: requests.UpstreamErrors,
			LogLinesLost:   s.log.Lost(),
		},
		Connections: report.ConnectionStats{
			Open:     s.gate.openConnections(),
			ByWorker: s.engine.Loads(),
			Accepted: workers.Accepted + rdma.Accepted,
			Denied:   s.gate.denied.Load(),
			Limited:  s.gate.quotas.refused.Load(),
			Panics:   workers.Panics + s.streamPanics.Load() + s.fabric.Panics(),
		},
		TCP:    s.tcp.Stats(),
		RPC:    s.rpc.Stats(),
		Hub:    s.router.Hub().Stats(),
		Budget: s.keeper.Stats(),
		RDMA:   rdma,
		Abuse:  s.abuse.report(),
	}
	for class := 1; class < len(requests.Responses); class++ {
		r.HTTP.Responses[fmt.Sprintf("%dxx", class)] = requests.Responses[class]
	}
	return r
}
