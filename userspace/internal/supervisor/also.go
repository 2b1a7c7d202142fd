package supervisor

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/firewall"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/shadow"
)

// alsoSteering has the kernel give the listeners what their `also` claims.
type alsoSteering struct {
	mutex  sync.Mutex // for status; changes also hold the supervisor's changing
	lookup loader.Lookup
	// What is in force, and what commit puts in force.
	current, staged alsoState
	inheritedStop   string // why the supervisor before an upgrade steered nothing
}

type alsoState struct {
	config  *config.Config  // nil if it steers nothing
	ours    map[uint32]bool // the inodes of our sockets
	leftOut []shadow.Victim
	stopped string // why nothing is steered after all
}

// stage does all that may fail. At a start, which nobody may be watching, other programs'
// ports are left out of next's configuration. A reload is refused instead.
func (a *alsoSteering) stage(next, previous *deployment) (err error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.staged = alsoState{}
	written := next.written.Steered()
	if len(written) == 0 {
		return a.lookup.Stage(nil)
	}
	a.staged = alsoState{config: next.written, ours: inodesOf(next.sockets, previous.sockets)}
	if previous.config == nil || next.rollback != nil {
		a.staged.leftOut, err = shadow.Spare(next.written, a.staged.ours)
	} else {
		err = shadow.Refuse(next.written, a.staged.ours)
	}
	if err != nil {
		return err
	}
	return a.stageClaims(next, written[len(written)-1].Position)
}

// restage adds the claims of listeners that have waited. There is nothing to commit unless it steers.
func (a *alsoSteering) restage(next *deployment) (steers bool, err error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	written := next.written.Steered()
	if len(written) == 0 || a.current.stopped != "" {
		return false, nil
	}
	a.staged = a.current
	a.staged.ours = inodesOf(next.sockets)
	return true, a.stageClaims(next, written[len(written)-1].Position)
}

// stageClaims leaves out the listeners that wait. The position is for an error of no one claim.
func (a *alsoSteering) stageClaims(next *deployment, position config.Position) error {
	var claims []loader.Claim
	for _, claim := range next.written.Steered() {
		if next.waiting[claim.Via] != nil {
			continue
		}
		socket := next.sockets[claim.Via][0]
		if err := ipc.Listen(socket); err != nil { // the kernel steers to no other
			return fmt.Errorf("%s: also: %w", claim.Position, err)
		}
		claims = append(claims, loader.Claim{Destination: firewall.SteeredTo(claim), Socket: socket})
	}
	if err := a.lookup.Stage(claims); err != nil {
		return fmt.Errorf("%s: also: %w", position, err)
	}
	return nil
}

func inodesOf(sets ...socketSet) map[uint32]bool {
	inodes := map[uint32]bool{}
	for _, set := range sets {
		for _, sockets := range set {
			for _, socket := range sockets {
				if info, err := socket.Stat(); err == nil {
					inodes[uint32(info.Sys().(*syscall.Stat_t).Ino)] = true
				}
			}
		}
	}
	return inodes
}

// commit fails only if someone has detached the link behind our back. Status then says so.
func (a *alsoSteering) commit() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.current = a.staged
	if a.inheritedStop != "" {
		a.current.stopped, a.inheritedStop = a.inheritedStop, ""
		_ = a.lookup.Close() // it has steered nothing
		return
	}
	if err := a.lookup.Commit(); err != nil {
		a.current.stopped = fmt.Sprintf("the switch to the new sk_lookup program failed: %v", err)
		_ = a.lookup.Close() // so that a reload attaches afresh
	}
}

// discard does nothing after commit.
func (a *alsoSteering) discard() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.lookup.Discard()
}

func (a *alsoSteering) stop(why string) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.current.stopped = why
	return a.lookup.Close()
}

func (a *alsoSteering) whyStopped() string {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.current.stopped
}

// handOver keeps the link, and with it the steering, alive across an exec.
func (a *alsoSteering) handOver(h *handover) (err error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if fd := a.lookup.FD(); fd >= 0 {
		h.Lookup, err = duplicate(fd)
	}
	return err
}

// takeOver comes before the first stage.
func (a *alsoSteering) takeOver(h *handover) error {
	if a.inheritedStop = h.AlsoStopped; h.Lookup == 0 || h.AlsoStopped != "" {
		return nil
	}
	fd, err := duplicate(int(h.Lookup))
	if err != nil {
		return err
	}
	return a.lookup.Adopt(int(fd))
}

// describe gives the warnings. It looks at the host afresh, since listeners and routes come and go.
func (a *alsoSteering) describe(add func(code, message string)) (steers bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	warn := func(code, format string, args ...any) { add(code, fmt.Sprintf(format, args...)) }
	state := a.current
	if state.config == nil {
		return true
	}
	if state.stopped != "" {
		warn("also_stopped", "nothing is steered for `also`, because %s; reload to steer again", state.stopped)
		return false
	}
	for _, victim := range state.leftOut {
		warn("also_left_out", "%s, so port %d is left out; add it to except_ports, or stop that program and reload", victim, victim.Address.Port())
	}
	victims, victimsErr := shadow.Victims(state.config, state.ours)
	for _, victim := range victims {
		warn("also_shadows", "%s, and takes its new connections; add %d to except_ports and reload", victim, victim.Address.Port())
	}
	unrouted, routesErr := shadow.Unrouted(state.config)
	for _, claim := range unrouted {
		warn("also_no_route", "%s: also: the host does not take every address of %s as its own; run `ip route add local %[2]s dev lo`", claim.Position, claim.Prefix)
	}
	rivals, rivalsErr := a.lookup.Rivals()
	if rivals > 0 {
		warn("also_rival", "another sk_lookup program runs first, and keeps any connection that both claim; `bpftool link` lists them")
	}
	for _, err := range []error{victimsErr, routesErr, rivalsErr} {
		if err != nil {
			warn("also_unchecked", "cannot compare `also` with the host: %v", err)
		}
	}
	return true
}

// DetachAll ends the steering for `also` too, until the next reload.
func (s *supervisor) DetachAll() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.awaited.set(nil)
	return errors.Join(s.also.stop("of `detach --all`"), s.Firewall.DetachAll())
}
