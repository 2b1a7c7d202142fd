package acme

import (
	"context"
	"errors"
	"time"
)

const orderTimeout = 5 * time.Minute

var errStopped = errors.New("a reload, an upgrade or a stop ended the order")

// An attempt is one try to get a certificate.
type attempt struct {
	asked time.Time // by an operator; zero if the attempt is the schedule's
}

func (a attempt) forced() bool { return !a.asked.IsZero() }

// obey fails if a hold applies. An operator overrides those that began before the request, so that
// renewing many hosts still stops at the issuer's first refusal.
func (a attempt) obey(h hold) error {
	if !h.Until.After(wallClock()) || a.forced() && h.Since.Before(a.asked) {
		return nil
	}
	return heldError{h}
}

// try makes an attempt, and sets the schedule by its outcome.
func (k *keeper) try(ctx context.Context, a attempt) error {
	if !enter(ctx, k.manager.orders) {
		return errStopped
	}
	defer leave(k.manager.orders)
	begun, before := wallClock(), k.schedule
	limited, cancel := context.WithTimeoutCause(ctx, orderTimeout, errors.New("the order took over "+orderTimeout.String()))
	defer cancel()
	account := k.account.Load()
	s := k.manager.newSession(limited, account.Issuer)
	defer s.close()

	// What the order stores on its way is this, so that a crash counts as a failure.
	k.schedule.fail(begun, k.leaf(), day, "the last order was cut short")
	issued, err := (&order{keeper: k, session: s, account: account, attempt: a}).run()
	k.schedule.Failures, k.schedule.RetryAt, k.schedule.Error = before.Failures, before.RetryAt, before.Error
	defer k.save()

	switch {
	case err == nil:
		k.ledger.lift(begun)
		return k.install(issued, s.cause(nil))
	case ctx.Err() != nil:
		return errStopped
	case errors.As(err, new(heldError)):
		return err
	}
	err = s.cause(err)
	k.fail(failure{err, s.reached, s.down, k.schedule.failedValidationSince(begun), a.forced()})
	return err
}

func (k *keeper) install(issued issuance, hintErr error) error {
	now, leaf, failures := wallClock(), issued.pair.Leaf, k.schedule.Failures
	k.manager.store.write(issued.files)
	k.schedule.succeed(now, k.leaf())
	k.own, k.unreached = issued.pair, unreached{}
	k.served.Store(k.own)
	k.manager.logger.Info("got a certificate", "host", k.host, "expires", leaf.NotAfter)
	overdue := !k.schedule.renewAt(leaf).After(now)
	k.noteHint(issued.hint, hintErr)
	if !overdue {
		return nil
	}
	err := errors.New("the new certificate is already due for renewal; check the clock")
	k.schedule.Failures = failures
	k.fail(failure{err: err, reached: true})
	return err
}

// A failure is how an attempt ended, as far as the next wait depends on it.
type failure struct {
	err                      error
	reached, down            bool // as in session
	validationFailed, byHand bool
}

func (k *keeper) fail(f failure) {
	now, s, cause := wallClock(), &k.schedule, brief(f.err)
	refused, isRefusal := errors.AsType[refusal](f.err)
	if f.reached {
		k.unreached = unreached{}
	}
	switch {
	case s.renewAt(k.leaf()).After(now): // an operator's early renewal leaves nothing to retry
	case !f.reached:
		failures := k.unreached.failures + 1
		k.unreached = unreached{failures, now.Add(unreachedBackoff(failures)), cause}
	case f.byHand: // so that trying does not put off the next attempt by a day
		s.RetryAt, s.Error = later(s.RetryAt, now.Add(backoff(1))), cause
	case f.validationFailed:
		s.fail(now, k.leaf(), day, cause)
	case refused.wait > 0 && s.Failures < trustedRefusals:
		s.fail(now, k.leaf(), refused.wait, cause)
	case f.down:
		s.fail(now, k.leaf(), outageWait, cause)
	default:
		s.fail(now, k.leaf(), day, cause)
	}
	if isRefusal {
		k.heed(refused, now)
	}
	k.manager.logger.Warn("cannot get a certificate", "host", k.host, "retry", k.publish().next.Sub(now).Round(time.Second), "error", cause)
}

// heed makes this host wait as long as the issuer asks, and with it the others that the limit covers.
func (k *keeper) heed(refused refusal, now time.Time) {
	until := now.Add(refused.wait)
	if refused.wait == 0 {
		until = now.Add(min(backoff(max(k.schedule.Failures, 1)), outageWait))
	}
	scope := refused.scope(k.host)
	if scope != everyRequest {
		k.schedule.RetryAt = later(k.schedule.RetryAt, until)
	}
	if scope != "" {
		k.ledger.impose(scope, until, brief(refused))
	}
}
