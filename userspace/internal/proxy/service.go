// Package proxy is the engine process. It serves the clients' traffic with no privileges, on
// sockets and settings that the supervisor hands it.
package proxy

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/loads"
	"github.com/cutwater/cutwater/userspace/engine"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/proxy/fabric"
	"github.com/cutwater/cutwater/userspace/internal/proxy/metrics"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/rpc"
	"github.com/cutwater/cutwater/userspace/internal/proxy/tcp"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/logging"
)

type service struct {
	link         *ipc.EngineEnd
	logger       *slog.Logger
	fabric       *fabric.Fabric
	gate         *gate
	news         *courier
	abuse        *abuseMonitor
	log          *accesslog.Log
	metrics      *metrics.Server
	streamPanics atomic.Uint64
	refused      atomic.Uint64

	drained []upstream.Name // only the goroutine that runs commands uses it

	// The first snapshot makes these. Only the goroutine that runs commands changes them.
	engine     *engine.Engine
	routing    *routing.Shared
	router     *web.Router
	keeper     *budget.Keeper
	tcp        *tcp.Proxy
	rpc        *rpc.Proxy
	issuance   issuing
	settings   config.Engine
	logging    config.AccessLog
	listeners  map[config.Address]*listener
	configured bool

	loads        *loads.Table // nil unless the kernel steers by them
	loadsProblem string

	tally *os.File // see ipc.Command.Tally
}

// Main serves until the supervisor hangs up or SIGTERM arrives, then drains.
func Main() error {
	// Otherwise it is listed as "exe". Being named "cutwater" would expose it to `pkill -x`.
	_ = os.WriteFile("/proc/self/comm", []byte("cutwater-engine"), 0)
	// The process holds private keys. This keeps its own user from tracing or dumping it.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(time.Time{})
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGUSR1) // meant for the supervisor
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()

	link, err := ipc.Inherit()
	if err != nil {
		return err
	}
	logger, err := logging.Start(logging.Inherited(), "process", "engine", "pid", os.Getpid())
	if err != nil {
		return err
	}
	defer logging.Flush(logger)
	newService(link, logger).run(terminated)
	return nil
}

func newService(link *ipc.EngineEnd, logger *slog.Logger) *service {
	s := &service{
		link:      link,
		logger:    logger,
		fabric:    fabric.New(logger),
		log:       accesslog.New(logger),
		news:      newCourier(link.Send),
		listeners: map[config.Address]*listener{},
	}
	s.gate = newGate(newQuotas(s.news.tell))
	s.abuse = newAbuseMonitor(s.gate)
	s.metrics = s.newMetricsServer()
	return s
}

func (s *service) run(terminated context.Context) {
	stopping, stop := context.WithCancel(terminated)
	defer stop()
	context.AfterFunc(stopping, func() { s.link.Close() })

	var background sync.WaitGroup
	defer background.Wait()
	running, finish := context.WithCancel(context.Background())
	defer finish()
	background.Go(func() { s.news.run(running) })
	background.Go(func() { s.gate.patrol(running) })

	defer s.link.Close()
	s.obey(stop)
	background.Go(func() { s.obeyWhileDraining(stop) })
	background.Go(s.metrics.Close)
	s.issuance.close()
	s.drain(stopping)
	s.log.Close()
	s.sendTally()
}

// obey runs the supervisor's commands until the link ends or the engine is to yield.
func (s *service) obey(stop func()) {
	linked, unlink := context.WithCancel(context.Background())
	defer unlink()
	profiles := &profiler{link: s.link}
	for {
		command, err := s.link.Receive()
		if err != nil {
			s.link.Close()
			return
		}
		if command.Profile != nil {
			profiles.start(linked, command)
			continue
		}
		if command.Renew != nil {
			go s.issuance.renew(s.link, command)
			continue
		}
		profiles.cancel(command.CancelProfile)
		answer := ipc.Event{ID: command.ID}
		if err := s.execute(command, &answer); err != nil {
			answer.Error = err.Error()
		}
		command.Close()
		err = s.link.Send(answer)
		if command.Stop {
			stop()
		}
		if err != nil {
			s.link.Close()
		}
		if err != nil || command.Yield {
			return
		}
	}
}

func (s *service) execute(command ipc.Command, answer *ipc.Event) error {
	if len(command.Bans) > 0 {
		s.gate.applyBans(command.Bans)
	}
	// Lists come before the listeners that they guard.
	if command.Lists != nil {
		if err := s.gate.applyLists(command.Lists); err != nil {
			return err
		}
	}
	if command.Drained != nil {
		s.applyDrains(command.Drained)
	}
	if command.Snapshot != nil {
		if err := s.apply(command.Snapshot, command.KnownNames); err != nil {
			return err
		}
	}
	if command.ACMEFolder != nil && s.issuance.manager.Load() != nil {
		if _, err := s.issuance.prepare(command.ACMEFolder, s.logger); err != nil {
			return err
		}
	}
	if command.AccessLog != nil {
		if err := s.logTo(s.logging, command.AccessLog); err != nil {
			return err
		}
	}
	if command.Tally != nil {
		if err := s.keepTally(command.Tally); err != nil {
			return err
		}
	}
	if command.Figures != nil {
		s.metrics.Deliver(command.Figures)
	}
	if s.engine == nil && (command.Report || command.OverLimit || command.Upstreams || command.Names) {
		return errors.New("the engine has no configuration yet")
	}
	if command.Report {
		answer.Report = s.report()
	}
	if command.Names {
		answer.Names = s.reportNames()
	}
	if command.OverLimit {
		answer.OverLimit = append(s.routing.OverLimit(), s.gate.quotas.overLimit()...)
	}
	if command.Upstreams {
		answer.Upstreams = s.reportUpstreams()
	}
	return nil
}

func (s *service) logTo(settings config.AccessLog, passed *ipc.Descriptor) error {
	file, err := passed.File()
	if err == nil {
		err = s.log.Configure(settings, file)
	}
	if err == nil {
		s.logging = settings
	}
	return err
}

func (s *service) offend(offence routing.Offence) {
	s.news.tell(ipc.Event{Offence: &ipc.Offence{Client: offence.Client, Limit: offence.Limit}})
}
