package acme

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

// An account is who we are to an issuer. It is looked up once, and its URL is kept in the ledger.
type account struct {
	Issuer
	ledger *ledger
	// held keeps each of many hosts from asking in turn for an account that was refused.
	held atomic.Pointer[hold]

	turn     chan struct{} // holds a token while the fields below are in use
	key      crypto.Signer
	failures int
}

func newAccount(issuer Issuer, ledger *ledger) *account {
	a := &account{Issuer: issuer, ledger: ledger, turn: make(chan struct{}, 1)}
	a.held.Store(new(hold))
	return a
}

// signIn asks the issuer only if the account's URL is unknown, or is the stale one. It answers a key
// that it knows with that key's account (RFC 8555, section 7.3.1).
func (a *account) signIn(s *session, stale string, try attempt) (acme.Account, error) {
	if !enter(s.ctx, a.turn) {
		return acme.Account{}, s.ctx.Err()
	}
	defer leave(a.turn)
	if err := try.obey(longer(*a.held.Load(), a.ledger.holdOn(everyRequest))); err != nil {
		return acme.Account{}, err
	}
	if _, err := s.GetDirectory(s.ctx); err != nil {
		return acme.Account{}, a.refused(s, err)
	}
	if err := a.loadKey(); err != nil {
		return acme.Account{}, err
	}
	signed := acme.Account{PrivateKey: a.key}
	thumbprint, err := signed.Thumbprint()
	if err != nil {
		return signed, err
	}
	if known := a.ledger.accountURL(thumbprint); known != "" && known != stale {
		signed.Location = known
		return signed, nil
	}
	return a.register(s, thumbprint, try)
}

func (a *account) register(s *session, thumbprint string, try attempt) (acme.Account, error) {
	wanted := acme.Account{PrivateKey: a.key, TermsOfServiceAgreed: true}
	if a.Email != "" {
		wanted.Contact = []string{"mailto:" + a.Email}
	}
	if err := a.ledger.change(func(e *entries, now time.Time) error {
		if err := try.obey(e.accountPace()); err != nil {
			a.held.Store(new(e.accountPace()))
			return err
		}
		e.AccountsFull = accountRate.spend(e.AccountsFull, now)
		return nil
	}); err != nil {
		return wanted, err
	}
	opened, err := s.NewAccount(s.ctx, wanted)
	if err == nil && opened.Location == "" {
		err = errors.New("the issuer sent no URL for it")
	}
	if err != nil {
		a.ledger.record(func(e *entries, _ time.Time) { e.AccountsFull = e.AccountsFull.Add(-accountRate.refill) })
		return opened, a.refused(s, fmt.Errorf("opening the account: %w", err))
	}
	a.ledger.record(func(e *entries, _ time.Time) { e.Accounts[thumbprint] = opened.Location })
	a.failures = 0
	a.held.Store(new(hold))
	return opened, nil
}

// refused makes the account's other hosts wait, before the next of them has its turn.
func (a *account) refused(s *session, err error) error {
	cause := s.cause(err)
	if !s.reached || errors.Is(cause, context.Canceled) {
		return err
	}
	a.failures++
	now, wait := wallClock(), min(backoff(a.failures), outageWait)
	if refused, is := errors.AsType[refusal](cause); is && refused.wait > 0 {
		wait = refused.wait
	}
	a.held.Store(&hold{now, now.Add(wait), brief(cause)})
	return err
}

// loadKey makes a key if there is none. A damaged one would stop every renewal, so it is replaced too.
func (a *account) loadKey() error {
	if a.key != nil {
		return nil
	}
	store, name := a.ledger.store, accountKeyFile(a.Issuer)
	stored, err := store.read(name)
	if err != nil {
		return err
	}
	if a.key = parseKey(stored); a.key != nil {
		return nil
	}
	key, encoded, err := newKey()
	if err != nil {
		return err
	}
	if stored != nil {
		store.logger.Warn("the account's key is damaged, so a new account is opened", "file", name)
	}
	store.write(files{name: encoded})
	a.key = key
	return nil
}

func newKey() (crypto.Signer, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := x509.MarshalECPrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}), err
}

// parseKey returns nil for what is no key.
func parseKey(content []byte) crypto.Signer {
	block, _ := pem.Decode(content)
	if block == nil {
		return nil
	}
	if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
		return key
	}
	if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
		return key
	}
	key, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
	signer, _ := key.(crypto.Signer)
	return signer
}
