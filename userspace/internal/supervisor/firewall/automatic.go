package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/bans"
)

// AutoBan keeps an address, or its /64, away from our own listeners for a time.
// It returns once the ban is enforced, without waiting for the disk, and ignores
// an exempt address.
func (f *Firewall) AutoBan(address netip.Addr, duration time.Duration, origin, reason string) error {
	if duration <= 0 {
		return fmt.Errorf("an automatic ban cannot last %s", duration)
	}
	policy := f.policy.Load()
	compiled, err := policy.exemptions()
	if err != nil || compiled.roles.Exempts(compiled.table.Lookup(address)) {
		return err
	}
	if at := slices.IndexFunc(compiled.lists, list.isAwaited); at >= 0 {
		return fmt.Errorf("automatic bans wait until the feed %s has a list, which may exempt the address", compiled.lists[at].Name)
	}
	source := banset.Source(address)
	reason = strings.ToValidUTF8(reason[:min(len(reason), bans.MaxReason-len(bans.ObservedMark))], "")
	if policy.config.Firewall.Observe {
		if slices.ContainsFunc(f.store.Covering(source), func(old report.Ban) bool { return old.Origin == origin && !bans.Observed(old) }) {
			return nil // in that one's place, this ban would end with the observing
		}
		reason += bans.ObservedMark
	}
	now := time.Now()
	ban, err := bans.Normalize(report.Ban{
		Prefix: source, Scope: report.ScopeService, Origin: origin, Reason: reason, Expires: new(now.Add(duration)), Automatic: true,
	}, now)
	if err != nil {
		return err
	}
	if err := f.store.BanAutomatically(ban); err != nil {
		return err
	}
	f.logBan("banned automatically", ban)
	return nil
}

// isAwaited reports whether the list would exempt sources, and has yet to come.
func (l list) isAwaited() bool {
	return l.feed != nil && l.feed.Feed.Action != config.FeedBlock && !l.feed.HasList()
}

// endObserving lifts the bans that were earned in observe mode, unless next observes too.
// They only showed what would have happened, perhaps under limits that have since been corrected.
func (f *Firewall) endObserving(next *config.Config) {
	if next.Firewall.Observe {
		return
	}
	lifted, err := f.store.LiftObserved()
	if !tookEffect(err) {
		f.options.Logger.Error("cannot lift the bans that were earned in observe mode", "error", err)
	} else if lifted > 0 {
		f.options.Logger.Info("lifted the bans that were earned in observe mode", "bans", lifted)
	}
}
