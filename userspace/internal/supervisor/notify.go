package supervisor

import "github.com/coreos/go-systemd/v22/daemon"

// notify tells systemd our state, if systemd started us. NOTIFY_SOCKET stays in the environment for
// the binary that an upgrade execs; isPrivateVariable keeps it from the engine.
func (s *supervisor) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.logger.Warn("cannot notify systemd", "error", err)
	}
}

func (s *supervisor) notifyReady()    { s.notify(daemon.SdNotifyReady) }
func (s *supervisor) notifyStopping() { s.notify(daemon.SdNotifyStopping) }

// notifyReloading returns the call that ends the reload, which is due whatever the outcome.
func (s *supervisor) notifyReloading() (done func()) {
	s.notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
	return s.notifyReady
}
