package feeds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// largeList is the size from which the garbage of a load is worth handing back
// to the system at once. An idle daemon would keep it for minutes.
const largeList = 10_000

// errOvertaken means that a reload changed the feed while its source was read.
var errOvertaken = errors.New("the feed was changed meanwhile")

// An urgency says what an update may disregard.
type urgency int

const (
	whenDue  urgency = iota // nothing
	onDemand                // the schedule
	forced                  // also Retry-After, and the guards against a list that has shrunk
)

// Refresh reads a feed's source now, or with no name every feed's, and returns
// once the lists are in force. It reports on those feeds alone. One that failed, was
// refused, or whose server asked for a pause has its Error set, which is no error of Refresh.
func (m *Manager) Refresh(name string, force bool) (report.Feeds, error) {
	if _, found := m.current(name); !found && name != "" {
		return report.Feeds{}, unknownFeed(name)
	}
	how := onDemand
	if force {
		how = forced
	}
	var updates sync.WaitGroup
	var deferred sync.Map // why a source was not tried, by feed name
	for _, f := range *m.feeds.Load() {
		if name == "" || name == f.Feed.Name {
			updates.Go(func() {
				if tried, err := m.update(m.ctx, f.Feed.Name, how); !tried && err != nil {
					deferred.Store(f.Feed.Name, err.Error())
				}
			})
		}
	}
	updates.Wait()
	if m.ctx.Err() != nil {
		return report.Feeds{}, errors.New("cutwater stopped before the refresh was done")
	}
	result := m.Report()
	result.Feeds = slices.DeleteFunc(result.Feeds, func(f report.Feed) bool { return name != "" && name != f.Name })
	for i, f := range result.Feeds {
		if reason, found := deferred.Load(f.Name); found {
			result.Feeds[i].Error = reason.(string)
		}
	}
	return result, nil
}

// update takes a feed from its source to the kernel, and then to its last good
// copy. It reports whether the source was tried.
func (m *Manager) update(ctx context.Context, name string, how urgency) (tried bool, err error) {
	f, found := m.current(name)
	if !found {
		return false, errClosed
	}
	f.slot.turn.Lock()
	defer f.slot.turn.Unlock()
	m.save(name, f.slot) // what Configure has read must not wait for a slow source
	for err = errOvertaken; errors.Is(err, errOvertaken); {
		base, _ := m.current(name)
		if base.slot != f.slot {
			return false, errClosed
		}
		if err := m.checkTime(base, how); err != nil {
			return false, err
		}
		visit := m.newVisit(base)
		err = m.attempt(ctx, base, how == forced, visit)
		m.save(name, f.slot) // first, so that a crash leaves no success without its copy
		visit.end(err)
	}
	m.save(name, f.slot)
	// A refused source may have been as large as any.
	if after, _ := m.current(name); max(f.edition.size(), after.edition.size()) >= largeList || err != nil {
		debug.FreeOSMemory()
	}
	return true, err
}

var errNotDue = errors.New("the feed is not due")

// checkTime says why a URL must not be asked now.
func (m *Manager) checkTime(f feed, how urgency) error {
	if !isURL(f.Feed.Source) || how == forced {
		return nil
	}
	if left := m.ledger.embargo(f.Feed); left > 0 {
		return fmt.Errorf("%s: the server asked for a pause (Retry-After), which ends in %s; `cutwater feeds refresh %s --force` asks it anyway",
			displayed(f.Feed.Source), max(left.Round(time.Second), time.Second), f.Feed.Name)
	}
	if wait, _ := m.untilDue(f); wait > 0 && how == whenDue {
		return errNotDue
	}
	return nil
}

// attempt reads and parses with no lock held, so that a slow source holds up no other.
func (m *Manager) attempt(ctx context.Context, base feed, force bool, v *visit) error {
	name, slot := base.Feed.Name, base.slot
	found, next, err := m.fetch(ctx, base, force, v)

	m.mutex.Lock()
	defer m.mutex.Unlock()
	previous, _ := m.current(name)
	if ctx.Err() != nil || previous.slot != slot {
		return errClosed
	}
	if previous.edition != base.edition || !sameReading(previous.Feed, base.Feed) {
		return errOvertaken
	}
	result := previous
	if err == nil {
		result.Loaded, err = m.enforce(previous, next)
	}
	if err != nil { // the list that stays may be what cuts the host off from its source
		result.Loaded = m.recarved(previous)
	}
	if err == nil && found != nil {
		slot.unsaved.Store(found)
	}
	result.checked, result.failure = m.now(), err
	m.publish(previous, result)
	return err
}

