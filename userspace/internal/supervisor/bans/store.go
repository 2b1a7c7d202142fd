package bans

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"maps"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// stride is how many bans a long job handles before it lets others in.
const stride = 128

// Kernel is where bans take effect. The Store makes one call at a time.
type Kernel interface {
	// Update changes these prefixes. It may fail half-way.
	Update([]Effect) error
	// Replace leaves only these prefixes, which are the wanted ones, with no gap for those that stay.
	Replace(effects iter.Seq[[]Effect], wanted func(netip.Prefix) bool) error
}

// Store holds the bans. A change goes to the table, the kernel and the
// subscribers in one step, and from there to the journal. Its methods may be
// called from any goroutine.
type Store struct {
	dir    string
	logger *slog.Logger

	wake chan struct{} // tells the keeper that there are unsaved records
	stop context.CancelFunc
	done sync.WaitGroup // the keeper

	// disk is held across file operations, and taken before mutex. An automatic
	// ban never takes it.
	disk    sync.Mutex
	journal *journal // nil if nothing is stored

	mutex       sync.Mutex
	table       table
	packer      packer // for automatic bans
	capacity    int
	nextExpiry  time.Time // no ban expires before it
	kernel      Kernel    // may be nil
	subscribers map[*func([]banset.Entry)]bool
	unsaved     []record // at most maxUnsaved
	behind      bool     // the journal lacks more than unsaved, and must be rewritten
	saveError   error
}

// Open replays the journal in dir, which the caller holds. With no dir it
// stores nothing.
func Open(dir string, capacity int, logger *slog.Logger) (*Store, error) {
	s := &Store{
		dir:         dir,
		logger:      logger,
		wake:        make(chan struct{}, 1),
		capacity:    capacity,
		nextExpiry:  banset.Forever,
		subscribers: map[*func([]banset.Entry)]bool{},
	}
	if dir != "" {
		if err := s.load(); err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.done.Go(func() { s.keep(ctx) })
	return s, nil
}

// Close saves what is unsaved. The kernel keeps its bans.
func (s *Store) Close() error {
	s.stop()
	s.done.Wait()
	s.disk.Lock()
	defer s.disk.Unlock()
	s.compactSoon()
	s.lowerVersionSoon()
	return s.save(false)
}

// Save returns once every change so far is on disk.
func (s *Store) Save() error {
	s.disk.Lock()
	defer s.disk.Unlock()
	return s.save(false)
}

// Mend writes the journal again if it has been lost, and reports whether it had been.
// If that fails, Warnings says so and the Store keeps trying.
func (s *Store) Mend() (lost bool) {
	s.disk.Lock()
	defer s.disk.Unlock()
	if s.journal == nil || !s.journal.isLost() {
		return false
	}
	s.journal.size = 0
	s.mutex.Lock()
	s.behind = true
	s.mutex.Unlock()
	_ = s.save(false)
	return true
}

// HasJournal reports whether any ban or unban is on disk.
func (s *Store) HasJournal() bool {
	s.disk.Lock()
	defer s.disk.Unlock()
	return s.journal != nil && s.journal.size > 0
}

// EnforceIn makes the kernel's bans equal to the store's, and keeps them so.
// With nil it lets go of the kernel.
func (s *Store) EnforceIn(kernel Kernel) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if kernel != nil {
		wanted := func(prefix netip.Prefix) bool { return s.table.byPrefix[prefix] != nil }
		if err := kernel.Replace(s.table.effects(maps.Keys(s.table.byPrefix)), wanted); err != nil {
			return err
		}
	}
	s.kernel = kernel
	return nil
}

// Subscribe returns the present state, and passes each later change to notify,
// in order, until cancel returns. notify may keep its argument but not change
// it, and must neither block nor call the Store.
func (s *Store) Subscribe(notify func([]banset.Entry)) (current []banset.Entry, cancel func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.subscribers[&notify] = true
	current = make([]banset.Entry, 0, len(s.table.byPrefix))
	for prefix := range s.table.byPrefix {
		current = append(current, s.table.effect(prefix).entry())
	}
	return current, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		delete(s.subscribers, &notify)
	}
}

// SetCapacity bounds the number of bans. Any that are over the bound stay until
// they end or give way.
func (s *Store) SetCapacity(capacity int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.capacity = capacity
}

// Len counts the bans, with those that expired since the last sweep.
func (s *Store) Len() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.table.count
}

// List returns the bans in force, by prefix and then origin.
func (s *Store) List() []report.Ban {
	now := time.Now()
	bans := make([]report.Ban, 0, s.Len()+stride)
	s.walk(func(r record) {
		if r.inForce(now) {
			bans = append(bans, r.ban())
		}
	})
	slices.SortFunc(bans, byKey)
	return slices.CompactFunc(bans, func(a, b report.Ban) bool { return byKey(a, b) == 0 })
}

// Covering returns the bans in force that cover all of a canonical prefix, the
// last to expire first.
func (s *Store) Covering(prefix netip.Prefix) []report.Ban {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	now := time.Now()
	bans := []report.Ban{}
	for length := prefix.Bits(); length >= 0; length-- {
		bans = s.table.appendInForce(bans, netip.PrefixFrom(prefix.Addr(), length).Masked(), now)
	}
	slices.SortStableFunc(bans, func(a, b report.Ban) int { return until(b).Compare(until(a)) })
	return bans
}

// walk visits every ban under the mutex, without holding up automatic bans. One that
// changes meanwhile may be missed, or visited twice.
func (s *Store) walk(visit func(record)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	seen := 0
	for r := range s.table.records {
		visit(r)
		if seen++; seen%stride == 0 {
			s.mutex.Unlock()
			runtime.Gosched()
			s.mutex.Lock()
		}
	}
}

func byKey(a, b report.Ban) int {
	return cmp.Or(a.Prefix.Compare(b.Prefix), strings.Compare(a.Origin, b.Origin))
}
