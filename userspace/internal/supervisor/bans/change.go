package bans

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

var (
	// ErrFull means that there is no room for another ban.
	ErrFull = errors.New("the ban table is full")
	// ErrUnsaved means that a change was made, but is not in the journal.
	ErrUnsaved = errors.New("the change is made but will not survive a restart")
)

// Ban enforces all of a batch or none, each in place of any with
// its prefix and origin, and returns once they are on disk. To make room it lifts
// the automatic bans that are nearest to their end, and returns how many.
func (s *Store) Ban(batch *Batch) (displaced int, err error) {
	err = s.transact(func() ([]record, error) {
		lifts, err := s.makeRoom(batch)
		if displaced = len(lifts); displaced == 0 {
			return batch.records, err
		}
		return slices.Concat(lifts, batch.records), nil
	})
	return displaced, err
}

// Lift lifts the bans on these canonical prefixes, or on all if there are none,
// that match, at a node's wish. It returns their number once that is on disk.
func (s *Store) Lift(node string, prefixes []netip.Prefix, match func(report.Ban) bool) (lifted int, err error) {
	err = s.transact(func() ([]record, error) {
		var records []record
		consider := func(r record) {
			if match(r.ban()) {
				records = append(records, r.liftedBy(node))
			}
		}
		for _, prefix := range prefixes {
			for ban := range s.table.byPrefix[prefix].all() {
				consider(record{prefix: prefix, held: ban})
			}
		}
		if len(prefixes) == 0 {
			for r := range s.table.records {
				consider(r)
			}
		}
		lifted = len(records)
		return records, nil
	})
	return lifted, err
}

// LiftObserved lifts every ban for which Observed holds. While there is none it costs nothing.
func (s *Store) LiftObserved() (lifted int, err error) {
	s.mutex.Lock()
	observed := s.table.observed
	s.mutex.Unlock()
	if observed == 0 {
		return 0, nil
	}
	return s.Lift(ThisNode, nil, Observed)
}

// BanAutomatically enforces a normalized, automatic ban, and leaves saving it to
// the keeper. It displaces and shortens no other ban.
func (s *Store) BanAutomatically(ban report.Ban) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	old := s.table.find(ban.Prefix, ban.Origin)
	switch {
	case old != nil && old.inForce(time.Now()) && (!old.automatic || old.expires.After(until(ban))):
		return nil
	case old == nil && s.table.count >= s.capacity:
		return s.full()
	}
	if err := s.commit([]record{s.packer.pack(ban)}); err != nil {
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

// makeRoom returns the records that lift enough automatic bans for the batch to fit.
func (s *Store) makeRoom(batch *Batch) ([]record, error) {
	fresh := 0
	for _, r := range batch.records {
		if !r.repeat && s.table.find(r.prefix, r.origin) == nil {
			fresh++
		}
	}
	excess := min(fresh, s.table.count+fresh-s.capacity)
	if excess <= 0 {
		return nil, nil
	}

	var lifts []record
	for r := range s.table.records {
		if r.automatic && !batch.has(r) {
			lifts = append(lifts, r.liftedBy(ThisNode))
		}
	}
	if len(lifts) < excess {
		return nil, fmt.Errorf("nothing was banned: %w", s.full())
	}
	slices.SortFunc(lifts, func(a, b record) int { return a.expires.Compare(b.expires) })
	return lifts[:excess], nil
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
	var err error
	before := make([]*held, 0, len(records))
	for _, r := range records {
		before = append(before, s.apply(r))
		if origins, _ := s.table.byPrefix[r.prefix].count(); !r.lift && origins > maxOrigins {
			err = fmt.Errorf("%s would have bans of more than %d origins: reuse an origin, and put details in the reason", r.prefix, maxOrigins)
			break
		}
	}
	if err == nil {
		err = s.enforce(slices.All(records))
	}
	if err != nil {
		undone := slices.Backward(records[:len(before)]) // what was added leaves before what it displaced returns
		for i, r := range undone {
			s.table.set(r.prefix, before[i])
		}
		if failure := s.enforce(undone); failure != nil && !errors.Is(err, failure) {
			return errors.Join(err, failure)
		}
		return err
	}

	entries := make([]banset.Entry, len(records))
	for i, r := range records {
		entries[i] = s.table.effect(r.prefix).entry()
	}
	for notify := range s.subscribers {
		(*notify)(entries)
	}
	s.queue(records)
	return nil
}

func (s *Store) apply(r record) (before *held) {
	if !r.lift {
		s.expectExpiry(r.expires)
	}
	return s.table.apply(r)
}

// enforce tells the kernel the table's state of the records' prefixes.
func (s *Store) enforce(records iter.Seq2[int, record]) error {
	if s.kernel == nil {
		return nil
	}
	prefixes := func(yield func(netip.Prefix) bool) {
		records(func(_ int, r record) bool { return yield(r.prefix) })
	}
	for some := range s.table.effects(prefixes) {
		if err := s.kernel.Update(some); err != nil {
			return err
		}
	}
	return nil
}