// fetch returns the edition that a feed's source holds, and its document if the
// last good copy lacks it.
func (m *Manager) fetch(ctx context.Context, f feed, force bool, v *visit) (*document, *edition, error) {
	found, err := m.readSource(ctx, f, force, v)
	if err != nil || found == nil {
		return nil, f.edition, err
	}
	if f.edition.cameFrom(found) {
		if found.Updated = f.edition.Updated; found.label == f.edition.label {
			return nil, f.edition, nil
		}
		return found, &edition{found.label, f.edition.list}, nil
	}
	next, err := parse(f.Feed, found)
	if err == nil && !force {
		err = cmp.Or(checkFinished(found, f.edition, next), checkSize(f, next))
	}
	return found, next, err
}

// readSource returns no document if the server says that the feed is up to date.
func (m *Manager) readSource(ctx context.Context, f feed, force bool, v *visit) (*document, error) {
	if !isURL(f.Feed.Source) {
		return readFile(f.Feed)
	}
	var known label
	if f.hasOwnList() && !force {
		known = f.edition.label
	}
	found, err := download(ctx, f.Feed, known, v)
	if err != nil {
		return nil, failureOf(f.Feed.Source, err)
	}
	if found != nil {
		found.Updated = m.now()
	}
	return found, nil
}

// checkSize refuses a download that looks like its publisher's accident. A file
// is the operator's own, who may shrink or empty it. An allow or trust feed may
// shrink too, since what its publisher has revoked must not keep its privileges.
func checkSize(f feed, next *edition) error {
	var fault string
	switch before, after := f.edition.size(), next.size(); {
	case !isURL(f.Feed.Source):
		return nil
	case after == 0:
		fault = "the download is empty"
	case 2*after < before && f.Feed.Action == config.FeedBlock && f.hasOwnList():
		fault = fmt.Sprintf("the download shrank from %d entries to %d, which is under half", before, after)
	default:
		return nil
	}
	return fmt.Errorf("%s: %s; `cutwater feeds refresh %s --force` accepts it", displayed(f.Feed.Source), fault, f.Feed.Name)
}

// enforce returns the list that is in force afterwards. The caller holds the mutex.
func (m *Manager) enforce(f feed, next *edition) (Loaded, error) {
	previous := f.Loaded
	unchanged := previous.edition.sameList(next)
	if f.edition = next; !unchanged {
		f.holes = nil
	}
	var err error
	if f.Loaded, err = m.carve(f.Loaded); err != nil {
		return previous, err
	}
	if unchanged && slices.Equal(f.cut, previous.cut) {
		return f.Loaded, nil
	}
	if err := m.options.Enforce(listsOf(with(*m.feeds.Load(), f))); err != nil {
		return previous, fmt.Errorf("cannot enforce %s: %w", displayed(f.Feed.Source), err)
	}
	return f.Loaded, nil
}

// save stores whatever the state directory lacks of a feed. The caller has the turn.
func (m *Manager) save(name string, slot *slot) {
	var err error
	unsaved := slot.unsaved.Load()
	writing := unsaved != nil && !m.displaces(name, unsaved)
	if !writing {
		err = m.copies.putBack(name)
	} else if err = m.copies.save(name, unsaved); err == nil {
		slot.unsaved.CompareAndSwap(unsaved, nil)
	}
	f, _ := m.current(name)
	if err != nil {
		err = fmt.Errorf("cannot store its last good copy: %w; until it can, a restart may use an older list or none", err)
	} else if isURL(f.Feed.Source) {
		err = m.ledger.store()
	}
	if writing || fmt.Sprint(err) != fmt.Sprint(f.unstored) {
		m.amend(name, func(f *feed) {
			if f.unstored = err; writing {
				f.unrestored = nil
			}
		})
	}
}
