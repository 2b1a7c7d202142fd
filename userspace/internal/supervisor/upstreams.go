package supervisor

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// maxNamesShown bounds the list in an error about an unknown name.
const maxNamesShown = 20

// Upstreams describes the health and load of every server.
func (s *supervisor) Upstreams() (report.Upstreams, error) {
	event, err := s.engine.Load().call(ipc.Command{Upstreams: true}, reportTimeout)
	if err != nil {
		return report.Upstreams{}, fmt.Errorf("%w; try again once `cutwater status` is ready", err)
	}
	if event.Upstreams == nil {
		return report.Upstreams{}, errors.New("the engine's answer is empty")
	}
	event.Upstreams.Balancers, err = s.Balancing()
	return *event.Upstreams, err
}

// SetDrained takes a server out or back in, and returns once the engine obeys.
func (s *supervisor) SetDrained(request report.DrainRequest) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	for _, b := range s.current.Load().config.Balancers {
		if b.Name == request.Name {
			return s.drainBalancer(b, request)
		}
	}
	server := ipc.Drain{Upstream: request.Name, Server: request.Server}
	if err := findServer(s.current.Load().written, server); err != nil {
		return err
	}
	s.drains.set(server, request.Drained)
	s.logger.Info("an operator changed a server", "upstream", server.Upstream, "server", server.Server, "drained", request.Drained)
	unsaved := s.saveDrains()
	if _, err := s.engine.Load().call(ipc.Command{Drained: s.drains.command()}, changeTimeout); err != nil {
		return fmt.Errorf("%w; the change is recorded, and holds once an engine serves", err)
	}
	return unsaved
}

// findServer returns an error that lists the choices, unless the configuration has the server.
func findServer(current *config.Config, wanted ipc.Drain) error {
	upstream, known := current.Upstreams[wanted.Upstream]
	if !known {
		names := slices.Sorted(maps.Keys(current.Upstreams))
		for _, b := range current.Balancers {
			names = append(names, b.Name)
		}
		return fmt.Errorf("no upstream or balancer is named %q; the configuration has %s", wanted.Upstream, listNames(names))
	}
	var urls []string
	for _, server := range upstream.Servers {
		urls = append(urls, server.URL)
	}
	if !slices.Contains(urls, wanted.Server) {
		return fmt.Errorf("upstream %s has no server %q; it has %s", wanted.Upstream, wanted.Server, listNames(urls))
	}
	return nil
}

func listNames(names []string) string {
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > maxNamesShown:
		return strings.Join(names[:maxNamesShown], ", ") + " and more, which `cutwater upstreams` lists"
	}
	return strings.Join(names, ", ")
}
