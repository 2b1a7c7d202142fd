package supervisor

import (
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

const (
	// changeTimeout bounds the engine's answer to a change, and reportTimeout its answer to a question.
	changeTimeout = 30 * time.Second
	reportTimeout = 2 * time.Second
	// exitGrace is what an engine gets beyond its stop timeout before it is killed.
	exitGrace = 5 * time.Second
)

var (
	errEngineLost   = errors.New("the engine has ended")
	errEngineSilent = errors.New("the engine does not answer")
)

// An engineProcess is one running engine, and the calls to it that await an answer.
type engineProcess struct {
	settings config.Engine
	command  *exec.Cmd
	link     *ipc.SupervisorEnd
	mirror   *banMirror
	lost     chan struct{} // closed when the link has ended
	exited   chan struct{} // closed when the process has been reaped
	lists    listsEdition  // the last that it took; guarded by the supervisor's sharing mutex
	// These each hold a token while the engine owes that report. See placeFor.
	reporting, listing, explaining chan struct{}

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]awaited
}

// An awaited is a call that has had no answer yet.
type awaited struct {
	answer chan<- ipc.Arrival
	place  <-chan struct{} // nil unless it holds one
}

func newEngineProcess(link *ipc.SupervisorEnd) *engineProcess {
	p := &engineProcess{
		link:       link,
		lost:       make(chan struct{}),
		exited:     make(chan struct{}),
		reporting:  make(chan struct{}, 1),
		listing:    make(chan struct{}, 1),
		explaining: make(chan struct{}, 1),
		waiting:    map[uint64]awaited{},
	}
	p.mirror = newBanMirror(p)
	return p
}

func startEngineProcess(settings config.Engine, logger *slog.Logger) (*engineProcess, error) {
	link, theirs, err := ipc.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	command, err := engineCommand(settings.User, theirs)
	if err == nil {
		command.Env = append(command.Env, proxyVariables()...)
		err = startConfined(command)
	}
	if err != nil {
		link.Close()
		return nil, err
	}
	p := newEngineProcess(link)
	p.settings, p.command = settings, command
	go func() {
		defer close(p.exited)
		if err := command.Wait(); err != nil {
			logger.Error("the engine ended", "pid", p.pid(), "cause", err)
		}
	}()
	return p, nil
}

// proxyVariables say how to reach an ACME issuer. Nothing else in the engine reads them.
func proxyVariables() (variables []string) {
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"} {
		if value := os.Getenv(name); value != "" {
			variables = append(variables, name+"="+value)
		}
	}
	return variables
}

// adoptEngineProcess takes charge of a child from before an upgrade. It has no link: it can only be
// signalled and reaped.
func adoptEngineProcess(pid int) *engineProcess {
	process, _ := os.FindProcess(pid) // it never fails on Unix
	p := &engineProcess{command: &exec.Cmd{Process: process}, lost: make(chan struct{}), exited: make(chan struct{})}
	close(p.lost)
	go func() {
		defer close(p.exited)
		_, _ = process.Wait() // an error means that it was reaped just before the exec
	}()
	return p
}

func (p *engineProcess) pid() int { return p.command.Process.Pid }

// sharesOurUser reports whether the engine could open all that the supervisor can.
func (p *engineProcess) sharesOurUser() bool {
	credential := p.command.SysProcAttr.Credential
	return credential == nil || int(credential.Uid) == os.Geteuid()
}

// suits reports whether the engine can take these settings without being replaced.
func (p *engineProcess) suits(settings config.Engine) bool {
	return !p.isLost() && p.settings.User == settings.User && p.settings.Driver == settings.Driver &&
		p.settings.BusyPoll == settings.BusyPoll
}

func (p *engineProcess) isLost() bool    { return isClosed(p.lost) }
func (p *engineProcess) hasExited() bool { return isClosed(p.exited) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// call sends a command and waits for its answer.
func (p *engineProcess) call(command ipc.Command, timeout time.Duration) (ipc.Event, error) {
	place := p.placeFor(command)
	if place != nil {
		timeout += p.link.ReportTime()
	}
	overdue := time.After(timeout)
	if place != nil {
		select {
		case place <- struct{}{}:
		case <-p.lost:
			return ipc.Event{}, errEngineLost
		case <-overdue:
			return ipc.Event{}, errEngineSilent
		}
	}
	answer := make(chan ipc.Arrival, 1)
	p.mu.Lock()
	p.lastID++
	command.ID = p.lastID
	p.waiting[command.ID] = awaited{answer, place}
	p.mu.Unlock()
	if place == nil {
		defer p.forget(command.ID)
	}

	// A stuck engine must not hold the caller past its timeout. A send that fails ends the link.
	go p.link.Send(command) //nolint:errcheck // seen below as the link's end
	select {
	case arrival := <-answer:
		event, err := arrival.Decode() // here, so that a long answer delays no other
		if err == nil && event.Error != "" {
			err = errors.New(event.Error)
		}
		return event, err
	case <-p.lost:
		return ipc.Event{}, errEngineLost
	case <-overdue:
		return ipc.Event{}, errEngineSilent
	}
}

// placeFor returns the place that a request for a report holds until it is answered, even if its caller
// gives up. Otherwise slow reports could pile up ahead of a change, whose delay ends the engine.
func (p *engineProcess) placeFor(command ipc.Command) chan struct{} {
	switch {
	case command.Upstreams:
		return p.listing
	case command.Report:
		return p.reporting
	case command.Explain != nil:
		return p.explaining
	}
	return nil
}

func (p *engineProcess) forget(id uint64) (call awaited, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	call, found = p.waiting[id]
	delete(p.waiting, id)
	return call, found
}

// receive hands out the engine's events until the link ends or an event is nonsense.
func (p *engineProcess) receive(handle func(event ipc.Event)) {
	defer close(p.lost)
	defer p.link.Close()
	for {
		arrival, err := p.link.Receive()
		if err != nil {
			return
		}
		if arrival.ID == 0 {
			event, err := arrival.Decode()
			if err != nil {
				return
			}
			handle(event)
		} else if call, found := p.forget(arrival.ID); found {
			if call.answer <- arrival; call.place != nil {
				<-call.place
			}
		}
	}
}

// retire lets the engine finish its connections and exit in its own time.
func (p *engineProcess) retire() { p.link.Close() }

// yield is retire for an engine that works: it keeps the link, and so hears of new bans.
func (p *engineProcess) yield() {
	if _, err := p.call(ipc.Command{Yield: true}, reportTimeout); err != nil {
		p.retire()
	}
}

// stop tells the engine to finish now, and waits for its exit. A timeout of zero waits for ever.
func (p *engineProcess) stop(timeout time.Duration) {
	// A retired engine has no link, and without CAP_KILL only the link reaches another user's process.
	if !p.isLost() {
		_, _ = p.call(ipc.Command{Stop: true}, reportTimeout)
	}
	_ = p.command.Process.Signal(syscall.SIGTERM)
	var overdue <-chan time.Time
	if timeout > 0 {
		overdue = time.After(timeout + exitGrace)
	}
	select {
	case <-p.exited:
	case <-overdue:
		if p.command.Process.Kill() == nil {
			<-p.exited
		}
	}
}
