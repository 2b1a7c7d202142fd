package supervisor

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// These bound what an engine gone wrong can do to the journal and the maps.
const (
	automaticBansPerSecond = 1000
	automaticBanBurst      = 10000
	// markBacklog bounds the marks of one engine that wait for the kernel.
	markBacklog = 1024
)

var (
	errNoPlainAddress = errors.New("the engine named no plain address")
	errTooFast        = errors.New("too many were asked for")
)

type enforcer interface {
	AutoBan(address netip.Addr, duration time.Duration, origin, reason string) error
	Mark(address netip.Addr, limit string, until time.Time) error
}

// A judge turns what the engine reports into bans and marks. The engine parses clients' bytes, so it
// is believed about one address at a time, and never about for how long.
type judge struct {
	enforcer    enforcer
	logger      *slog.Logger
	config      atomic.Pointer[config.Config]
	bans, marks *rate.Limiter
	refusals    rate.Sometimes

	lostBans, lostMarks loss
}

// A loss is a report.Loss that any goroutine may add to.
type loss struct{ backlog, rate, refused atomic.Uint64 }

func (l *loss) report() report.Loss {
	return report.Loss{Backlog: l.backlog.Load(), Rate: l.rate.Load(), Refused: l.refused.Load()}
}

func newJudge(enforcer enforcer, logger *slog.Logger) *judge {
	j := &judge{
		enforcer: enforcer,
		logger:   logger,
		bans:     rate.NewLimiter(automaticBansPerSecond, automaticBanBurst),
		marks:    rate.NewLimiter(ipc.MarksPerSecond, ipc.MarksPerSecond),
		refusals: rate.Sometimes{Interval: 10 * time.Second},
	}
	j.follow(&config.Config{})
	return j
}

func (j *judge) follow(current *config.Config) { j.config.Store(current) }

func (j *judge) losses() report.Losses {
	return report.Losses{Bans: j.lostBans.report(), Marks: j.lostMarks.report()}
}

// listen returns what takes one engine's news, until done. Marks are set aside for another goroutine,
// so that an offence never waits behind them.
func (j *judge) listen(done <-chan struct{}) func(news ipc.Event) {
	marks := make(chan ipc.Mark, markBacklog)
	go func() {
		for {
			select {
			case mark := <-marks:
				j.note(&j.lostMarks, j.mark(mark))
			case <-done:
				return
			}
		}
	}()
	return func(news ipc.Event) {
		switch {
		case news.Offence != nil:
			j.lostBans.backlog.Add(news.Skipped)
			j.note(&j.lostBans, j.ban(*news.Offence))
		case news.Mark != nil:
			j.lostMarks.backlog.Add(news.Skipped)
			if err := j.admit(*news.Mark); err != nil { // first, so that no name of any length is kept
				j.note(&j.lostMarks, err)
				return
			}
			select {
			case marks <- *news.Mark:
			default:
				j.lostMarks.backlog.Add(1)
			}
		}
	}
}

// note counts and logs a request that failed.
func (j *judge) note(lost *loss, err error) {
	switch {
	case err == nil:
		return
	case errors.Is(err, errTooFast):
		lost.rate.Add(1)
	default:
		lost.refused.Add(1)
	}
	j.refusals.Do(func() { j.logger.Warn("an automatic ban or mark was not made", "error", err) })
}

func (j *judge) ban(offence ipc.Offence) error {
	duration, origin, reason := j.sentence(offence)
	switch {
	case duration <= 0:
		return fmt.Errorf("the configuration has no ban for %.80q", reason)
	case !isPlain(offence.Client):
		return errNoPlainAddress
	case !j.bans.Allow():
		return fmt.Errorf("%w: over %d bans a second", errTooFast, automaticBansPerSecond)
	}
	if err := j.enforcer.AutoBan(offence.Client, duration, origin, reason); err != nil {
		return fmt.Errorf("ban %s: %w", offence.Client, err)
	}
	return nil
}

// sentence returns no duration for an offence that the configuration does not punish.
func (j *judge) sentence(offence ipc.Offence) (duration time.Duration, origin, reason string) {
	current := j.config.Load()
	switch {
	case offence.Abuse != "":
		if slices.Contains(report.AbuseKinds, offence.Abuse) {
			duration = current.Firewall.Abuse.Ban
		}
		return duration, report.OriginAbuse, "abused the protocol: " + offence.Abuse
	case offence.Firewall:
		duration = j.firewallLimit(offence.Limit).Ban
	default:
		duration = current.Limits[offence.Limit].Ban
	}
	return duration, report.OriginLimit, "kept exceeding the limit " + offence.Limit
}

func (j *judge) admit(mark ipc.Mark) error {
	switch {
	case j.firewallLimit(mark.Limit).Connections == 0:
		return fmt.Errorf("no limit named %.64q counts connections", mark.Limit)
	case !isPlain(mark.Client):
		return errNoPlainAddress
	case !j.marks.Allow():
		return fmt.Errorf("%w: over %d marks a second", errTooFast, ipc.MarksPerSecond)
	}
	return nil
}

func (j *judge) mark(mark ipc.Mark) error {
	var until time.Time
	if mark.Over {
		until = time.Now().Add(ipc.MarkLifetime)
	}
	return j.enforcer.Mark(mark.Client, mark.Limit, until)
}

// firewallLimit returns the zero limit for an unknown name.
func (j *judge) firewallLimit(name string) config.SourceLimit {
	for _, limit := range j.config.Load().Firewall.Limits {
		if limit.Name == name {
			return limit
		}
	}
	return config.SourceLimit{}
}

func isPlain(address netip.Addr) bool { return address.IsValid() && address.Zone() == "" }
