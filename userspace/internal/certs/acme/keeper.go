package acme

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/caddyserver/certmagic"
)

const (
	orderTimeout = 5 * time.Minute
	// The wait after a failure grows fourfold from firstRetry to longestWait. That also bounds the
	// sleep until a renewal, since timers stand still while a machine is suspended.
	firstRetry  = 15 * time.Second
	longestWait = time.Hour
)

var errDamaged = errors.New("the stored certificate is damaged")

// A keeper has one goroutine, which keeps one subject's certificate fresh.
type keeper struct {
	host   string
	client client
	stop   context.CancelFunc

	certificate atomic.Pointer[tls.Certificate]
	failure     atomic.Pointer[error] // of the last attempt
}

func (k *keeper) run(ctx context.Context) {
	for retry := firstRetry; ; {
		wait, err := k.refresh(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			k.failure.Store(nil)
			retry = firstRetry
		default:
			k.failure.Store(&err)
			wait, retry = retry, min(4*retry, longestWait)
			k.client.manager.logger.Warn("cannot get a certificate", "host", k.host, "retry", wait, "error", err)
		}
		select {
		case <-time.After(min(wait, longestWait)):
		case <-ctx.Done():
			return
		}
	}
}

// refresh orders a certificate unless the stored one is fresh, and says for how long it stays so.
func (k *keeper) refresh(ctx context.Context) (time.Duration, error) {
	stored, err := k.load(ctx)
	if err == nil && freshFor(stored) > 0 {
		k.certificate.Store(stored)
		return freshFor(stored), nil
	}
	if errors.Is(err, errDamaged) {
		// certmagic renews only what it can read.
		if err := k.client.manager.storage.Delete(ctx, certmagic.StorageKeys.SiteCert(k.client.IssuerKey(), k.host)); err != nil {
			return 0, err
		}
	}
	if err := k.order(ctx); err != nil {
		return 0, err
	}
	if stored, err = k.load(ctx); err != nil {
		return 0, err
	}
	if freshFor(stored) <= 0 {
		err = errors.New("the new certificate is already due for renewal; check the clock")
	}
	k.certificate.Store(stored)
	k.client.manager.logger.Info("got a certificate", "host", k.host, "expires", stored.Leaf.NotAfter)
	return freshFor(stored), err
}

// freshFor is the time until a certificate has a third of its life left.
func freshFor(certificate *tls.Certificate) time.Duration {
	leaf := certificate.Leaf
	return time.Until(leaf.NotAfter) - leaf.NotAfter.Sub(leaf.NotBefore)/3
}

// order has certmagic put a new key and certificate in the storage, under a lock that other engines honour.
func (k *keeper) order(ctx context.Context) error {
	m := k.client.manager
	select {
	case m.orders <- struct{}{}:
		defer func() { <-m.orders }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	return certmagic.New(m.cache, certmagic.Config{
		Issuers: []certmagic.Issuer{k.client},
		Storage: m.storage,
		Logger:  m.zap,
		// Wider than freshFor's, so that certmagic declines only what another engine has just renewed.
		RenewalWindowRatio: 0.5,
		DisableARI:         true,
	}).RenewCertSync(ctx, k.host, false) // it also obtains a first certificate
}

func (k *keeper) load(ctx context.Context) (*tls.Certificate, error) {
	storage, names, issuer := k.client.manager.storage, certmagic.StorageKeys, k.client.IssuerKey()
	chain, chainErr := storage.Load(ctx, names.SiteCert(issuer, k.host))
	key, keyErr := storage.Load(ctx, names.SitePrivateKey(issuer, k.host))
	notes, notesErr := storage.Load(ctx, names.SiteMeta(issuer, k.host))
	if err := errors.Join(chainErr, keyErr, notesErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err = errors.Join(err, json.Unmarshal(notes, new(certmagic.CertificateResource))); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return &pair, nil
}
