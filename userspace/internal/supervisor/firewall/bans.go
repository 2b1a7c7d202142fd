package firewall

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/bans"
)

// maxNotes bounds the notes on single bans in one answer.
const maxNotes = 20

// Ban records all of the request's bans or none, and returns once they are
// enforced and on disk. It skips those that have already expired.
func (f *Firewall) Ban(request report.BanRequest) (report.BanResult, error) {
	wanted, expired, err := f.gather(request.Bans)
	if err != nil {
		return report.BanResult{}, err
	}
	if !request.Force {
		if err := checkLockOut(wanted, request.Protected); err != nil {
			return report.BanResult{}, err
		}
	}
	if err := f.enforcePinned(); err != nil {
		return report.BanResult{}, err
	}
	displaced, err := f.store.Ban(wanted)
	if tookEffect(err) {
		f.logBans(wanted)
	}
	if err != nil {
		return report.BanResult{}, err
	}

	notes := f.policy.Load().effectNotes(wanted)
	if expired > 0 {
		notes = append(notes, fmt.Sprintf("skipped %d of the bans, which had already expired", expired))
	}
	if displaced > 0 {
		notes = append(notes, fmt.Sprintf("the ban table is full, so %d of the automatic bans gave way: raise firewall.max_bans", displaced))
	}
	return report.BanResult{Banned: wanted.Len(), Notes: notes}, nil
}

// gather stops at the first ban that is malformed, or that no table of this size could take.
func (f *Firewall) gather(list iter.Seq2[report.Ban, error]) (wanted *bans.Batch, expired int, err error) {
	wanted, now := f.store.NewBatch(), time.Now()
	for ban, err := range list {
		if err == nil {
			ban, err = bans.Normalize(ban, now)
		}
		if err == nil && bans.InForce(ban, now) {
			err = wanted.Add(ban)
		} else {
			expired++
		}
		if err != nil {
			return nil, 0, err
		}
	}
	return wanted, expired, nil
}

// effectNotes names the bans that drop less than they seem to.
func (p *policy) effectNotes(wanted *bans.Batch) []string {
	if p.config.Firewall.Observe && wanted.Len() > 0 {
		return []string{"the bans are recorded and counted, but have no effect while firewall.mode is observe"}
	}
	compiled, err := p.exemptions()
	if err != nil {
		return []string{fmt.Sprintf("cannot tell whether the bans cover exempt sources: %v", err)}
	}
	notes := []string{}
	for ban := range wanted.All {
		entry, exempt := compiled.exemptWithin(ban.Prefix)
		switch {
		case !exempt:
		case len(notes) == maxNotes:
			return append(notes, "more of the bans have no effect on exempt sources")
		case entry.prefix.Bits() <= ban.Prefix.Bits():
			notes = append(notes, fmt.Sprintf("the ban on %s is recorded but has no effect: it is in %s (%s)", ban.Prefix, entry.list, entry.position))
		default:
			notes = append(notes, fmt.Sprintf("the ban on %s has no effect on %s, which is in %s (%s)", ban.Prefix, entry.prefix, entry.list, entry.position))
		}
	}
	return notes
}

// Unban lifts bans, and names those that still cover the prefix.
func (f *Firewall) Unban(request report.UnbanRequest) (report.UnbanResult, error) {
	prefix := lists.Canonical(request.Prefix)
	if request.All == prefix.IsValid() {
		return report.UnbanResult{}, errors.New("name either one address or CIDR to unban, or --all")
	}
	var prefixes []netip.Prefix
	if prefix.IsSingleIP() {
		prefixes = slices.Compact([]netip.Prefix{prefix, banset.Source(prefix.Addr())})
	} else if !request.All {
		prefixes = []netip.Prefix{prefix}
	}
	if err := f.enforcePinned(); err != nil {
		return report.UnbanResult{}, err
	}
	lifted, err := f.store.Lift(bans.ThisNode, prefixes, func(ban report.Ban) bool {
		return (request.Origin == "" || ban.Origin == request.Origin) &&
			(request.All || ban.Prefix == prefix || ban.Automatic)
	})
	if tookEffect(err) && lifted > 0 {
		f.logUnban(request, lifted)
	}
	if err != nil {
		return report.UnbanResult{}, err
	}
	return report.UnbanResult{Lifted: lifted, Remaining: f.store.Covering(prefix)}, nil
}

// Bans lists the bans in force.
func (f *Firewall) Bans() (report.Bans, error) {
	return report.Bans{Bans: f.store.List()}, nil
}

// Subscribe returns the state of every banned prefix, and passes each later
// change to notify, in order, until cancel returns. notify may keep its argument
// but not change it, and must neither block nor call the Firewall.
func (f *Firewall) Subscribe(notify func([]banset.Entry)) (current []banset.Entry, cancel func()) {
	return f.store.Subscribe(notify)
}

// enforcePinned makes a change to the bans reach the pinned maps when no daemon runs.
func (f *Firewall) enforcePinned() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if err := f.adoptPins(); err != nil {
		return err
	}
	return f.enforceBans()
}
