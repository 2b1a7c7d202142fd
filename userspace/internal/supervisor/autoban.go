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

// An autoBanner turns what the engine reports into bans and marks. The engine parses clients' bytes, so it
// is believed about one address at a time, and never about for how long.
type autoBanner struct {
	enforcer    enforcer
	logger      *slog.Logger
	config      atomic.Pointer[config.Config]
	bans, marks *rate.Limiter
	refusals    rate.Sometimes

	lostBans, lostMarks report.LossCounters[report.Live]
}

func newAutoBanner(enforcer enforcer, logger *slog.Logger) *autoBanner {
	b := &autoBanner{
		enforcer: enforcer,
		logger:   logger,
		bans:     rate.NewLimiter(automaticBansPerSecond, automaticBanBurst),
		marks:    rate.NewLimiter(ipc.MarksPerSecond, ipc.MarksPerSecond),
		refusals: rate.Sometimes{Interval: 10 * time.Second},
	}
	b.follow(&config.Config{})
	return b
}

func (b *autoBanner) follow(current *config.Config) { b.config.Store(current) }

func (b *autoBanner) losses() (lost report.Losses) {
	report.Collect(&lost.Bans, &b.lostBans)
	report.Collect(&lost.Marks, &b.lostMarks)
	return lost
}

// listen returns what takes one engine's events, until done. Marks are set aside for another goroutine,
// so that an offence never waits behind them.
func (b *autoBanner) listen(done <-chan struct{}) func(event ipc.Event) {
	marks := make(chan ipc.Mark, markBacklog)
	go func() {
		for {
			select {
			case mark := <-marks:
				b.note(&b.lostMarks, b.mark(mark))
			case <-done:
				return
			}
		}
	}()
	return func(event ipc.Event) {
		switch {
		case event.Offence != nil:
			b.lostBans.Backlog.Add(int64(event.Skipped))
			b.note(&b.lostBans, b.ban(*event.Offence))
		case event.Mark != nil:
			b.lostMarks.Backlog.Add(int64(event.Skipped))
			if err := b.admit(*event.Mark); err != nil { // first, so that no name of any length is kept
				b.note(&b.lostMarks, err)
				return
			}
			select {
			case marks <- *event.Mark:
			default:
				b.lostMarks.Backlog.Add(1)
			}
		}
	}
}

// note counts and logs a request that failed.
func (b *autoBanner) note(lost *report.LossCounters[report.Live], err error) {
	switch {
	case err == nil:
		return
	case errors.Is(err, errTooFast):
		lost.Rate.Add(1)
	default:
		lost.Refused.Add(1)
	}
	b.refusals.Do(func() { b.logger.Warn("an automatic ban or mark was not made", "error", err) })
}

func (b *autoBanner) ban(offence ipc.Offence) error {
	duration, origin, reason := b.banFor(offence)
	switch {
	case duration <= 0:
		return fmt.Errorf("the configuration has no ban for %.80q", reason)
	case !isPlain(offence.Client):
		return errNoPlainAddress
	case !b.bans.Allow():
		return fmt.Errorf("%w: over %d bans a second", errTooFast, automaticBansPerSecond)
	}
	if err := b.enforcer.AutoBan(offence.Client, duration, origin, reason); err != nil {
		return fmt.Errorf("ban %s: %w", offence.Client, err)
	}
	return nil
}

// banFor returns no duration for an offence that the configuration does not punish.
func (b *autoBanner) banFor(offence ipc.Offence) (duration time.Duration, origin, reason string) {
	current := b.config.Load()
	switch {
	case offence.Abuse != "":
		if slices.Contains(report.AbuseKinds, offence.Abuse) {
			duration = current.Firewall.Abuse.Ban
		}
		return duration, report.OriginAbuse, "abused the protocol: " + offence.Abuse
	case offence.Firewall:
		duration = b.firewallLimit(offence.Limit).Ban
	default:
		duration = current.Limits[offence.Limit].Ban
	}
	return duration, report.OriginLimit, "kept exceeding the limit " + offence.Limit
}

func (b *autoBanner) admit(mark ipc.Mark) error {
	switch {
	case b.firewallLimit(mark.Limit).Connections == 0:
		return fmt.Errorf("no limit named %.64q counts connections", mark.Limit)
	case !isPlain(mark.Client):
		return errNoPlainAddress
	case !b.marks.Allow():
		return fmt.Errorf("%w: over %d marks a second", errTooFast, ipc.MarksPerSecond)
	}
	return nil
}

func (b *autoBanner) mark(mark ipc.Mark) error {
	var until time.Time
	if mark.Over {
		until = time.Now().Add(ipc.MarkLifetime)
	}
	return b.enforcer.Mark(mark.Client, mark.Limit, until)
}

// firewallLimit returns the zero limit for an unknown name.
func (b *autoBanner) firewallLimit(name string) config.SourceLimit {
	for _, limit := range b.config.Load().Firewall.Limits {
		if limit.Name == name {
			return limit
		}
	}
	return config.SourceLimit{}
}

func isPlain(address netip.Addr) bool { return address.IsValid() && address.Zone() == "" }
