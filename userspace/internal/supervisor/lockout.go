package supervisor

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/shadow"
)

// refuseLockOut is for a reload that nobody has vouched for: a hook, a timer or a typing error
// may be behind it.
func (s *supervisor) refuseLockOut(next *config.Config, sessions []report.SSHSession) error {
	current := s.current.Load().config
	if s.unconfirmed.Load().isOpen() && next.Sources.Digest() == current.Sources.Digest() {
		return nil // it is on trial already
	}
	confirmed, reason, err := substitute(s.options, next)
	if err == nil && confirmed != nil {
		err = errors.New(reason)
	}
	if err := cmp.Or(err, s.SpareSessions(next, sessions), shadow.SpareSSH(next, current, sessions)); err != nil {
		return fmt.Errorf("%w; correct the file, try it with `cutwater reload --confirm-within 60s`, or add --force if you mean it", err)
	}
	return nil
}
