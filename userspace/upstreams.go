package userspace

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

type (
	// Upstreams describes every upstream.
	Upstreams = report.Upstreams
	// Upstream is a group of servers.
	Upstream = report.Upstream
	// UpstreamServer is the health and load of one server.
	UpstreamServer = report.UpstreamServer
)

// Upstreams asks the daemon for the health and load of every server.
func (a Appliance) Upstreams(ctx context.Context) (Upstreams, error) {
	return askDaemon(ctx, a, control.Daemon.Upstreams)
}

// Drain keeps new requests from a server, and waits for up to wait until none is in flight.
// Requests that remain are no error: the answer's Active counts them.
func (a Appliance) Drain(ctx context.Context, name, server string, wait time.Duration) (UpstreamServer, error) {
	return a.setDrained(ctx, report.DrainRequest{Name: name, Server: server, Drained: true}, wait)
}

// Enable undoes Drain.
func (a Appliance) Enable(ctx context.Context, name, server string) (UpstreamServer, error) {
	return a.setDrained(ctx, report.DrainRequest{Name: name, Server: server}, 0)
}

func (a Appliance) setDrained(ctx context.Context, request report.DrainRequest, wait time.Duration) (UpstreamServer, error) {
	const pause = 5 * pollInterval // each answer describes every upstream
	deadline := time.Now().Add(wait)
	return askDaemon(ctx, a, func(daemon control.Daemon) (UpstreamServer, error) {
		if err := daemon.SetDrained(request); err != nil {
			return UpstreamServer{}, err
		}
		for ; ; time.Sleep(pause) {
			server, err := describeChanged(daemon, request)
			if err != nil || server.Active == 0 || !time.Now().Before(deadline) {
				return server, err
			}
		}
	})
}

// describeChanged fails if the server is no longer as the request left it.
func describeChanged(daemon control.Daemon, request report.DrainRequest) (UpstreamServer, error) {
	groups, err := daemon.Balancing()
	if err == nil && !slices.ContainsFunc(groups, func(b report.Upstream) bool { return b.Name == request.Name }) {
		var all Upstreams
		all, err = daemon.Upstreams()
		groups = all.Upstreams
	}
	if err != nil {
		return UpstreamServer{}, err
	}
	for _, upstream := range groups {
		for _, server := range upstream.Servers {
			if upstream.Name == request.Name && server.Server == request.Server && server.Drained == request.Drained {
				return server, nil
			}
		}
	}
	return UpstreamServer{}, fmt.Errorf("another command or a reload changed %s meanwhile; see `cutwater upstreams`", request.Server)
}
