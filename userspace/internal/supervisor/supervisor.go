// Package supervisor is the privileged process: it owns the configuration, the listening sockets,
// the firewall and the control socket, and keeps one engine process serving.
package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/firewall"
)

// Options say what to run and where to keep it.
type Options struct {
	// Load reads the configuration, at the start and for each reload.
	Load                     func() (*config.Config, error)
	RunDir, StateDir, PinDir string
	Version                  string
	// Ephemeral pins and stores nothing.
	Ephemeral bool
	Logger    *slog.Logger

	rehearsing bool // for an upgrade: the engine serves nothing
}

type supervisor struct {
	*firewall.Firewall
	options    Options
	logger     *slog.Logger
	autoBanner *autoBanner
	drains     drainSet
	retired    retiredStats
	also       alsoSteering
	awaited    awaitedInterfaces
	control    *control.Server

	// lifetime ends when the daemon is told to stop.
	lifetime    context.Context
	binary      string         // where an upgrade looks
	predecessor *predecessor   // nil unless an upgrade started this supervisor
	upgrading   chan *handover // gets one at most

	// current is replaced, never edited, so that status need not wait for a change in progress.
	current atomic.Pointer[deployment]
	engine  atomic.Pointer[engineProcess]
	// workerSteering is set before the first deployment is current.
	workerSteering atomic.Pointer[workerSteering]
	// unconfirmed is nil unless a change awaits confirmation or rollback. Changing it takes changing.
	unconfirmed atomic.Pointer[unconfirmedChange]
	// engineLost gets a token whenever the serving engine may be lost.
	engineLost   chan struct{}
	reloadFailed atomic.Bool
	// retry fires when it is time to try the listeners, files and interfaces that wait.
	retry         *time.Timer
	retryFailures rate.Sometimes

	// sharing keeps a feed's update from falling between two engines. A reload may wait for such an
	// update, so the update cannot wait for changing.
	sharing sync.Mutex

	changing   sync.Mutex // one change at a time; guards what follows
	stopping   bool
	tickets    ticketKeys
	ticketsDue time.Time // for rotation
	secrets    *secretsWatch
	acme       acmeFolder
	// rollbackTimer is nil until the first unconfirmed change.
	rollbackTimer *time.Timer
	// engines holds every process that may still run: the serving one and those that drain.
	engines []*engineProcess
}

// Run serves until ctx ends, then drains. SIGHUP reloads, and SIGUSR1 reopens the access log.
func Run(ctx context.Context, options Options) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGUSR1)
	defer signal.Stop(signals)

	if h, err := receiveHandover(rehearsalVariable); err != nil {
		return err
	} else if h != nil {
		return rehearse(options, h)
	}
	s, err := start(options)
	if err != nil {
		return err
	}
	closeFirewall := sync.OnceValue(s.Close)
	defer closeFirewall() //nolint:errcheck // nothing could be done about it
	s.lifetime = ctx
	s.OnLists(s.shareLists)
	s.WatchFeeds()
	s.logStart()
	s.notifyReady()

	go func() {
		if err := s.control.Serve(s); err != nil {
			s.logger.Error("the control socket failed", "error", err)
		}
	}()
	if h := s.supervise(ctx, signals); h != nil {
		err = s.handOver(ctx, h, closeFirewall)
	}
	s.notifyStopping()
	s.stop()
	s.logStop()
	return errors.Join(err, s.control.Close())
}

func open(options Options) (*supervisor, error) {
	places := firewall.Options{Logger: options.Logger}
	if !options.Ephemeral && !options.rehearsing {
		places.StateDir, places.PinDir = options.StateDir, options.PinDir
	}
	wall, err := firewall.Open(places)
	if err != nil {
		return nil, err
	}
	s := &supervisor{
		Firewall:   wall,
		options:    options,
		logger:     options.Logger,
		autoBanner: newAutoBanner(wall, options.Logger),
		secrets:    newSecretsWatch(),
		engineLost: make(chan struct{}, 1),
		upgrading:  make(chan *handover, 1),
		ticketsDue: time.Now().Add(ticketKeyPeriod),
	}
	s.awaited.changed = make(chan struct{}, 1)
	s.retry, s.retryFailures.Interval = time.NewTimer(waitingRetry), time.Minute
	s.retry.Stop()
	s.tickets.rotate()
	s.loadDrains()
	return s, nil
}

// supervise reacts to signals, time and the engine's death until ctx ends or an upgrade is ready.
func (s *supervisor) supervise(ctx context.Context, signals <-chan os.Signal) *handover {
	rotation := time.NewTimer(time.Until(s.ticketsDue))
	defer rotation.Stop()
	var restarts backoff
	var restart <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case h := <-s.upgrading:
			return h
		case received := <-signals:
			if received == syscall.SIGHUP {
				_, _ = s.reload(reloadRequest{}) // it logs its outcome
			} else if err := s.reopenLog(); err != nil {
				s.logger.Error("cannot reopen the access log", "error", err)
			}
		case <-s.secrets.changed:
			s.refreshSecrets()
		case <-s.awaited.changed:
			s.attachAwaited(isAbsence)
		case <-s.retry.C:
			s.retryWaiting()
		case <-rotation.C:
			s.rotateTicketKeys()
			rotation.Reset(ticketKeyPeriod)
		case <-s.engineLost:
			if restart == nil && s.engine.Load().isLost() {
				restart = time.After(restarts.next(time.Now()))
			}
		case <-restart:
			restart = nil
			if err := s.restartEngine(); err != nil {
				s.logger.Error("cannot start a new engine; connections wait, and it is tried again", "error", err)
				restart = time.After(restarts.next(time.Now()))
			}
		}
	}
}

// stop refuses new connections and waits for the engines to finish theirs.
func (s *supervisor) stop() {
	s.changing.Lock()
	s.stopping = true
	select {
	case overtaken := <-s.upgrading:
		overtaken.close()
	default:
	}
	s.rollBackAtStop()
	s.keepDrains() // the state directory may have been removed or repaired
	s.secrets.close()
	s.awaited.set(nil)
	_ = s.also.stop("cutwater is stopping") // the link ends with the process in any case
	s.changing.Unlock()

	var timeout time.Duration
	if current := s.current.Load(); current != nil {
		current.sockets.closeExcept(nil)
		timeout = current.config.Engine.StopTimeout
	}
	var stopped sync.WaitGroup
	for _, engine := range s.engines {
		stopped.Go(func() { engine.stop(timeout) })
	}
	stopped.Wait()
	s.acme.close()
}

func (s *supervisor) logStart() {
	status, _ := s.Status()
	for _, listener := range status.Listeners {
		if listener.Waiting == "" {
			s.logger.Info("listening", "listener", listener.Name, "address", listener.Address)
		}
	}
	for _, warning := range status.Warnings {
		s.logger.Warn(warning.Message, "code", warning.Code)
	}
	s.logger.Info("running", "version", status.Version, "driver", status.Engine.Driver, "workers", status.Engine.Workers)
}

func (s *supervisor) logStop() {
	var names []string
	for _, nic := range s.Interfaces() {
		names = append(names, nic.Name)
	}
	if len(names) == 0 || s.options.Ephemeral {
		s.logger.Info("stopped")
		return
	}
	if len(s.current.Load().config.Balancers) > 0 {
		s.logger.Warn("the balancers keep forwarding, and nothing checks their servers until the next start")
	}
	s.logger.Info("stopped; XDP still filters until you run `cutwater detach --all`", "interfaces", strings.Join(names, ","))
}
