package acme

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

// These follow RFC 9773, section 4.3.
const (
	shortestHintWait = time.Minute
	usualHintWait    = 6 * time.Hour
	longestHintWait  = day
	quickHintRetries = 4
)

// A hint is what the issuer last said about when to renew a certificate (ARI).
type hint struct {
	Serial string `json:"serial"`
	// RenewAt is drawn from the window between Start and End. All are zero until there is one.
	Start   time.Time `json:"start,omitzero"`
	End     time.Time `json:"end,omitzero"`
	RenewAt time.Time `json:"renew_at,omitzero"`
	// AskAt is when to ask again, and Failures counts the times in a row that asking has failed.
	AskAt    time.Time `json:"ask_at"`
	Failures int       `json:"failures,omitzero"`
}

func (h *hint) isAbout(leaf *x509.Certificate) bool { return h.Serial == leaf.SerialNumber.Text(16) }

// take keeps the time that was drawn unless the window has moved, since drawing again favours its start.
func (h *hint) take(info acme.RenewalInfo, now time.Time) (moved bool) {
	window := info.SuggestedWindow
	if moved = !window.Start.Equal(h.Start) || !window.End.Equal(h.End); moved {
		h.Start, h.End, h.RenewAt = window.Start, window.End, info.SelectedTime
	}
	wait := usualHintWait
	if info.RetryAfter != nil {
		wait = min(max(info.RetryAfter.Sub(now), shortestHintWait), longestHintWait)
	}
	h.AskAt, h.Failures = now.Add(wait), 0
	return moved
}

// miss keeps the last window. A fault that may pass is tried again soon, a few times.
func (h *hint) miss(err error, now time.Time) {
	wait := usualHintWait
	_, unreached := errors.AsType[net.Error](err)
	if h.Failures++; (unreached || problemOf(err).Status >= http.StatusInternalServerError) && h.Failures > 0 && h.Failures <= quickHintRetries {
		wait = shortestHintWait << (h.Failures - 1)
	}
	h.AskAt = now.Add(wait)
}

// nextHint is when to ask the issuer about the certificate, if ever.
func (k *keeper) nextHint() (at time.Time, wanted bool) {
	leaf := k.leaf()
	if leaf == nil {
		return at, false
	}
	if k.schedule.Hint.isAbout(leaf) {
		at = k.schedule.Hint.AskAt
	}
	at = later(later(at, wallClock()), k.ledger.holdOn(everyRequest, everyHint).Until)
	return at, at.Before(leaf.NotAfter)
}

func (k *keeper) askForHint(ctx context.Context) {
	if !enter(ctx, k.manager.hints) {
		return
	}
	defer leave(k.manager.hints)
	if at, wanted := k.nextHint(); !wanted || at.After(wallClock()) {
		return // a hold began meanwhile
	}
	s := k.manager.newSession(ctx, k.account.Load().Issuer)
	defer s.close()
	info, err := s.GetRenewalInfo(s.ctx, k.leaf())
	if ctx.Err() == nil {
		k.noteHint(&info, s.cause(err))
		k.save()
	}
}

func (k *keeper) noteHint(info *acme.RenewalInfo, err error) {
	h, now := &k.schedule.Hint, wallClock()
	if !h.isAbout(k.leaf()) {
		*h = hint{Serial: k.leaf().SerialNumber.Text(16)}
	}
	if info == nil || !info.HasWindow() {
		h.miss(err, now)
		if refused, is := errors.AsType[refusal](err); is && refused.wait > 0 {
			h.AskAt = now.Add(max(refused.wait, shortestHintWait))
			k.ledger.impose(everyHint, now.Add(refused.wait), brief(refused))
		}
		k.manager.logger.Debug("the issuer gave no renewal window", "host", k.host, "error", err)
	} else if h.take(*info, now) {
		facts := []any{"host", k.host, "renewal", k.schedule.renewAt(k.leaf())}
		if info.ExplanationURL != "" {
			facts = append(facts, "explanation", fmt.Sprintf("%.500s", info.ExplanationURL))
		}
		k.manager.logger.Info("the issuer has set a renewal window", facts...)
	}
}
