package supervisor

import (
	"errors"
	"fmt"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const maxTimeToConfirm = 24 * time.Hour

// A reloadRequest says how much trust the file gets.
type reloadRequest struct {
	report.ReloadRequest
	within time.Duration // to be confirmed in; 0: no confirmation is asked for
}

// Reload applies the configuration as it now stands, whole or not at all.
func (s *supervisor) Reload(request report.ReloadRequest) (report.ReloadResult, error) {
	return s.reload(reloadRequest{ReloadRequest: request})
}

// ReloadUnconfirmed is a Reload that is rolled back unless Confirm follows in time.
func (s *supervisor) ReloadUnconfirmed(within time.Duration) (report.ReloadResult, error) {
	if within <= 0 || within > maxTimeToConfirm {
		return report.ReloadResult{}, fmt.Errorf("the time to confirm must be above zero and at most %v", maxTimeToConfirm)
	}
	return s.reload(reloadRequest{within: within})
}

func (s *supervisor) reload(request reloadRequest) (report.ReloadResult, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.stopping {
		return report.ReloadResult{}, errors.New("cutwater is stopping; start it again to apply the file")
	}
	defer s.notifyReloading()()
	err := s.applyFile(request)
	s.reloadFailed.Store(err != nil)
	if err != nil {
		s.logger.Error("reload failed, and nothing changed", "error", err)
		return report.ReloadResult{}, err
	}
	s.logger.Info("reloaded")
	status, err := s.Status()
	return report.ReloadResult{Warnings: status.Warnings, ConfirmBy: status.ConfirmBy}, err
}

func (s *supervisor) applyFile(request reloadRequest) error {
	loaded, err := s.options.Load()
	if err != nil {
		return err
	}
	if len(loaded.Mended) > 0 {
		return loaded.Mended
	}
	next, excused := prepare(loaded, nil), excusesOf(s.current.Load())
	p := s.unconfirmed.Load()
	if p != nil && loaded.Sources.Digest() == p.confirmed.config.Sources.Digest() {
		excused = excusesOf(s.current.Load(), p.confirmed)
	}
	if err := excused.checkFiles(next); err != nil { // before a trial marks the content as unconfirmed
		return err
	}
	if request.within == 0 && !request.Force {
		if err := s.refuseLockOut(loaded, request.Sessions); err != nil {
			return err
		}
	}
	// Only Confirm closes an open window, unless the file has been put back.
	if request.within > 0 || p.isOpen() && loaded.Sources.Digest() != p.confirmed.config.Sources.Digest() {
		return s.try(next, excused, request.within)
	}
	if err := s.deploy(next, excused); err != nil {
		return err
	}
	if err := s.settle(); err != nil {
		s.logger.Error("the reload will be rolled back", "error", err) // and its warnings say so
	}
	return nil
}
