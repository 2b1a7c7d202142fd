package supervisor

import (
	"errors"
	"fmt"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/firewall"
)

const rollbackRetry = 2 * time.Second

// An unconfirmedChange is taken back unless it is confirmed in time. Like a deployment, it is
// replaced and never edited.
type unconfirmedChange struct {
	confirmed *deployment // the way back; its descriptors may be closed
	deadline  time.Time
	failure   error // of the last attempt to roll back
}

func (p *unconfirmedChange) isOpen() bool { return p != nil && time.Now().Before(p.deadline) }

// A rollback says when and why the last confirmed configuration took the file's place.
type rollback struct {
	at     time.Time
	reason string
}

func substitute(options Options, c *config.Config) (confirmed *config.Config, reason string, err error) {
	if options.Ephemeral {
		return nil, "", nil
	}
	return firewall.Substitute(options.StateDir, c)
}

// abandonUnconfirmed comes first in a start, so that one that fails leaves no unconfirmed program pinned.
func abandonUnconfirmed(options Options) {
	if options.Ephemeral {
		return
	}
	if err := firewall.AbandonTrial(firewall.Options{StateDir: options.StateDir, PinDir: options.PinDir, Logger: options.Logger}); err != nil {
		options.Logger.Error("cannot take back an unconfirmed change to the firewall", "error", err)
	}
}

// try deploys next as an unconfirmed change. With no time given, it joins the one that is open.
func (s *supervisor) try(next *deployment, excused excuses, within time.Duration) error {
	earlier := s.unconfirmed.Load()
	begun := unconfirmedChange{confirmed: s.current.Load()}
	if earlier != nil {
		begun.confirmed, begun.deadline = earlier.confirmed, earlier.deadline
	}
	if err := s.BeginTrial(next.config); err != nil {
		return err
	}
	if err := s.deploy(next, excused); err != nil {
		switch {
		case earlier != nil: // its rollback is still to come
		case s.Enforces(begun.confirmed.config):
			s.EndTrial()
		default: // the firewall changed, and could not be put back
			s.rollBackAfter(0, &unconfirmedChange{begun.confirmed, time.Now(), err})
		}
		return err
	}
	if within > 0 {
		begun.deadline = time.Now().Add(within)
	}
	s.rollBackAfter(time.Until(begun.deadline), &begun)
	s.logger.Warn("the change is rolled back unless `cutwater confirm` comes first", "deadline", begun.deadline)
	return nil
}

// rollBackAfter makes p the unconfirmed change, and rolls it back later unless it has been replaced.
func (s *supervisor) rollBackAfter(delay time.Duration, p *unconfirmedChange) {
	s.unconfirmed.Store(p)
	if s.rollbackTimer != nil {
		s.rollbackTimer.Stop()
	}
	s.rollbackTimer = time.AfterFunc(delay, func() {
		s.changing.Lock()
		defer s.changing.Unlock()
		if s.unconfirmed.Load() != p {
			return
		}
		err := s.rollBack(p)
		if err == nil {
			s.unconfirmed.Store(nil)
			s.EndTrial()
			s.logger.Warn("rolled back to the last confirmed configuration")
			return
		}
		if p.failure == nil || p.failure.Error() != err.Error() {
			s.logger.Error("cannot finish the rollback, and it is tried again", "error", err)
		}
		s.rollBackAfter(rollbackRetry, &unconfirmedChange{p.confirmed, p.deadline, err})
	})
}

// rollBack begins with the firewall, which is what locks an operator out, so that no trouble with a
// port or an engine can hold that up.
func (s *supervisor) rollBack(p *unconfirmedChange) error {
	if p.failure == nil || !s.Enforces(p.confirmed.config) {
		if err := s.Restore(p.confirmed.written); err != nil {
			return err
		}
		s.shareLists()
		s.Balancers().Watch()
		s.await(namesOf(p.confirmed.written.Interfaces))
		s.retrySoon(0)
	}
	// A copy, since deploy may take other programs' ports out of it.
	confirmed, err := config.Parse(p.confirmed.config.Sources)
	if err != nil {
		confirmed = p.confirmed.written // it came from flags, and has no text
	}
	back := prepare(confirmed, p.confirmed.secrets)
	back.rollback = &rollback{time.Now(), "a change was not confirmed in time"}
	return s.deploy(back, excusesOf(p.confirmed, s.current.Load()))
}

// rollBackAtStop is the rollback of a daemon that stops: only what is pinned outlives it. The caller holds changing.
func (s *supervisor) rollBackAtStop() {
	p := s.unconfirmed.Swap(nil)
	if p == nil {
		return
	}
	if err := s.Restore(p.confirmed.written); err != nil {
		s.logger.Error("cannot take back an unconfirmed change to the firewall; the next start does, or run `cutwater detach --all`", "error", err)
		return
	}
	s.EndTrial()
	s.logger.Warn("rolled the firewall back to the last confirmed configuration, before stopping")
}

// Confirm keeps the change that awaits confirmation.
func (s *supervisor) Confirm() error {
	asked := time.Now()
	s.changing.Lock()
	defer s.changing.Unlock()
	p := s.unconfirmed.Load()
	switch past := s.current.Load().rollback; {
	case p == nil && past != nil:
		return fmt.Errorf("nothing awaits confirmation: the configuration was rolled back at %s; `cutwater reload --confirm-within 60s` tries the file again", past.at.Format(time.RFC3339))
	case p == nil:
		return errors.New("nothing awaits confirmation; `cutwater reload --confirm-within 60s` makes a change that does")
	case p.failure != nil || asked.After(p.deadline):
		return errors.New("too late: the change is being rolled back; `cutwater reload --confirm-within 60s` tries it again")
	}
	if err := s.settle(); err != nil {
		return err
	}
	s.logger.Info("confirmed")
	return nil
}

// settle makes the configuration in force the confirmed one.
func (s *supervisor) settle() error {
	err := s.Firewall.Confirm()
	if err == nil {
		s.unconfirmed.Store(nil)
	}
	return err
}

// refuseWhileUnconfirmed is for what would lose the way back. The caller holds changing.
func (s *supervisor) refuseWhileUnconfirmed() error {
	if s.unconfirmed.Load() != nil {
		return errors.New("a change awaits confirmation; run `cutwater confirm`, or wait for the rollback")
	}
	return nil
}

func (s *supervisor) describeUnconfirmed(status *report.Status, warn func(code, message string)) {
	switch p, past := s.unconfirmed.Load(), s.current.Load().rollback; {
	case p != nil && p.failure != nil:
		warn("rollback_failed", "a change was not confirmed, and its rollback is unfinished and tried again: "+p.failure.Error())
	case p != nil:
		status.ConfirmBy = &p.deadline
		warn("unconfirmed", "the configuration is rolled back at "+p.deadline.Format(time.RFC3339)+" unless you run `cutwater confirm`")
	case past != nil:
		status.RolledBack = &past.at
		warn("rolled_back", fmt.Sprintf("%s, so the last confirmed configuration is in force since %s; correct the file and reload",
			past.reason, past.at.Format(time.RFC3339)))
	}
}
