package feeds

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// A plan is the feeds of a configuration that is not in force yet.
type plan struct {
	feeds []feed
	fresh map[string]*document // what was parsed from a file, by feed name
}

// A reader gives the document of a file feed.
type reader func(config.Feed) (*document, error)

// plan finds the best list for each feed that needs no network. The caller holds the mutex.
func (m *Manager) plan(configured []config.Feed, read reader) (plan, error) {
	p := plan{fresh: map[string]*document{}}
	var problems config.Errors
	for _, settings := range configured {
		next := m.carryOver(settings)
		if !isURL(settings.Source) {
			next.checked, next.failure = m.now(), p.read(&next, m.restoringIfOpen(&next, read))
		}
		if next.edition == nil {
			m.restore(&next)
		}
		if isURL(settings.Source) && next.checked.IsZero() {
			m.recall(&next)
		}
		// A server's failure is not the configuration's, and must not hold up a reload.
		_, held := m.heldAs(settings)
		if next.edition == nil && next.failure != nil && !isURL(settings.Source) && m.started() && !held {
			problems = append(problems, problemOf(settings, next.failure))
		}
		var err error
		if next.Loaded, err = m.carve(next.Loaded); err != nil {
			return plan{}, err
		}
		p.feeds = append(p.feeds, next)
	}
	if len(problems) > 0 {
		return plan{}, problems
	}
	return p, nil
}

// carryOver returns as much of a feed's state as still holds under new settings.
func (m *Manager) carryOver(settings config.Feed) feed {
	next, found := m.current(settings.Name)
	held, isHeld := m.heldAs(settings)
	switch {
	case isHeld && (!found || !sameReading(next.Feed, settings)):
		held.slot = cmp.Or(next.slot, held.slot)
		next = held
	case !found:
		next = feed{slot: new(slot)}
	case sameReading(next.Feed, settings):
	case placeDigest(next.Feed) == placeDigest(settings) && readingOf(next.Feed) == readingOf(settings):
		next = feed{slot: next.slot, Loaded: next.Loaded}
	default:
		next = feed{slot: next.slot}
	}
	next.Feed = settings
	return next
}

// restoringIfOpen gives a feed its last good copy before a file that is still being written is judged.
func (m *Manager) restoringIfOpen(f *feed, read reader) reader {
	return func(settings config.Feed) (*document, error) {
		found, err := read(settings)
		if err == nil && found.open && f.edition == nil {
			m.restore(f)
		}
		return found, err
	}
}

// read gives a feed the list in its file, unless it has that list already.
func (p plan) read(f *feed, read reader) error {
	found, err := read(f.Feed)
	if err != nil || f.edition.cameFrom(found) {
		return err
	}
	parsed, err := parse(f.Feed, found)
	if err == nil {
		err = checkFinished(found, f.edition, parsed)
	}
	if err == nil {
		f.Loaded, p.fresh[f.Feed.Name] = Loaded{Feed: f.Feed, edition: parsed}, found
	}
	return err
}

// withoutFresh returns a reader that fails on the files that were new to this plan.
func (p plan) withoutFresh(refusal error) reader {
	return func(settings config.Feed) (*document, error) {
		if p.fresh[settings.Name] != nil {
			return nil, refusal
		}
		return readFile(settings)
	}
}

// restore gives a feed its last good copy, if it has one.
func (m *Manager) restore(f *feed) {
	stored, err := m.copies.load(f.Feed)
	if unsaved := f.slot.unsaved.Load(); unsaved != nil && unsaved.suits(f.Feed) {
		stored, err = unsaved, nil
	}
	if err == nil && stored.Place == "" && !m.started() { // from an older version; a list that never changes would never get one
		stored.Place = placeDigest(f.Feed)
		f.slot.unsaved.Store(stored)
	}
	if err == nil {
		if f.edition, err = parse(f.Feed, stored); err != nil && f.restoreAddresses(stored) {
			f.failure, err = cmp.Or(f.failure, err), nil
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.unrestored = fmt.Errorf("cannot use its last good copy: %w; the next good list replaces it", err)
	}
}

// restoreAddresses is for a copy whose rows may be ranges. Its addresses alone were in force when
// it was stored, and stay so. They do not stand for the source, which is read and refused afresh.
func (f *feed) restoreAddresses(stored *document) bool {
	settings := f.Feed
	settings.Format = cmp.Or(settings.Format, "column")
	restored, err := parse(settings, stored)
	if err == nil {
		restored.Digest, restored.ETag, restored.LastModified = "", "", ""
		f.edition = restored
	}
	return err == nil
}

func problemOf(settings config.Feed, err error) config.Problem {
	return config.Problem{Position: settings.Position, Message: fmt.Sprintf("feed %s: %v", settings.Name, err)}
}

// Check reads the feeds that are files, and stores and downloads nothing. It
// warns of bad rows.
func Check(configured []config.Feed) (warnings []config.Problem, problems config.Errors) {
	for _, settings := range configured {
		if isURL(settings.Source) {
			continue
		}
		f := feed{Loaded: Loaded{Feed: settings}}
		if err := (plan{fresh: map[string]*document{}}).read(&f, readFile); err != nil {
			problems = append(problems, problemOf(settings, err))
		} else if err := f.skippedRows(); err != nil {
			warnings = append(warnings, problemOf(settings, err))
		}
	}
	return warnings, problems
}
