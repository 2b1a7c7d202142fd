package userspace

import (
	"context"

	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

type (
	// Feeds describes every feed.
	Feeds = report.Feeds
	// Feed describes one feed.
	Feed = report.Feed
)

// Feeds describes the feeds of the daemon or, if none runs, of the last good configuration.
func (a Appliance) Feeds(ctx context.Context) (Feeds, error) {
	return askFirewall(ctx, a, control.Firewall.Feeds)
}

// RefreshFeeds makes the daemon read a feed, or with no name every feed, from its
// source, and returns once the result is enforced. A feed that kept its old list
// has its Error set. Force accepts a download that is empty or under half its size,
// and asks a server that has asked for a pause.
func (a Appliance) RefreshFeeds(ctx context.Context, name string, force bool) (Feeds, error) {
	return askDaemon(ctx, a, func(daemon control.Daemon) (Feeds, error) {
		return daemon.RefreshFeeds(report.RefreshRequest{Name: name, Force: force})
	})
}
