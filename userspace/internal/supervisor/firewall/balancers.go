package firewall

import (
	"fmt"
	"net/netip"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/balancer"
)

// Balancers returns the state of the balancers' servers, which Apply installs.
func (f *Firewall) Balancers() *balancer.Set { return f.balancers }

// balancerFor returns the first balancer that a flow may go to, as far as it says where it goes.
func (p *policy) balancerFor(flow report.Flow) (config.Balancer, bool) {
	for _, b := range p.config.Balancers {
		if b.Protocol == flow.Protocol && fits(flow, b.Address) {
			return b, true
		}
	}
	return config.Balancer{}, false
}

// aimAtBalancer completes a flow that names a balancer's address, or that fits a
// balancer and no listener.
func (p *policy) aimAtBalancer(flow report.Flow) report.Flow {
	b, found := p.balancerFor(flow)
	if _, listening := p.serviceFor(flow); found && (flow.To.IsValid() || !listening || flow.Protocol != "tcp") {
		flow.To, flow.Port = b.Address.Addr(), b.Address.Port()
	}
	return flow
}

// claiming returns the balancer that takes a completed flow.
func (p *policy) claiming(flow report.Flow) (config.Balancer, bool) {
	b, found := p.balancerFor(flow)
	return b, found && flow.To.IsValid()
}

// balance asks the kernel where a flow that the firewall has passed would go.
func (q *inquiry) balance() {
	b, claimed := q.policy.claiming(q.Flow)
	if !claimed {
		q.noteOtherProtocol()
		return
	}
	q.Verdict, q.Balancer = report.VerdictForward, b.Name
	q.credit(b.Name, b.Position)
	server, running, err := q.choose(b)
	switch {
	case err != nil:
		q.Notes = append(q.Notes, fmt.Sprintf("cannot tell which server it would get: %v", err))
	case !running:
		q.Notes = append(q.Notes, "the kernel does not have this balancer, so nothing is forwarded until `cutwater run` or `cutwater attach`")
	case !server.IsValid():
		q.drop(report.ReasonNoServer, b.Name, b.Position, false)
	case q.Flow.SourcePort == 0:
		q.Notes = append(q.Notes, "the server depends on the source port; give --source-port to find out")
	default:
		q.Server = server.String()
	}
}

func (q *inquiry) choose(b config.Balancer) (server netip.Addr, running bool, err error) {
	datapath, err := q.datapath()
	if datapath == nil {
		return server, false, err
	}
	choice, err := datapath.Choose(b.ProtocolNumber(), netip.AddrPortFrom(q.Address, q.Flow.SourcePort), b.Address)
	if choice.Known {
		q.Notes = append(q.Notes, "the flow table holds this flow, so it stays with its server")
	}
	return choice.Server, choice.Balancer != "", err
}

func (q *inquiry) noteOtherProtocol() {
	for _, b := range q.policy.config.Balancers {
		if q.Flow.To.IsValid() && fits(q.Flow, b.Address) {
			q.Notes = append(q.Notes, fmt.Sprintf("the balancer %q takes only %s; give --protocol %[2]s to ask about it", b.Name, b.Protocol))
		}
	}
}
