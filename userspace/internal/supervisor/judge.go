package supervisor

import (
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/ipc"
	"github.com/cutwater/cutwater/userspace/internal/report"
)

// These bound what an engine gone wrong can do to the journal and the maps.
const (
	automaticBansPerSecond = 1000
	automaticBanBurst      = 10000
)

type banner interface {
	AutoBan(address netip.Addr, duration time.Duration, origin, reason string) error
}

// A judge turns the offences that the engine reports into bans. The engine parses clients' bytes, so
// it is believed about one address at a time, and only the configuration says for how long.
type judge struct {
	banner   banner
	logger   *slog.Logger
	config   atomic.Pointer[config.Config]
	budget   *rate.Limiter
	refusals rate.Sometimes
}

func newJudge(banner banner, logger *slog.Logger) *judge {
	j := &judge{
		banner:   banner,
		logger:   logger,
		budget:   rate.NewLimiter(automaticBansPerSecond, automaticBanBurst),
		refusals: rate.Sometimes{Interval: 10 * time.Second},
	}
	j.follow(&config.Config{})
	return j
}

func (j *judge) follow(current *config.Config) { j.config.Store(current) }

func (j *judge) hear(offence ipc.Offence) {
	if err := j.ban(offence); err != nil {
		j.refusals.Do(func() { j.logger.Warn("an automatic ban was not made", "client", offence.Client, "error", err) })
	}
}

func (j *judge) ban(offence ipc.Offence) error {
	limit := j.config.Load().Limits[offence.Limit]
	switch {
	case limit.Ban <= 0:
		return fmt.Errorf("no limit named %.64q bans", offence.Limit)
	case !offence.Client.IsValid() || offence.Client.Zone() != "":
		return fmt.Errorf("limit %q named no plain address", limit.Name)
	case !j.budget.Allow():
		return fmt.Errorf("more than %d a second were asked for", automaticBansPerSecond)
	}
	if err := j.banner.AutoBan(offence.Client, limit.Ban, report.OriginLimit, "kept exceeding the limit "+limit.Name); err != nil {
		return err
	}
	j.logger.Info("banned", "client", offence.Client, "limit", limit.Name, "for", limit.Ban)
	return nil
}
