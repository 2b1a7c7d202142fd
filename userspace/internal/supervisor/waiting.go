package supervisor

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/cutwater/cutwater/internal/localnet"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	// waitingRetry is the least pause between two tries of what could not start.
	waitingRetry = 2 * time.Second
	// retryRest stretches that pause to this many times a try's length, as thousands of certificates need.
	retryRest = 20
)

// excuses say what a deployment may do without. A start excuses everything, and a later change only
// what was lacking before it.
type excuses struct {
	everything bool
	files      map[string]bool
	addresses  map[config.Address]bool
}

// excusesOf returns what any of the deployments lacks.
func excusesOf(deployments ...*deployment) excuses {
	e := excuses{files: map[string]bool{}, addresses: map[config.Address]bool{}}
	for _, d := range deployments {
		for _, fault := range d.faults {
			e.files[fault.Path] = true
		}
		for address := range d.waiting {
			e.addresses[address] = true
		}
	}
	return e
}

func (e excuses) cover(address config.Address) bool { return e.everything || e.addresses[address] }

// checkFiles returns the faults that have no excuse.
func (e excuses) checkFiles(d *deployment) error {
	var problems config.Errors
	for _, fault := range d.faults {
		stopsOneThatServes := slices.ContainsFunc(fault.Stopped, func(address config.Address) bool { return !e.cover(address) })
		if !e.everything && !e.files[fault.Path] || stopsOneThatServes {
			problems = append(problems, fault.Problems...)
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return problems.Sorted()
}

// openSockets gives d the sockets of every address that can have them, reusing those held, which it
// leaves unchanged. It fails for an address or a file that has no excuse.
func (d *deployment) openSockets(held socketSet, excused excuses) error {
	if err := excused.checkFiles(d); err != nil {
		return err
	}
	d.sockets, d.waiting = socketSet{}, map[config.Address]error{}
	for _, fault := range d.faults {
		for _, address := range fault.Stopped {
			d.waiting[address] = cmp.Or(d.waiting[address], error(fault.Problems))
		}
	}
	patience := time.Now().Add(addressPatience)
	for _, listener := range d.config.Bound() {
		for _, address := range listener.Addresses {
			if address.IsRDMA() {
				continue // the engine opens it
			}
			deadline := patience
			if excused.addresses[address] {
				deadline = time.Time{}
			}
			sockets, err := held.extend(address, d.workers, deadline)
			if err == nil {
				d.sockets[address] = sockets
				continue
			}
			d.waiting[address] = fmt.Errorf("%s: cannot listen on %s: %w", listener.Position, address, err)
			if !excused.cover(address) {
				d.sockets.closeExcept(held)
				return d.waiting[address]
			}
		}
	}
	return nil
}

// whyNothingServes returns nil if an address or a balancer serves, or none is asked for.
func (d *deployment) whyNothingServes() (cause error) {
	if len(d.written.Balancers) > 0 {
		return nil
	}
	for _, listener := range d.written.Listeners {
		for _, address := range listener.Addresses {
			if d.waiting[address] == nil {
				return nil
			}
			cause = cmp.Or(cause, d.waiting[address])
		}
	}
	if cause == nil {
		return nil
	}
	return cmp.Or(excuses{}.checkFiles(d), cause)
}

func (d *deployment) isWhole() bool { return len(d.faults) == 0 && len(d.waiting) == 0 }

// retrySoon has supervise try again what is lacking.
func (s *supervisor) retrySoon(lastTry time.Duration) {
	if !s.current.Load().isWhole() || len(s.awaited.list()) > 0 {
		s.retry.Reset(max(waitingRetry, retryRest*lastTry))
	}
}

func (s *supervisor) retryWaiting() {
	s.attachAwaited(func(error) bool { return true })
	s.changing.Lock()
	defer s.changing.Unlock()
	began := time.Now()
	current := s.current.Load()
	if s.stopping || current.isWhole() {
		s.retrySoon(0)
		return
	}
	next := current.reread()
	s.retrySoon(time.Since(began))
	if err := s.resume(next, current); err != nil {
		s.retryFailures.Do(func() { s.logger.Error("cannot start what waits; it is tried again", "error", err) })
	}
}

// reread returns a copy that has the files that were at fault, as far as they are good by now.
func (d *deployment) reread() *deployment {
	next := *d
	if len(d.faults) > 0 {
		next.config, next.secrets, next.faults = d.written.Usable(d.secrets)
	}
	return &next
}

// resume starts what can start by now. Unlike deploy it leaves the firewall alone, and with it an
// operator's `detach`.
func (s *supervisor) resume(next, current *deployment) error {
	if err := next.openSockets(current.sockets, excusesOf(current)); err != nil {
		return err
	}
	if len(next.waiting) == len(current.waiting) && maps.EqualFunc(next.secrets, current.secrets, slices.Equal) {
		s.current.Store(next) // the causes may have changed
		return nil
	}
	defer s.also.discard()
	steers, err := s.also.restage(next)
	if err == nil {
		err = s.configure(s.engine.Load(), next)
	}
	if err != nil {
		next.sockets.closeExcept(current.sockets)
		return err
	}
	if steers {
		s.also.commit()
	}
	s.current.Store(next)
	s.secrets.follow(next.config.Files())
	for address := range current.waiting {
		if next.waiting[address] == nil {
			s.logger.Info("listening", "address", address)
		}
	}
	return nil
}

// describeListeners adds the listeners to a status, and warns of all that they lack.
func (d *deployment) describeListeners(status *report.Status, warn func(code, message string)) {
	status.Listeners = []report.Listener{}
	for _, listener := range d.written.Listeners {
		add := func(text string, via config.Address, also bool) {
			described := report.Listener{Name: listener.Name, Address: text, Also: also}
			if cause := d.waiting[via]; cause != nil {
				described.Waiting = cause.Error()
			}
			status.Listeners = append(status.Listeners, described)
		}
		for _, address := range listener.Addresses {
			add(address.String(), address, false)
		}
		for _, claim := range listener.Also {
			add(claim.String(), claim.Via, true)
		}
	}
	for _, listener := range d.written.Bound() {
		for _, address := range listener.Addresses {
			if cause := d.waiting[address]; cause != nil {
				warn("listener_waiting", fmt.Sprintf("%s does not accept, and is tried again: %v", address, cause))
			}
		}
	}
	for _, fault := range d.faults {
		if len(fault.Stopped) == 0 {
			warn("file_rejected", fmt.Sprintf("%s is left out until it can be used: %v", fault.Path, fault.Problems))
		}
	}
	d.warnOfForeignAddresses(warn)
}

// warnOfForeignAddresses looks at the host afresh, since a floating address comes and goes.
func (d *deployment) warnOfForeignAddresses(warn func(code, message string)) {
	var local []netip.Prefix
	for _, listener := range d.written.Bound() {
		for _, address := range listener.Addresses {
			bound := address.AddrPorts()
			if len(bound) != 1 || bound[0].Addr().IsUnspecified() || bound[0].Addr().IsLoopback() {
				continue
			}
			if local == nil {
				var err error
				if local, err = localnet.Prefixes(); err != nil {
					return
				}
			}
			if host := bound[0].Addr(); !slices.ContainsFunc(local, func(prefix netip.Prefix) bool { return prefix.Contains(host) }) {
				warn("address_absent", fmt.Sprintf("%s: this host does not have the address %s, so nothing reaches %s until it does", listener.Position, host, address))
			}
		}
	}
}
