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
	"github.com/cutwater/cutwater/userspace/internal/proxy/metrics"
	"github.com/cutwater/cutwater/userspace/internal/proxy/rdmanet"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/rpc"
	"github.com/cutwater/cutwater/userspace/internal/proxy/tcp"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/logging"
)

// A process is the state of the engine process.
type process struct {
	link    *ipc.EngineEnd
	logger  *slog.Logger
	rdma    *rdmanet.Network
	gate    *gate
	events  *eventSender
	abuse   *abuseMonitor
	log     *accesslog.Log
	metrics *metrics.Server
	refused atomic.Uint64

	drained []upstream.Name // only the goroutine that runs commands uses it

	// The first snapshot makes these. Only the goroutine that runs commands changes them.
	engine     *engine.Engine
	routing    *routing.Shared
	router     *web.Router
	table      *web.Table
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

	finalReport *os.File // see ipc.Command.FinalReport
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
	newProcess(link, logger).run(terminated)
	return nil
}

func newProcess(link *ipc.EngineEnd, logger *slog.Logger) *process {
	p := &process{
		link:      link,
		logger:    logger,
		rdma:      rdmanet.New(logger),
		log:       accesslog.New(logger),
		events:    newEventSender(link.Send),
		listeners: map[config.Address]*listener{},
	}
	p.gate = newGate(newQuotas(p.events.enqueue))
	p.abuse = newAbuseMonitor(p.gate)
	p.metrics = p.newMetricsServer()
	return p
}

func (p *process) run(terminated context.Context) {
	stopping, stop := context.WithCancel(terminated)
	defer stop()
	context.AfterFunc(stopping, func() { p.link.Close() })

	var background sync.WaitGroup
	defer background.Wait()
	running, finish := context.WithCancel(context.Background())
	defer finish()
	background.Go(func() { p.events.run(running) })
	background.Go(func() { p.gate.evictDenied(running) })

	defer p.link.Close()
	p.runCommands(stop)
	background.Go(func() { p.runCommandsWhileDraining(stop) })
	background.Go(p.metrics.Close)
	p.issuance.close()
	p.drain(stopping)
	p.log.Close()
	p.sendFinalReport()
}

// runCommands serves the supervisor until the link ends or the engine is to yield.
func (p *process) runCommands(stop func()) {
	linked, unlink := context.WithCancel(context.Background())
	defer unlink()
	profiles := &profiler{link: p.link}
	for {
		command, err := p.link.Receive()
		if err != nil {
			p.link.Close()
			return
		}
		if command.Profile != nil {
			profiles.start(linked, command)
			continue
		}
		if command.Renew != nil {
			go p.issuance.renew(p.link, command)
			continue
		}
		if command.Explain != nil {
			go p.explain(linked, p.table, command)
			continue
		}
		profiles.cancel(command.CancelProfile)
		answer := ipc.Event{ID: command.ID}
		if err := p.execute(command, &answer); err != nil {
			answer.Error = err.Error()
		}
		command.Close()
		err = p.link.Send(answer)
		if command.Stop {
			stop()
		}
		if err != nil {
			p.link.Close()
		}
		if err != nil || command.Yield {
			return
		}
	}
}

func (p *process) execute(command ipc.Command, answer *ipc.Event) error {
	if len(command.Bans) > 0 {
		p.gate.applyBans(command.Bans)
	}
	// Lists come before the listeners that they guard.
	if command.Lists != nil {
		if err := p.gate.applyLists(command.Lists); err != nil {
			return err
		}
	}
	if command.Drained != nil {
		p.applyDrains(command.Drained)
	}
	if command.Snapshot != nil {
		if err := p.apply(command.Snapshot, command.KnownNames); err != nil {
			return err
		}
	}
	if command.ACMEFolder != nil && p.issuance.manager.Load() != nil {
		if _, err := p.issuance.prepare(command.ACMEFolder, p.logger); err != nil {
			return err
		}
	}
	if command.AccessLog != nil {
		if err := p.logTo(p.logging, command.AccessLog); err != nil {
			return err
		}
	}
	if command.FinalReport != nil {
		if err := p.keepFinalReportPipe(command.FinalReport); err != nil {
			return err
		}
	}
	if command.Figures != nil {
		p.metrics.Deliver(command.Figures)
	}
	if p.engine == nil && (command.Report || command.OverLimit || command.Upstreams || command.Names) {
		return errors.New("the engine has no configuration yet")
	}
	if command.Report {
		answer.Report = p.report()
	}
	if command.Names {
		answer.Names = p.reportNames()
	}
	if command.OverLimit {
		answer.OverLimit = append(p.routing.OverLimit(), p.gate.quotas.overLimit()...)
	}
	if command.Upstreams {
		answer.Upstreams = p.reportUpstreams()
	}
	return nil
}

func (p *process) logTo(settings config.AccessLog, passed *ipc.Descriptor) error {
	file, err := passed.File()
	if err == nil {
		err = p.log.Configure(settings, file)
	}
	if err == nil {
		p.logging = settings
	}
	return err
}

func (p *process) offend(offence routing.Offence) {
	p.events.enqueue(ipc.Event{Offence: &ipc.Offence{Client: offence.Client, Limit: offence.Limit}})
}
