package acme

import (
	"crypto/x509"
	"slices"
	"time"
)

// These follow Let's Encrypt's rate limits and its integration guide.
const (
	validationsPerHour = 5
	// The issuer forgives one failed validation a day, and pauses a name that runs up 1,152. So after
	// this many failed attempts, each makes only one.
	thoroughAttempts = 30
	// For this many failures in a row, a Retry-After may also be shorter than the back-off.
	trustedRefusals = 3
	// A certificate that lives less long than this is renewed halfway, and not with a third left.
	shortLife = 10 * day
	// outageWait is the longest back-off where the fault is the issuer's, or a certificate is about to end.
	outageWait = 100 * time.Minute
)

// backoff is the wait after so many failures in a row.
func backoff(failures int) time.Duration {
	steps := [...]time.Duration{0, time.Minute, 10 * time.Minute, outageWait, day}
	return steps[min(max(failures, 0), len(steps)-1)]
}

// unreachedBackoff is backoff for attempts that the issuer never saw, and so cannot have counted.
func unreachedBackoff(failures int) time.Duration {
	return min(5*time.Second<<min(failures-1, 10), 5*time.Minute)
}

// A schedule is all that decides when one host is next ordered from one issuer.
type schedule struct {
	// Failures counts the attempts since the last success. RetryAt ends the wait after the last, and Error is its cause.
	Failures int       `json:"failures,omitzero"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
	Error    string    `json:"error,omitzero"`
	// Validations holds the start of each of the latest that did not succeed, the oldest first.
	Validations []time.Time `json:"validations,omitzero"`
	// PreferALPN says which kind of challenge is next. It changes when one fails.
	PreferALPN bool `json:"prefer_alpn,omitzero"`
	// Issued is when the certificate came. Hasty counts its predecessors that were replaced while young.
	Issued time.Time `json:"issued,omitzero"`
	Hasty  int       `json:"hasty,omitzero"`
	Hint   hint      `json:"hint,omitzero"`
}

// bound undoes what a clock that ran ahead has stored.
func (s *schedule) bound(now time.Time) {
	s.RetryAt, s.Issued = earlier(s.RetryAt, now.Add(longestWait)), earlier(s.Issued, now)
	s.Hint.AskAt = earlier(s.Hint.AskAt, now.Add(longestHintWait))
	for i, at := range s.Validations {
		s.Validations[i] = earlier(at, now)
	}
}

// renewAt is when a certificate is due, whatever waits are running. No certificate was always due.
func (s *schedule) renewAt(leaf *x509.Certificate) time.Time {
	if leaf == nil {
		return time.Time{}
	}
	life := lifeOf(leaf)
	usual := leaf.NotAfter.Add(-life / 3)
	if life < shortLife {
		usual = earlier(usual, leaf.NotAfter.Add(-leaf.NotAfter.Sub(later(leaf.NotBefore, s.Issued))/2)) // issuers backdate
	}
	if !s.Hint.isAbout(leaf) || s.Hint.RenewAt.IsZero() {
		return usual
	}
	// An issuer's mistake must cause neither a loop of orders nor a renewal that is too late to retry.
	soonest, latest := earlier(s.Issued.Add(backoff(s.Hasty)), usual), leaf.NotAfter.Add(-life/6)
	return earlier(later(s.Hint.RenewAt, soonest), latest)
}

func lifeOf(leaf *x509.Certificate) time.Duration { return leaf.NotAfter.Sub(leaf.NotBefore) }

// allowedAt is when this host's own waits end.
func (s *schedule) allowedAt() time.Time { return later(s.RetryAt, s.nextValidation()) }

// nextValidation is when the hour has room for another.
func (s *schedule) nextValidation() time.Time {
	if len(s.Validations) < validationsPerHour {
		return time.Time{}
	}
	// The issuer counts a validation from its end.
	return s.Validations[len(s.Validations)-validationsPerHour].Add(time.Hour + orderTimeout)
}

// affordsOtherChallenge lets only an hour's first failure be followed at once by the other kind. The
// first hour so has four validations, which leaves one to an operator who has mended the cause.
func (s *schedule) affordsOtherChallenge(now time.Time, byHand bool) bool {
	if byHand {
		return !s.nextValidation().After(now)
	}
	count := len(s.Validations)
	return s.Failures <= thoroughAttempts && (count < 2 || now.Sub(s.Validations[count-2]) > time.Hour+orderTimeout)
}

func (s *schedule) beginValidation(now time.Time) {
	s.Validations = slices.Concat(s.Validations[max(len(s.Validations)-validationsPerHour, 0):], []time.Time{now})
}

func (s *schedule) passValidation() { s.Validations = s.Validations[:len(s.Validations)-1] }

// failedValidationSince reports whether one that began then or later has not succeeded.
func (s *schedule) failedValidationSince(moment time.Time) bool {
	return len(s.Validations) > 0 && !s.Validations[len(s.Validations)-1].Before(moment)
}

// fail starts the next wait. It is short enough for a few more tries before the certificate ends.
func (s *schedule) fail(now time.Time, leaf *x509.Certificate, longest time.Duration, cause string) {
	if leaf != nil && leaf.NotAfter.After(now) {
		longest = min(longest, max(leaf.NotAfter.Sub(now)/2, outageWait))
	}
	s.Failures++
	s.RetryAt, s.Error = now.Add(min(backoff(s.Failures), longest)), cause
}

// succeed ends the waits. Validations stay, since the issuer's hourly count does.
func (s *schedule) succeed(now time.Time, replaced *x509.Certificate) {
	next := schedule{Validations: s.Validations, PreferALPN: s.PreferALPN, Issued: now}
	if replaced != nil && now.Sub(s.Issued) < lifeOf(replaced)/3 {
		next.Hasty = s.Hasty + 1
	}
	*s = next
}
