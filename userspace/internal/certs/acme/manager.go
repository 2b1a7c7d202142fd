// Package acme keeps certificates issued and renewed in the background, and gives listeners the
// answers to the issuers' challenges. It binds no port.
package acme

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"github.com/cutwater/cutwater/userspace/internal/report"
)

// ordersAtOnce keeps a long list of hosts from flooding an issuer.
const ordersAtOnce = 4

// A Subject is a host, in lower case, and who is to certify it.
type Subject struct {
	Host   string
	Issuer Issuer
}

// A Manager keeps a certificate for each subject. One goroutine at a time calls Keep and Close; any
// may call the rest.
type Manager struct {
	logger     *slog.Logger
	zap        *zap.Logger
	storage    certmagic.Storage
	cache      *certmagic.Cache // certmagic needs one; it stays empty, so it renews nothing itself
	challenges challenges
	orders     chan struct{} // holds a token for each order in progress
	accounts   sync.Mutex    // keeps two orders from each making an account

	keepers  atomic.Pointer[map[Subject]*keeper] // replaced, never edited
	routines sync.WaitGroup
}

// New returns a manager that stores keys and certificates in the folder. The caller closes it.
func New(folder string, logger *slog.Logger) *Manager {
	m := &Manager{
		logger:  logger,
		zap:     zap.New(slogCore{logger}),
		storage: &certmagic.FileStorage{Path: folder},
		orders:  make(chan struct{}, ordersAtOnce),
	}
	m.cache = certmagic.NewCache(certmagic.CacheOptions{
		Logger: m.zap,
		GetConfigForCert: func(certificate certmagic.Certificate) (*certmagic.Config, error) {
			return nil, fmt.Errorf("%v is not the cache's to renew", certificate.Names)
		},
	})
	m.keepers.Store(&map[Subject]*keeper{})
	return m
}

// Keep makes these the subjects. One that was kept already is not disturbed; a new one gets its
// stored certificate at once. It waits for no issuer.
func (m *Manager) Keep(subjects []Subject) {
	previous, next := *m.keepers.Load(), map[Subject]*keeper{}
	held := map[string]*tls.Certificate{}
	for subject, k := range previous {
		held[subject.Host] = cmp.Or(k.certificate.Load(), held[subject.Host])
	}
	for _, subject := range subjects {
		if next[subject] = cmp.Or(next[subject], previous[subject]); next[subject] == nil {
			next[subject] = m.startKeeper(subject, held[subject.Host])
		}
	}
	m.keepers.Store(&next)
	for subject, k := range previous {
		if next[subject] == nil {
			k.stop()
		}
	}
}

// startKeeper serves standIn, which another issuer may have left, until it has its own certificate.
func (m *Manager) startKeeper(subject Subject, standIn *tls.Certificate) *keeper {
	ctx, stop := context.WithCancel(context.Background())
	k := &keeper{host: subject.Host, client: client{subject.Issuer, m}, stop: stop}
	stored, _ := k.load(ctx) // run deals with one that is missing or damaged
	k.certificate.Store(cmp.Or(stored, standIn))
	m.routines.Go(func() { k.run(ctx) })
	return k
}

// Close abandons the orders in progress. Certificate goes on answering.
func (m *Manager) Close() {
	for _, k := range *m.keepers.Load() {
		k.stop()
	}
	m.routines.Wait()
	m.cache.Stop()
}

// Certificate returns a subject's certificate, or nil if it has none yet. It never waits.
func (m *Manager) Certificate(subject Subject) *tls.Certificate {
	if k := (*m.keepers.Load())[subject]; k != nil {
		return k.certificate.Load()
	}
	return nil
}

// Report describes each subject's certificate, and warns of each order that last failed.
func (m *Manager) Report() (certificates []report.Certificate, warnings []report.Warning) {
	for _, k := range slices.SortedFunc(maps.Values(*m.keepers.Load()), func(a, b *keeper) int {
		return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(a.client.Directory, b.client.Directory))
	}) {
		described := report.Certificate{Names: []string{k.host}, Source: report.FromACME, Location: k.client.Directory}
		meanwhile := "it has none yet"
		if held := k.certificate.Load(); held != nil {
			described.Starts, described.Expires = &held.Leaf.NotBefore, &held.Leaf.NotAfter
			meanwhile = "the old one serves"
		}
		certificates = append(certificates, described)
		if failure := k.failure.Load(); failure != nil {
			warnings = append(warnings, report.Warning{
				Code:    "acme_failed",
				Message: fmt.Sprintf("cannot get a certificate for %s; %s, and it is tried again: %.500v", k.host, meanwhile, *failure),
			})
		}
	}
	return certificates, warnings
}
