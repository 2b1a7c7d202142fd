// Package acme keeps certificates issued and renewed in the background, within the issuers' limits, and
// gives listeners the answers to their challenges. It binds no port.
//
// Each host has a keeper, whose schedule says when to make an attempt. An attempt runs an order in a
// session. What the hosts of an issuer share is in its ledger. All that must outlast the process is in the store.
package acme

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	// These keep a long list of hosts from flooding an issuer.
	ordersAtOnce = 4
	hintsAtOnce  = 1
	// mendInterval is how often the folder is checked for what it lacks.
	mendInterval   = 10 * time.Second
	storageWarning = "acme_storage"
)

// A Subject is a host, in lower case, and who is to certify it.
type Subject struct {
	Host   string
	Issuer Issuer
}

// A slot is what one keeper fills. Subjects that differ only in the account share it, as they share its files.
type slot struct{ host, directory string }

func (s Subject) slot() slot { return slot{s.Host, s.Issuer.Directory} }

// A Manager keeps a certificate for each subject. One goroutine at a time calls Keep, Use and Close; any
// may call the rest.
type Manager struct {
	logger     *slog.Logger
	store      *store
	transport  func(Issuer) http.RoundTripper
	challenges challenges
	// Each holds a token for each request of its kind that is in progress.
	orders, hints chan struct{}
	keepers       atomic.Pointer[map[slot]*keeper] // replaced, never edited

	life     context.Context
	end      context.CancelFunc
	start    sync.Once
	locked   chan struct{} // closed once the last engine has let go of the folder
	moved    chan struct{} // holds a token when the folders have changed
	tending  sync.WaitGroup
	routines sync.WaitGroup // the keepers'

	ledgers  map[string]*ledger // by directory
	accounts map[Issuer]*account
	leaving  map[slot]*keeper // stopped, but perhaps still writing
}

// New returns a manager that orders and writes nothing before Keep. The caller closes it.
func New(folders Folders, logger *slog.Logger) *Manager {
	m := &Manager{
		logger: logger, store: newStore(folders, logger), transport: Issuer.transport,
		orders: make(chan struct{}, ordersAtOnce), hints: make(chan struct{}, hintsAtOnce),
		locked: make(chan struct{}), moved: make(chan struct{}, 1),
		ledgers: map[string]*ledger{}, leaving: map[slot]*keeper{},
	}
	m.life, m.end = context.WithCancel(context.Background())
	m.keepers.Store(&map[slot]*keeper{})
	return m
}

// Use changes the folders, and writes into them what they lack. The last ones are not touched again.
func (m *Manager) Use(folders Folders) {
	m.store.use(folders)
	select {
	case m.moved <- struct{}{}:
	default:
	}
}

// tend holds the folder and keeps it whole, until the last keeper has ended.
func (m *Manager) tend() {
	defer m.store.lock(m.life)()
	close(m.locked)
	for m.life.Err() == nil {
		m.store.mend()
		select {
		case <-time.After(mendInterval):
		case <-m.moved:
		case <-m.life.Done():
		}
	}
	m.routines.Wait()
	m.store.mend()
}

// Keep makes these the subjects. One that was kept already is not disturbed; a new one gets its
// stored certificate at once. It waits for no issuer.
func (m *Manager) Keep(subjects []Subject) {
	m.start.Do(func() { m.tending.Go(m.tend) })
	previous, next, accounts := *m.keepers.Load(), map[slot]*keeper{}, map[Issuer]*account{}
	held := map[string]*tls.Certificate{}
	for _, k := range previous {
		held[k.host] = cmp.Or(k.served.Load(), held[k.host])
	}
	for _, subject := range slices.SortedFunc(slices.Values(subjects), func(a, b Subject) int {
		return cmp.Or(cmp.Compare(a.Issuer.Email, b.Issuer.Email), cmp.Compare(a.Issuer.Roots, b.Issuer.Roots))
	}) {
		if next[subject.slot()] != nil {
			continue
		}
		signer := cmp.Or(accounts[subject.Issuer], m.accounts[subject.Issuer])
		if signer == nil {
			signer = newAccount(subject.Issuer, m.ledgerOf(subject.Issuer.Directory))
		}
		k := previous[subject.slot()]
		if k == nil {
			k = m.startKeeper(subject, signer, held[subject.Host])
		}
		k.account.Store(signer)
		next[subject.slot()], accounts[subject.Issuer] = k, signer
	}
	m.accounts = accounts
	m.keepers.Store(&next)
	maps.DeleteFunc(m.leaving, func(_ slot, k *keeper) bool { return isClosed(k.done) })
	for place, k := range previous {
		if next[place] == nil {
			k.stop()
			m.leaving[place] = k
		}
	}
}

