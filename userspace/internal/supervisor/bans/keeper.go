package bans

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	sweepInterval = time.Second
	// repairInterval paces compaction, and retries on a disk that fails.
	repairInterval = 10 * time.Second
	// maxUnsaved bounds the records that wait for the disk. Past it they are
	// dropped, and the journal is rewritten from the table.
	maxUnsaved = 1 << 16
)

// load fills the table from the journal, and repairs that if it is damaged.
func (s *Store) load() (err error) {
	now := time.Now()
	s.journal, err = openJournal(s.dir, func(r record) {
		r.lift = r.lift || !r.inForce(now)
		s.apply(r)
	})
	if err != nil || s.journal.damaged == nil {
		return err
	}
	s.logger.Warn("the ban journal is damaged; keeping its readable records and a copy of it", "path", s.journal.path())
	s.behind = true
	_ = s.save(false) // a failure becomes a warning
	return nil
}

// keep saves automatic bans, sweeps and compacts, until the Store closes.
func (s *Store) keep(ctx context.Context) {
	sweeps, repairs := time.Tick(sweepInterval), time.Tick(repairInterval)
	healthy := true
	for {
		var chore func()
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
			chore = func() { healthy = healthy && s.save(false) == nil }
		case <-sweeps:
			chore = s.sweep
		case <-repairs:
			chore = func() { s.compactSoon(); healthy = s.save(false) == nil }
		}
		s.disk.Lock()
		chore()
		s.disk.Unlock()
	}
}

// sweep lifts expired bans, to free their room. The caller holds disk.
func (s *Store) sweep() {
	now := time.Now()
	s.mutex.Lock()
	due := !s.nextExpiry.After(now)
	if due {
		s.nextExpiry = banset.Forever
	}
	s.mutex.Unlock()
	if !due {
		return
	}
	var expired []record
	s.walk(func(r record) {
		if r.inForce(now) {
			s.expectExpiry(r.expires)
		} else {
			expired = append(expired, r.liftedBy(ThisNode))
		}
	})
	for bans := range slices.Chunk(expired, stride) {
		if err := s.liftExpired(bans, now); err != nil {
			s.logger.Warn("cannot remove expired bans from the kernel", "error", err)
		}
	}
}

// liftExpired commits those of the lifts whose bans have not been renewed meanwhile.
func (s *Store) liftExpired(lifts []record, now time.Time) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	err := s.commit(slices.DeleteFunc(lifts, func(r record) bool {
		ban := s.table.find(r.prefix, r.origin)
		return ban == nil || ban.inForce(now)
	}))
	if err != nil {
		s.expectExpiry(now.Add(repairInterval))
	}
	return err
}

func (s *Store) expectExpiry(when time.Time) {
	if when.Before(s.nextExpiry) {
		s.nextExpiry = when
	}
}

// queue notes records for the next save. The caller holds mutex.
func (s *Store) queue(records []record) {
	switch {
	case s.journal == nil:
	case s.behind || len(s.unsaved)+len(records) > maxUnsaved:
		s.unsaved, s.behind = nil, true
	default:
		s.unsaved = append(s.unsaved, records...)
	}
}

// compactSoon makes the next save a rewrite, if that pays. The caller holds disk.
func (s *Store) compactSoon() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.behind = s.behind || s.journal != nil && s.journal.bloated(s.table.count)
}

// lowerVersionSoon makes the next save a rewrite, if no ban needs the journal's version any more.
// It may read every ban. The caller holds disk.
func (s *Store) lowerVersionSoon() {
	if s.journal == nil || s.journal.version <= 1 {
		return
	}
	needed := 1
	s.walk(func(r record) { needed = max(needed, r.version()) })
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.behind = s.behind || needed < s.journal.version
}

// save brings the journal up to date. The caller holds disk. A rewrite may
// include records that are queued meanwhile; replaying one twice does no harm.
func (s *Store) save(together bool) error {
	s.mutex.Lock()
	records, behind := s.unsaved, s.behind
	s.unsaved, s.behind = nil, false
	s.mutex.Unlock()
	if len(records) == 0 && !behind {
		return nil
	}

	var err error
	if behind || s.journal.append(records, together) != nil {
		all := make([]record, 0, s.Len()+stride)
		s.walk(func(r record) { all = append(all, r) })
		err = s.journal.rewrite(all, versionFor(records))
	}

	s.mutex.Lock()
	failedBefore := s.saveError != nil
	if err != nil {
		err = fmt.Errorf("cannot write the ban journal: %w; free some space or repair %s", err, s.dir)
		s.behind = true
	}
	s.saveError = err
	s.mutex.Unlock()
	if err != nil && !failedBefore {
		s.logger.Warn("changes to bans are enforced but not saved", "error", err)
	}
	return err
}

// Warnings says what is wrong with the table or the journal.
func (s *Store) Warnings() []report.Warning {
	var warnings []report.Warning
	warn := func(code, message string) {
		warnings = append(warnings, report.Warning{Code: code, Message: message})
	}
	if s.dir != "" {
		for _, path := range damagedCopies(s.dir) {
			warn("journal_damaged", "the ban journal was damaged, and some bans or unbans may be lost: "+
				"check `cutwater bans`, then remove the copy "+path)
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.saveError != nil {
		warn("journal_unwritable", s.saveError.Error())
	}
	if s.table.count >= s.capacity {
		warn("bans_full", s.full().Error())
	}
	return warnings
}
