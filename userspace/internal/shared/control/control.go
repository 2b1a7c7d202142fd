// Package control carries an operator's calls to the running daemon, as JSON over
// HTTP on a Unix socket that only the daemon's own user can use.
//
// A new call is a method of Daemon, a line in the table below, and a method of Client.
package control

import (
	"context"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Firewall is what can be asked whether or not a daemon runs.
type Firewall interface {
	Ban(report.BanRequest) (report.BanResult, error)
	Unban(report.UnbanRequest) (report.UnbanResult, error)
	Bans() (report.Bans, error)
	Why(report.Flow) (report.Why, error)
	Stats() (report.Stats, error)
	Feeds() (report.Feeds, error)
	Attach(nic string) (report.Interface, error)
	Detach(nic string) error
	DetachAll() error
	Capture(ctx context.Context, reason string) (report.Capture, error)
}

// Daemon is what can be asked of a running daemon, from many goroutines at once.
// Of an error, the caller gets the text, and the config.Errors inside it if any.
type Daemon interface {
	Firewall
	WhyRequest(report.RequestQuestion) (report.Why, error)
	Status() (report.Status, error)
	Reload(report.ReloadRequest) (report.ReloadResult, error)
	ReloadUnconfirmed(within time.Duration) (report.ReloadResult, error)
	Confirm() error
	RefreshFeeds(report.RefreshRequest) (report.Feeds, error)
	RenewCertificates(ctx context.Context, host string) (report.Certificates, error)
	Upstreams() (report.Upstreams, error)
	Balancing() ([]report.Upstream, error)
	SetDrained(report.DrainRequest) error
	Overview() (report.Overview, error)
	BeginUpgrade() error
	UpgradeResult() (report.UpgradeResult, error)
	Profile(context.Context, report.ProfileRequest) ([]byte, error)
}

var (
	unban     = define("unban", Daemon.Unban)
	why       = define("why", Daemon.Why)
	whyURL    = define("why-request", Daemon.WhyRequest) // apart, so that an older daemon refuses it
	stats     = define("stats", query(Daemon.Stats))
	feeds     = define("feeds", query(Daemon.Feeds))
	refresh   = define("refresh-feeds", Daemon.RefreshFeeds)
	attach    = define("attach", Daemon.Attach)
	detach    = define("detach", func(d Daemon, nic string) (none, error) { return none{}, d.Detach(nic) })
	detachAll = define("detach-all", func(d Daemon, _ none) (none, error) { return none{}, d.DetachAll() })
	status    = define("status", query(Daemon.Status))
	reload    = define("reload", Daemon.Reload)
	tryReload = define("reload-unconfirmed", Daemon.ReloadUnconfirmed) // apart, so that an older daemon refuses it
	confirm   = define("confirm", func(d Daemon, _ none) (none, error) { return none{}, d.Confirm() })
	upstreams = define("upstreams", query(Daemon.Upstreams))
	profile   = defineLong("profile", Daemon.Profile)
	renew     = defineLong("renew-certificates", Daemon.RenewCertificates)
	overview  = define("overview", query(Daemon.Overview))
	balancing = define("balancing", query(Daemon.Balancing))
	drain     = define("drain", func(d Daemon, r report.DrainRequest) (none, error) { return none{}, d.SetDrained(r) })
)
