package bans

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/report"
)

var (
	// ErrFull means that there is no room for another ban.
	ErrFull = errors.New("the ban table is full")
	// ErrUnsaved means that a change was made, but is not in the journal.
	ErrUnsaved = errors.New("the change is made but will not survive a restart")
)

// Ban enforces all of these normalized bans or none, each in place of any with
// its prefix and origin, and returns once they are on disk. To make room it lifts
// the automatic bans that are nearest to their end, and returns how many.
func (s *Store) Ban(bans []report.Ban) (displaced int, err error) {
	err = s.transact(func() ([]record, error) {
		records, err := s.makeRoom(bans)
		displaced = len(records)
		for _, ban := range bans {
			records = append(records, record{Ban: ban})
		}
		return records, err
	})
	return displaced, err
}

// Lift lifts the bans on these canonical prefixes, or on all if there are none,
// that match. It returns their number once that is on disk.
func (s *Store) Lift(prefixes []netip.Prefix, match func(report.Ban) bool) (lifted int, err error) {
	err = s.transact(func() ([]record, error) {
		var records []record
		consider := func(bans []report.Ban) {
			for _, ban := range bans {
				if match(ban) {
					records = append(records, record{Ban: ban, lift: true})
				}
			}
		}
		for _, prefix := range prefixes {
			consider(s.table.byPrefix[prefix])
		}
		if len(prefixes) == 0 {
			for _, bans := range s.table.byPrefix {
				consider(bans)
			}
		}
		lifted = len(records)
		return records, nil
	})
	return lifted, err
}

// BanAutomatically enforces a normalized, automatic ban, and leaves saving it to
// the keeper. It displaces and shortens no other ban.
func (s *Store) BanAutomatically(ban report.Ban) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	old, known := s.table.find(ban.Prefix, ban.Origin)
	switch {
	case known && InForce(old, time.Now()) && (!Automatic(old) || until(old).After(until(ban))):
		return nil
	case !known && s.table.count >= s.capacity:
		return s.full()
	}
	if err := s.commit([]record{{Ban: ban}}); err != nil {
		return err
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return nil
}

// transact commits and saves the records that plan makes from the locked table.
func (s *Store) transact(plan func() ([]record, error)) error {
	s.disk.Lock()
	defer s.disk.Unlock()
	s.sweep()

	s.mutex.Lock()
	records, err := plan()
	if err == nil {
		err = s.commit(records)
	}
	s.mutex.Unlock()
	if err != nil {
		return err
	}
	if err := s.save(true); err != nil {
		return fmt.Errorf("%w: %w", ErrUnsaved, err)
	}
	return nil
}

// makeRoom returns the records that lift enough automatic bans for these to fit.
func (s *Store) makeRoom(bans []report.Ban) ([]record, error) {
	type key struct {
		prefix netip.Prefix
		origin string
	}
	wanted := make(map[key]bool, len(bans))
	fresh := 0
	for _, ban := range bans {
		k := key{ban.Prefix, ban.Origin}
		if _, known := s.table.find(k.prefix, k.origin); !known && !wanted[k] {
			fresh++
		}
		wanted[k] = true
	}
	excess := min(fresh, s.table.count+fresh-s.capacity)
	if excess <= 0 {
		return nil, nil
	}

	var automatic []*report.Ban
	for _, onPrefix := range s.table.byPrefix {
		for i, ban := range onPrefix {
			if Automatic(ban) && !wanted[key{ban.Prefix, ban.Origin}] {
				automatic = append(automatic, &onPrefix[i])
			}
		}
	}
	if len(automatic) < excess {
		return nil, s.full()
	}
	slices.SortFunc(automatic, func(a, b *report.Ban) int { return until(*a).Compare(until(*b)) })
	records := make([]record, excess)
	for i := range records {
		records[i] = record{Ban: *automatic[i], lift: true}
	}
	return records, nil
}

func (s *Store) full() error {
	return fmt.Errorf("%w, with %d bans of at most %d: raise firewall.max_bans, or lift some with unban",
		ErrFull, s.table.count, s.capacity)
}

// commit puts all of the records into effect, or none. The caller holds mutex.
func (s *Store) commit(records []record) error {
	if len(records) == 0 {
		return nil
	}
	var (
		touched []netip.Prefix
		before  = make(map[netip.Prefix][]report.Ban, len(records))
		err     error
	)
	for _, r := range records {
		if _, seen := before[r.Prefix]; !seen {
			before[r.Prefix] = s.table.byPrefix[r.Prefix]
			touched = append(touched, r.Prefix)
		}
		s.apply(r)
		if !r.lift && len(s.table.byPrefix[r.Prefix]) > maxOrigins {
			err = fmt.Errorf("%s would have bans of more than %d origins: reuse an origin, and put details in the reason", r.Prefix, maxOrigins)
			break
		}
	}
	var effects []Effect
	if err == nil {
		effects, err = s.enforce(touched)
	}
	if err != nil {
		for prefix, bans := range before {
			s.table.set(prefix, bans)
		}
		slices.Reverse(touched) // what was added leaves before what it displaced returns
		if _, failure := s.enforce(touched); failure != nil && !errors.Is(err, failure) {
			return errors.Join(err, failure)
		}
		return err
	}

	entries := entriesOf(effects)
	for notify := range s.subscribers {
		(*notify)(entries)
	}
	s.queue(records)
	return nil
}

func (s *Store) apply(r record) {
	s.table.apply(r)
	if !r.lift {
		s.expectExpiry(until(r.Ban))
	}
}

// enforce tells the kernel the table's state of these prefixes, and returns it.
func (s *Store) enforce(prefixes []netip.Prefix) ([]Effect, error) {
	effects := make([]Effect, len(prefixes))
	for i, prefix := range prefixes {
		effects[i] = effectOf(prefix, s.table.byPrefix[prefix])
	}
	if s.kernel == nil {
		return effects, nil
	}
	return effects, s.kernel.Update(effects)
}
