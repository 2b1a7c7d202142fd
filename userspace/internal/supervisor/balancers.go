package supervisor

import (
	"fmt"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Balancing is the balancers' part of Upstreams, which needs no engine.
func (s *supervisor) Balancing() ([]report.Upstream, error) { return s.Balancers().Describe() }

// drainBalancer is SetDrained for a balancer's server, which the engine knows nothing of.
func (s *supervisor) drainBalancer(b config.Balancer, request report.DrainRequest) error {
	var names []string
	for _, server := range b.Servers {
		names = append(names, server.Name)
	}
	if !slices.Contains(names, request.Server) {
		return fmt.Errorf("balancer %s has no server %q; it has %s", b.Name, request.Server, listNames(names))
	}
	s.logger.Info("an operator changed a server", "balancer", b.Name, "server", request.Server, "drained", request.Drained)
	return s.Balancers().SetDrained(b.Name, request.Server, request.Drained)
}
