package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// awaitedInterfaces are the configured NICs that could not be attached so far. One that was attached
// and has gone is the loader's to watch, and one that an operator has detached is nobody's.
type awaitedInterfaces struct {
	// changed holds a token when some interface may have appeared.
	changed chan struct{}

	mutex        sync.Mutex // for status; changes also hold the supervisor's changing
	causes       map[string]error
	stopWatching func() // nil while there are none
}

func (a *awaitedInterfaces) list() map[string]error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return maps.Clone(a.causes)
}

func (a *awaitedInterfaces) set(causes map[string]error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.causes = causes
	switch watching := a.stopWatching != nil; {
	case watching && len(causes) == 0:
		a.stopWatching()
		a.stopWatching = nil
	case !watching && len(causes) > 0:
		var ctx context.Context
		ctx, a.stopWatching = context.WithCancel(context.Background())
		_ = loader.NotifyOfLinks(ctx, a.changed) // the timer tries them too
	}
}

func (a *awaitedInterfaces) forget(name string) {
	causes := a.list()
	delete(causes, name)
	a.set(causes)
}

// await makes the awaited interfaces those of the names that cannot be attached now. The caller holds changing.
func (s *supervisor) await(names []string) {
	causes := map[string]error{}
	attached := s.Interfaces()
	for _, name := range names {
		if _, found := findInterface(attached, name); !found {
			causes[name] = loader.ErrNoInterface
		}
	}
	s.awaited.set(causes) // first, so that none appears unseen
	s.tryAwaited(func(error) bool { return true })
}

// attachAwaited tries those whose last failure is due for it.
func (s *supervisor) attachAwaited(due func(cause error) bool) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if !s.stopping {
		s.tryAwaited(due)
	}
}

func (s *supervisor) tryAwaited(due func(cause error) bool) {
	causes := s.awaited.list()
	for name, cause := range causes {
		if !due(cause) {
			continue
		}
		if _, causes[name] = s.Attach(name); causes[name] == nil {
			delete(causes, name)
		}
	}
	s.awaited.set(causes)
}

// isAbsence picks what is tried at an interface's event. A refused attachment may cause one itself.
func isAbsence(cause error) bool { return errors.Is(cause, loader.ErrNoInterface) }

// Detach also ends the wait for a NIC, until the next reload.
func (s *supervisor) Detach(nic string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.awaited.forget(nic)
	return s.Firewall.Detach(nic)
}

func namesOf(interfaces []config.Interface) (names []string) {
	for _, nic := range interfaces {
		names = append(names, nic.Name)
	}
	return names
}

func findInterface(attached []report.Interface, name string) (report.Interface, bool) {
	at := slices.IndexFunc(attached, func(nic report.Interface) bool { return nic.Name == name || nic.RenamedFrom == name })
	if at < 0 {
		return report.Interface{}, false
	}
	return attached[at], true
}

// describeInterfaces adds the awaited ones to a status, and reports whether all that are wanted are filtered.
func (s *supervisor) describeInterfaces(wanted []config.Interface, status *report.Status, warn func(code, message string)) bool {
	all, causes := true, s.awaited.list()
	for _, configured := range wanted {
		name := configured.Name
		nic, found := findInterface(status.Interfaces, name)
		all = all && found && nic.Mode != report.Absent
		switch cause := causes[name]; {
		case found && nic.Name != name:
			warn("interface_renamed", fmt.Sprintf("%s: %s is now called %s; it is still filtered, but not after a reboot unless the file has that name",
				configured.Position, name, nic.Name))
		case found:
		case cause == nil:
			warn("interface_detached", name+" is not filtered; reload, or run `cutwater attach "+name+"`")
		default:
			status.Interfaces = append(status.Interfaces, report.Interface{Name: name, Mode: report.Absent, Waiting: cause.Error()})
			if isAbsence(cause) {
				warn("interface_absent", name+" does not exist, and is attached when it appears")
			} else {
				warn("interface_detached", name+" is not filtered, and is tried again: "+cause.Error())
			}
		}
	}
	return all
}
