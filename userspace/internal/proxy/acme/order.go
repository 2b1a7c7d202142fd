package acme

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

// errUnproved marks a validation that failed in a way that the other kind of challenge might not.
var errUnproved = errors.New("challenge failed")

// An order gets one certificate. It takes acmez's steps one by one, because each must be counted before it is taken.
type order struct {
	*keeper
	session *session
	account *account
	attempt attempt
	signed  acme.Account
}

// An issuance is the outcome of an order.
type issuance struct {
	pair  *tls.Certificate
	files files
	hint  *acme.RenewalInfo // nil or empty if the issuer gave none
}

func (o *order) run() (_ issuance, err error) {
	if o.signed, err = o.account.signIn(o.session, "", o.attempt); err != nil {
		return issuance{}, err
	}
	placed, err := o.authorize()
	if errors.Is(err, errUnproved) && o.schedule.affordsOtherChallenge(wallClock(), o.attempt.forced()) {
		first := err
		if placed, err = o.authorize(); errors.As(err, new(heldError)) {
			err = first
		} else if err != nil {
			err = fmt.Errorf("%.250s; then %w", first.Error(), err)
		}
	}
	if err != nil {
		return issuance{}, err
	}
	return o.finalize(placed)
}

// authorize places an order, and proves with one challenge that the host is ours.
func (o *order) authorize() (acme.Order, error) {
	placed, err := o.place()
	if err != nil {
		return placed, fmt.Errorf("placing the order: %w", err)
	}
	if len(placed.Authorizations) > 1 {
		return placed, fmt.Errorf("the issuer wants %d authorizations for one name", len(placed.Authorizations))
	}
	for _, url := range placed.Authorizations {
		authorization, err := o.session.GetAuthorization(o.session.ctx, o.signed, url)
		if err != nil {
			return placed, fmt.Errorf("reading the authorization: %w", err)
		}
		if authorization.Status != acme.StatusValid {
			return placed, o.validate(authorization)
		}
	}
	return placed, nil
}

// place recovers from an issuer that has forgotten the account, or the certificate to be replaced.
func (o *order) place() (acme.Order, error) {
	s, leaf := o.session, o.leaf()
	if err := o.admit(); err != nil {
		return acme.Order{}, err
	}
	wanted := acme.Order{Identifiers: []acme.Identifier{{Type: "dns", Value: o.host}}}
	if directory, _ := s.GetDirectory(s.ctx); directory.RenewalInfo != "" && leaf != nil {
		wanted.Replaces, _ = acme.ARIUniqueIdentifier(leaf)
	}
	for lookedUp := false; ; {
		placed, err := s.NewOrder(s.ctx, o.signed, wanted)
		problem := problemOf(err)
		forgotten := problem.Type == acme.ProblemTypeAccountDoesNotExist
		switch {
		case problem.Status < http.StatusBadRequest || problem.Status >= http.StatusInternalServerError || s.ctx.Err() != nil:
			return placed, err
		case wanted.Replaces != "" && !forgotten:
			wanted.Replaces = ""
		case !lookedUp && (forgotten || problem.Type == acme.ProblemTypeUnauthorized || problem.Type == acme.ProblemTypeMalformed):
			lookedUp = true
			if o.signed, err = o.account.signIn(s, o.signed.Location, o.attempt); err != nil {
				return placed, err
			}
		default:
			return placed, err
		}
	}
}

// admit counts an order against the shared limits, unless one of them holds it back.
func (o *order) admit() error {
	renewal := o.leaf() != nil
	err := o.attempt.obey(o.account.ledger.holdOnOrder(o.host, renewal))
	if err == nil && !renewal {
		err = o.account.ledger.change(func(e *entries, now time.Time) error {
			if err := o.attempt.obey(e.orderPace()); err != nil {
				return err
			}
			e.OrdersFull = orderRate.spend(e.OrdersFull, now)
			return nil
		})
	}
	if err == nil {
		o.save() // as a failure, in case this process does not live to see the outcome
	}
	return err
}

func (o *order) validate(authorization acme.Authorization) error {
	s, kinds := o.session, []string{acme.ChallengeTypeHTTP01, acme.ChallengeTypeTLSALPN01}
	if o.schedule.PreferALPN {
		slices.Reverse(kinds)
	}
	var offered []acme.Challenge
	for _, kind := range kinds {
		if i := slices.IndexFunc(authorization.Challenges, func(c acme.Challenge) bool { return c.Type == kind }); i >= 0 {
			offered = append(offered, authorization.Challenges[i])
		}
	}
	if len(offered) == 0 {
		return errors.New("the issuer offers neither HTTP-01 nor TLS-ALPN-01 for this name")
	}
	challenge := offered[0]
	if err := o.manager.challenges.present(challenge); err != nil {
		return err
	}
	defer o.manager.challenges.withdraw(challenge)

	o.schedule.beginValidation(wallClock())
	o.save()
	_, err := s.InitiateChallenge(s.ctx, o.signed, challenge)
	if err == nil {
		authorization, err = s.PollAuthorization(s.ctx, o.signed, authorization)
	}
	switch cause := problemOf(err).Type; {
	case err == nil:
		o.schedule.passValidation()
		return nil
	case authorization.Status != acme.StatusInvalid, len(offered) == 1, cause == acme.ProblemTypeDNS, cause == acme.ProblemTypeCAA:
		return fmt.Errorf("%s: %w", challenge.Type, err)
	}
	o.schedule.PreferALPN = challenge.Type == acme.ChallengeTypeHTTP01
	return fmt.Errorf("the %s %w: %w", challenge.Type, errUnproved, problemOf(err))
}

func (o *order) finalize(placed acme.Order) (issuance, error) {
	s := o.session
	key, keyPEM, err := newKey()
	if err != nil {
		return issuance{}, err
	}
	request, err := acmez.NewCSR(key, []string{o.host})
	if err != nil {
		return issuance{}, err
	}
	if placed, err = s.FinalizeOrder(s.ctx, o.signed, placed, request.Raw); err != nil {
		return issuance{}, fmt.Errorf("finalizing the order: %s", brief(err)) // it may wrap a nil Problem
	}
	chains, err := s.GetCertificateChain(s.ctx, o.signed, placed.Certificate)
	if len(chains) == 0 {
		return issuance{}, fmt.Errorf("downloading the certificate: %w", err)
	}
	pair, err := tls.X509KeyPair(chains[0].ChainPEM, keyPEM)
	if err == nil {
		err = pair.Leaf.VerifyHostname(o.host)
	}
	if err != nil {
		return issuance{}, fmt.Errorf("the issuer's certificate is of no use: %w", err)
	}
	notes, err := json.Marshal(map[string]any{"sans": []string{o.host}, "issuer_data": map[string]string{"url": chains[0].URL}})
	return issuance{
		pair:  &pair,
		files: files{o.folder.file(".crt"): chains[0].ChainPEM, o.folder.file(".key"): keyPEM, o.folder.file(".json"): notes},
		hint:  chains[0].RenewalInfo,
	}, err
}
