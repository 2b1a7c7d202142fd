package feeds

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/cutwater/cutwater/userspace/internal/report"
)

// largeList is the size from which the garbage of a load is worth handing back
// to the system at once. An idle daemon would keep it for minutes.
const largeList = 10_000

// errOvertaken means that a reload changed the feed while its source was read.
var errOvertaken = errors.New("the feed was changed meanwhile")

// Refresh reads a feed's source now, or with no name every feed's, and returns
// once the lists are in force. It reports on those feeds alone. One that failed or
// was refused has its Error set, which is no error of Refresh.
func (m *Manager) Refresh(name string, force bool) (report.Feeds, error) {
	if _, found := m.current(name); !found && name != "" {
		return report.Feeds{}, unknownFeed(name)
	}
	var updates sync.WaitGroup
	for _, f := range *m.feeds.Load() {
		if name == "" || name == f.Feed.Name {
			updates.Go(func() { m.update(m.ctx, f.Feed.Name, force) })
		}
	}
	updates.Wait()
	if m.ctx.Err() != nil {
		return report.Feeds{}, errors.New("cutwater stopped before the refresh was done")
	}
	result := m.Report()
	result.Feeds = slices.DeleteFunc(result.Feeds, func(f report.Feed) bool { return name != "" && name != f.Name })
	return result, nil
}

// update takes a feed from its source to the kernel, and then to its last good
// copy. It reports whether the list is up to date.
func (m *Manager) update(ctx context.Context, name string, force bool) bool {
	f, found := m.current(name)
	if !found {
		return false
	}
	f.slot.turn.Lock()
	defer f.slot.turn.Unlock()
	m.save(name, f.slot) // what Configure has read must not wait for a slow source
	err := errOvertaken
	for errors.Is(err, errOvertaken) {
		err = m.attempt(ctx, name, f.slot, force)
	}
	m.save(name, f.slot)
	// A refused source may have been as large as any.
	if after, _ := m.current(name); max(f.edition.size(), after.edition.size()) >= largeList || err != nil {
		debug.FreeOSMemory()
	}
	return err == nil
}

// attempt reads and parses with no lock held, so that a slow source holds up no other.
func (m *Manager) attempt(ctx context.Context, name string, slot *slot, force bool) error {
	base, _ := m.current(name)
	if base.slot != slot {
		return errClosed
	}
	found, next, err := m.fetch(ctx, base, force)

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
	if err != nil && previous.edition != nil {
		// The list that stays may be what cuts the host off from its source.
		var stuck error
		if result.Loaded, stuck = m.enforce(previous, previous.edition); stuck != nil {
			m.options.Logger.Warn("cannot bring a feed's carve-outs up to date", "feed", name, "error", stuck)
		}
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
func (m *Manager) fetch(ctx context.Context, f feed, force bool) (*document, *edition, error) {
	found, err := m.readSource(ctx, f, force)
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
	if err == nil && isURL(f.Feed.Source) && !force {
		err = checkSize(f, next)
	}
	return found, next, err
}

// readSource returns no document if the server says that the feed is up to date.
func (m *Manager) readSource(ctx context.Context, f feed, force bool) (*document, error) {
	if !isURL(f.Feed.Source) {
		return readFile(f.Feed)
	}
	var known label
	if f.edition != nil && !force {
		known = f.edition.label
	}
	found, err := download(ctx, f.Feed, known)
	if err != nil {
		return nil, failureOf(f.Feed.Source, err)
	}
	if found != nil {
		found.Updated = m.now()
	}
	return found, nil
}

// checkSize refuses a download that looks like its publisher's accident. A file
// is the operator's own, who may shrink or empty it.
func checkSize(f feed, next *edition) error {
	var fault string
	switch before, after := f.edition.size(), next.size(); {
	case after == 0:
		fault = "the download is empty"
	case 2*after < before:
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

// save stores the document in force, unless it is stored. The caller has the turn.
func (m *Manager) save(name string, slot *slot) {
	unsaved := slot.unsaved.Load()
	if unsaved == nil || m.displaces(name, unsaved) {
		return
	}
	err := m.copies.save(name, unsaved)
	if err == nil {
		slot.unsaved.CompareAndSwap(unsaved, nil)
	} else {
		err = fmt.Errorf("cannot store its last good copy: %w; until a refresh can, a restart may use an older list", err)
	}
	m.amend(name, func(f *feed) { f.uncopied = err })
}