func (m *Manager) ledgerOf(directory string) *ledger {
	if m.ledgers[directory] == nil {
		m.ledgers[directory] = &ledger{store: m.store, file: ledgerFile(directory)}
	}
	return m.ledgers[directory]
}

// startKeeper serves standIn, or what another issuer has left in the folder, until it has its own certificate.
func (m *Manager) startKeeper(subject Subject, signer *account, standIn *tls.Certificate) *keeper {
	ctx, stop := context.WithCancel(m.life)
	k := &keeper{
		manager: m, host: subject.Host, folder: folderOf(issuerName(subject.Issuer.Directory), subject.Host), ledger: signer.ledger,
		requests: make(chan request), stop: stop, done: make(chan struct{}),
	}
	k.account.Store(signer)
	k.outlook.Store(new(outlook))
	stored, _ := loadPair(m.store, k.folder) // run tries again
	if stored = cmp.Or(stored, standIn); stored == nil {
		stored = longestLived(m.store.home(), k.host)
	}
	k.served.Store(stored)
	predecessor := m.leaving[subject.slot()]
	m.routines.Go(func() {
		defer close(k.done)
		if <-m.locked; predecessor != nil {
			<-predecessor.done
		}
		if ctx.Err() == nil {
			k.run(ctx)
		}
		if m.life.Err() == nil {
			m.store.forget(k.folder.file(".crt"), k.folder.file(".key"), k.folder.file(".json"), k.folder.scheduleFile())
		}
	})
	return k
}

// longestLived returns the best certificate that any issuer has left in the folder for a host, or nil.
func longestLived(home, host string) (best *tls.Certificate) {
	until := wallClock()
	issuers, _ := os.ReadDir(path.Join(home, certificatesFolder))
	for _, issuer := range issuers {
		folder := folderOf(issuer.Name(), host)
		chain, _ := readFile(home, folder.file(".crt"))
		key, _ := readFile(home, folder.file(".key"))
		if pair, err := tls.X509KeyPair(chain, key); err == nil && pair.Leaf.NotAfter.After(until) {
			best, until = &pair, pair.Leaf.NotAfter
		}
	}
	return best
}

func (m *Manager) newSession(ctx context.Context, issuer Issuer) *session {
	return newSession(ctx, issuer.Directory, m.transport(issuer))
}

// Close abandons the orders in progress. Certificate goes on answering.
func (m *Manager) Close() {
	m.end()
	m.tending.Wait()
}

// Certificate returns a subject's certificate, or nil if it has none yet. It never waits.
func (m *Manager) Certificate(subject Subject) *tls.Certificate {
	if k := (*m.keepers.Load())[subject.slot()]; k != nil {
		return k.served.Load()
	}
	return nil
}

// Report describes each subject's certificate, and warns of each that is due and has to wait.
func (m *Manager) Report() (certificates []report.Certificate, warnings []report.Warning) {
	for _, k := range m.sortedKeepers() {
		described, o := k.describe(), k.outlook.Load()
		certificates = append(certificates, described)
		meanwhile, next := "it has none yet", o.next.Local().Format(time.RFC3339)
		if described.Expires != nil {
			meanwhile = "the old one serves"
		}
		if o.failure != "" {
			warnings = append(warnings, report.Warning{Code: "acme_failed", Message: fmt.Sprintf(
				"cannot get a certificate for %s; %s, and it is tried again at %s, or by `cutwater certificates renew %[1]s`: %[4]s", k.host, meanwhile, next, o.failure)})
		} else if o.held != "" {
			warnings = append(warnings, report.Warning{Code: "acme_waiting", Message: fmt.Sprintf(
				"the order for %s waits until %s, and %s: %s", k.host, next, meanwhile, o.held)})
		}
	}
	if message := m.store.warning.Load(); message != nil {
		warnings = append(warnings, report.Warning{Code: storageWarning, Message: *message})
	}
	return certificates, warnings
}

func (m *Manager) sortedKeepers() []*keeper {
	return slices.SortedFunc(maps.Values(*m.keepers.Load()), func(a, b *keeper) int {
		return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(a.folder, b.folder))
	})
}

func (k *keeper) describe() report.Certificate {
	o := k.outlook.Load()
	described := report.Certificate{
		Names: []string{k.host}, Source: report.FromACME, Location: k.account.Load().Directory, Error: cmp.Or(o.failure, o.held),
	}
	if !o.next.IsZero() {
		described.NextAttempt = new(o.next.UTC().Truncate(time.Second))
	}
	if held := k.served.Load(); held != nil {
		described.Starts, described.Expires = &held.Leaf.NotBefore, &held.Leaf.NotAfter
	}
	return described
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
