// Package feeds keeps lists of addresses up to date from files and URLs, and
// holds on to the last good one when a source goes bad.
package feeds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/watch"
)

// Options joins a Manager to its surroundings.
type Options struct {
	StateDir string // "": keep no copies
	Logger   *slog.Logger
	// Enforce puts the lists of all feeds in force, whole or not at all. Configure
	// waits for it, so it must not wait for a lock that Configure's caller holds.
	Enforce func([]Loaded) error
}

// Manager holds the feeds of one configuration. Its methods may be called from
// any goroutine. Only Report and Warnings may be called from Enforce or commit.
type Manager struct {
	options Options
	copies  *copyStore
	ledger  *ledger
	upkeep  time.Duration
	now     func() time.Time
	after   func(time.Duration) <-chan time.Time
	holes   func() ([]hole, error)

	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	routines sync.WaitGroup // the followers

	feeds atomic.Pointer[[]feed] // never changed in place, so readers need no lock
	held  atomic.Pointer[[]feed] // see Hold

	mutex     sync.Mutex           // guards what follows; held to replace feeds, and to enforce
	followers map[string]*follower // by feed name; nil until Start
	watcher   *watch.Watcher       // nil until a follower needs it
	leaveHost context.CancelFunc   // nil unless the host is followed
}

// A feed is the state of one configured feed at one moment.
type feed struct {
	Loaded
	slot    *slot
	checked time.Time // when the source was last tried
	failure error     // why that left the list as it was
	// What works less well than it should, though the list is up to date.
	unrestored, unstored, unwatched error
}

// A slot is what stays with a feed's name from one configuration to the next.
type slot struct {
	turn    sync.Mutex               // one update at a time; taken before Manager.mutex
	unsaved atomic.Pointer[document] // in force, but not yet the last good copy
}

// Open returns a manager with no feeds, which the caller closes.
func Open(options Options) *Manager {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	m := &Manager{options: options, copies: copiesIn(options.StateDir), now: time.Now, after: time.After, holes: findHoles}
	m.ledger, m.upkeep = &ledger{dir: m.copies.dir, now: func() time.Time { return m.now() }}, upkeepInterval
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.feeds.Store(new([]feed))
	return m
}

// Configure replaces the feeds. It reads files and last good copies, never the
// network, and gives the lists to commit. If commit refuses lists that are new
// from their files, it is offered the last good ones. If that fails too, nothing
// changes.
//
// A file that gives no list and has no last good copy is a config.Errors after
// Start. Before, it only warns: a daemon that did not start would filter nothing.
func (m *Manager) Configure(configured []config.Feed, commit func([]Loaded) error) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	outgoing := *m.feeds.Load()
	plan, err := m.plan(configured, readFile)
	if err != nil {
		return err
	}
	if refusal := commit(listsOf(plan.feeds)); refusal != nil {
		if len(plan.fresh) == 0 {
			return refusal
		}
		plan, err = m.plan(configured, plan.withoutFresh(refusal))
		if err != nil || commit(listsOf(plan.feeds)) != nil {
			return refusal
		}
	}
	m.feeds.Store(&plan.feeds)
	for _, next := range plan.feeds {
		if fresh := plan.fresh[next.Feed.Name]; fresh != nil {
			next.slot.unsaved.Store(fresh)
		}
		previous, _ := named(outgoing, next.Feed.Name)
		m.logChange(previous, next)
	}
	if m.started() {
		// The outgoing copies stay until next time: a reload may yet be taken back.
		m.sweep(slices.Concat(outgoing, plan.feeds))
		m.arrangeFollowers()
	}
	return nil
}

// Start makes this the daemon's manager: until Close, it watches files, downloads
// URLs, stores the last good copies, and removes those of feeds that are gone.
func (m *Manager) Start() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if !m.started() {
		m.followers = map[string]*follower{}
		m.sweep(*m.feeds.Load())
		m.arrangeFollowers()
	}
}

func (m *Manager) started() bool { return m.followers != nil }

// Close ends the downloads. Once it returns, Enforce is not called again.
func (m *Manager) Close() {
	m.mutex.Lock()
	m.cancel()
	m.mutex.Unlock()
	m.routines.Wait()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.watcher != nil {
		m.watcher.Close()
	}
	if m.started() {
		m.sweep(*m.feeds.Load())
	}
	m.copies.holdOnly(nil)
}

func (m *Manager) sweep(kept []feed) {
	var names []string
	for _, f := range slices.Concat(kept, m.heldFeeds()) {
		names = append(names, f.Feed.Name)
	}
	if err := m.copies.keepOnly(names); err != nil {
		m.options.Logger.Warn("cannot remove the copy of a feed that is gone", "error", err)
	}
}

// current returns the state of a feed, if it is configured.
func (m *Manager) current(name string) (feed, bool) { return named(*m.feeds.Load(), name) }

// amend changes the state of a feed, but not its list.
func (m *Manager) amend(name string, change func(*feed)) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if previous, found := m.current(name); found {
		next := previous
		change(&next)
		m.publish(previous, next)
	}
}

// publish replaces the state of one feed. The caller holds the mutex.
func (m *Manager) publish(previous, next feed) {
	m.feeds.Store(new(with(*m.feeds.Load(), next)))
	m.logChange(previous, next)
}

// errClosed is the failure of an update that Close or a reload cut short.
var errClosed = errors.New("the feed is no longer followed")

func unknownFeed(name string) error {
	return fmt.Errorf("no feed is named %q; `cutwater feeds` lists them", name)
}

func named(feeds []feed, name string) (feed, bool) {
	if i := indexOf(feeds, name); i >= 0 {
		return feeds[i], true
	}
	return feed{}, false
}

// with returns a copy of feeds in which next stands for the feed of its name.
func with(feeds []feed, next feed) []feed {
	feeds = slices.Clone(feeds)
	feeds[indexOf(feeds, next.Feed.Name)] = next
	return feeds
}

func indexOf(feeds []feed, name string) int {
	return slices.IndexFunc(feeds, func(f feed) bool { return f.Feed.Name == name })
}

func listsOf(feeds []feed) []Loaded {
	lists := make([]Loaded, len(feeds))
	for i, f := range feeds {
		lists[i] = f.Loaded
	}
	return lists
}
