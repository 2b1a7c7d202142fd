package acme

import (
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

const requestTimeout = 30 * time.Second

// An Issuer is a certificate authority, and who we are to it.
type Issuer struct {
	Directory, Email string
	// Roots is the PEM that verifies the directory's own certificate; empty means the system's.
	Roots string
}

// A client places certmagic's orders with one issuer. It stands in for certmagic's own, which binds
// the challenges' ports itself and tries a staging directory after a failure.
type client struct {
	Issuer
	manager *Manager
}

// IssuerKey names the issuer's part of the storage.
func (c client) IssuerKey() string {
	return (&certmagic.ACMEIssuer{CA: c.Directory}).IssuerKey()
}

// Issue implements certmagic.Issuer.
func (c client) Issue(ctx context.Context, request *x509.CertificateRequest) (*certmagic.IssuedCertificate, error) {
	transport := c.transport()
	defer transport.CloseIdleConnections()
	solver := &c.manager.challenges
	session := acmez.Client{
		Client: &acme.Client{
			Directory:  c.Directory,
			UserAgent:  "cutwater",
			HTTPClient: &http.Client{Transport: transport, Timeout: requestTimeout},
			Logger:     c.manager.logger,
		},
		ChallengeSolvers: map[string]acmez.Solver{acme.ChallengeTypeHTTP01: solver, acme.ChallengeTypeTLSALPN01: solver},
	}
	account, err := c.signIn(ctx, session.Client)
	if err != nil {
		return nil, err
	}
	order, err := acmez.OrderParametersFromCSR(account, request)
	if err != nil {
		return nil, err
	}
	chains, err := session.ObtainCertificate(ctx, order)
	if err != nil {
		return nil, err
	}
	if len(chains) == 0 {
		return nil, errors.New("the issuer sent no certificate")
	}
	return &certmagic.IssuedCertificate{Certificate: chains[0].ChainPEM, Metadata: chains[0]}, nil
}

func (c client) transport() *http.Transport {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.Roots != "" {
		settings.RootCAs = x509.NewCertPool()
		settings.RootCAs.AppendCertsFromPEM([]byte(c.Roots))
	}
	return &http.Transport{TLSClientConfig: settings, IdleConnTimeout: requestTimeout}
}

// signIn finds the account or creates it: an issuer answers a key that it knows with that key's
// account (RFC 8555, section 7.3.1).
func (c client) signIn(ctx context.Context, session *acme.Client) (acme.Account, error) {
	key, err := c.accountKey(ctx)
	if err != nil {
		return acme.Account{}, fmt.Errorf("the account's key: %w", err)
	}
	account := acme.Account{PrivateKey: key, TermsOfServiceAgreed: true}
	if c.Email != "" {
		account.Contact = []string{"mailto:" + c.Email}
	}
	return session.NewAccount(ctx, account)
}

// accountKey loads the key of this directory and address, or makes one.
func (c client) accountKey(ctx context.Context) (crypto.Signer, error) {
	c.manager.accounts.Lock()
	defer c.manager.accounts.Unlock()
	safe := certmagic.StorageKeys.Safe
	name := path.Join("accounts", safe(c.IssuerKey()), safe(c.Email), "account.key")
	stored, err := c.manager.storage.Load(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		if stored, err = newKey(); err == nil {
			err = c.manager.storage.Store(ctx, name, stored)
		}
	}
	if err != nil {
		return nil, err
	}
	key, err := certmagic.PEMDecodePrivateKey(stored)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged; delete it to open a new account: %w", name, err)
	}
	return key, nil
}

func newKey() ([]byte, error) {
	key, err := certmagic.DefaultKeyGenerator.GenerateKey()
	if err != nil {
		return nil, err
	}
	return certmagic.PEMEncodePrivateKey(key)
}
