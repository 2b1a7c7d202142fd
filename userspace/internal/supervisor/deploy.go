package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// A deployment is a configuration with all that was read and opened for it. A new engine can be
// started from it without touching the disk.
type deployment struct {
	written *config.Config
	// config is as much of written as can serve with the files at fault, and secrets are its files.
	config  *config.Config
	secrets config.Secrets
	faults  []config.Fault
	workers int
	sockets socketSet
	waiting map[config.Address]error // why each of written's other addresses does not accept
	log     *os.File                 // the access log, if there is one
	// rollback is set if this is the way back from an unconfirmed change, which stops for as little as it can.
	rollback *rollback
	// starting is set if this is a start's, whose firewall has gone ahead of it.
	starting bool
}

// prepare reads the named files that known lacks.
func prepare(written *config.Config, known config.Secrets) *deployment {
	if written.IsLarge() {
		debug.FreeOSMemory() // before the engine needs as much
	}
	d := &deployment{written: written, workers: cmp.Or(written.Engine.Workers, runtime.GOMAXPROCS(0))}
	d.config, d.secrets, d.faults = written.Usable(known)
	return d
}

// deploy puts next in force, but for what is excused, or changes nothing. Its steps run from the
// likeliest to fail and easiest to undo, to the one that cannot be undone.
func (s *supervisor) deploy(next *deployment, excused excuses) (err error) {
	previous := cmp.Or(s.current.Load(), &deployment{})
	if next.written.IsLarge() || previous.written != nil && previous.written.IsLarge() {
		defer config.ReleaseGarbageSoon()
	}
	if err := next.openSockets(previous.sockets, excused); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			next.sockets.closeExcept(previous.sockets)
			next.log.Close()
		}
	}()
	if err := next.whyNothingServes(); err != nil && next.starting {
		return err
	}
	if next.log, err = openAccessLog(next.config.AccessLog); err != nil && next.rollback != nil {
		s.logger.Error("requests are not logged until SIGUSR1 or a reload", "error", err)
		next.log, err = openLogFile(os.DevNull)
	}
	if err != nil {
		return err
	}

	defer s.also.discard()
	if err := s.also.stage(next, previous); err != nil {
		return err
	}

	serving := s.engine.Load()
	if next.config.UsesRDMA() {
		liftMemlock(serving)
	}
	engine := serving
	if serving == nil || !serving.suits(next.config.Engine) {
		if engine, err = s.startEngine(next.config.Engine); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				engine.retire()
			}
		}()
	}

	apply := s.Apply
	if next.starting {
		apply = s.Stage
	} else if next.rollback != nil {
		apply = s.Restore
	}
	if err := apply(next.written); err != nil {
		return err
	}
	if serving != nil && serving != engine {
		s.retired.follow(serving)
	}
	if err := s.configure(engine, next); err != nil {
		if previous.config != nil {
			if next.rollback == nil {
				err = errors.Join(err, s.Restore(previous.written))
			}
			err = errors.Join(err, s.acme.giveTo(serving))
			s.shareLists()
			s.Balancers().Watch()
		}
		return err
	}

	if next.starting {
		if err := s.FinishStart(next.written); err != nil {
			return err
		}
		s.shareLists()
	}

	s.also.commit()
	s.current.Store(next)
	if s.predecessor == nil || previous.config != nil { // an upgrade awaits only what its predecessor did
		s.await(namesOf(next.written.Interfaces))
	}
	s.retrySoon(0)
	s.autoBanner.follow(next.written)
	s.secrets.follow(next.config.Files())
	s.drains.follow(next.written)
	s.keepDrains()
	s.Balancers().Watch()
	if serving != nil && serving != engine {
		s.retired.refresh(serving)
		serving.yield()
	}
	previous.sockets.closeExcept(next.sockets)
	previous.log.Close()
	return nil
}

// reopenLog follows a log that has been rotated. If that fails, the old file stays in use.
func (s *supervisor) reopenLog() (err error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	previous := s.current.Load()
	next := *previous
	if next.log, err = openAccessLog(next.config.AccessLog); next.log == nil {
		return err
	}
	s.current.Store(&next)
	previous.log.Close()
	_, err = s.engine.Load().call(ipc.Command{AccessLog: ipc.Pass(next.log)}, changeTimeout)
	return err
}

// restartEngine replaces an engine that died or hung up.
func (s *supervisor) restartEngine() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if !s.engine.Load().isLost() {
		return nil // a reload has replaced it
	}
	current := s.current.Load()
	engine, err := s.startEngine(current.config.Engine)
	if err != nil {
		return err
	}
	if err := s.configure(engine, current); err != nil {
		engine.retire()
		return err
	}
	s.logger.Warn("the engine was lost, and a new one serves", "pid", engine.pid())
	return nil
}

// startEngine starts an engine that knows the bans and serves nothing yet.
func (s *supervisor) startEngine(settings config.Engine) (*engineProcess, error) {
	engine, err := startEngineProcess(settings, s.logger)
	if err != nil {
		return nil, fmt.Errorf("cannot start the engine: %w", err)
	}
	s.engines = append(slices.DeleteFunc(s.engines, (*engineProcess).hasExited), engine)
	go func() {
		engine.receive(s.eventHandler(engine))
		s.suspectEngine()
	}()
	if err := engine.mirror.start(s.Firewall); err != nil {
		engine.retire()
		return nil, fmt.Errorf("cannot start the engine: %w", err)
	}
	return engine, nil
}

// configure makes an engine the one that serves a deployment, and returns once it accepts on every socket.
func (s *supervisor) configure(engine *engineProcess, d *deployment) error {
	folder, err := s.acme.lend(engine, d.config, s.options)
	if err != nil {
		return err
	}
	spool := s.openSpool()
	defer spool.Close()
	snapshot := &ipc.Snapshot{
		Config:     d.config,
		Secrets:    d.secrets,
		Workers:    d.workers,
		TicketKeys: s.tickets,
		Rehearsal:  s.options.rehearsing,
		ACMEFolder: folder,
		Spool:      ipc.Pass(spool),
		AccessLog:  ipc.Pass(d.log),
		Sockets:    map[config.Address][]*ipc.Descriptor{},
	}
	for address, sockets := range d.sockets {
		for _, socket := range sockets {
			snapshot.Sockets[address] = append(snapshot.Sockets[address], ipc.Pass(socket))
		}
	}
	names := s.namesFor(engine)
	s.sharing.Lock()
	defer s.sharing.Unlock()
	err = s.steerWorkers(d, func(loads *ipc.Descriptor) error {
		snapshot.Loads = loads
		return s.sendWithLists(engine, ipc.Command{Snapshot: snapshot, Drained: s.drains.command(), KnownNames: names})
	})
	if err != nil {
		return err
	}
	s.engine.Store(engine)
	s.suspectEngine() // its end would have gone unheeded until now
	return nil
}

// suspectEngine has supervise look whether the serving engine is lost.
func (s *supervisor) suspectEngine() {
	select {
	case s.engineLost <- struct{}{}:
	default:
	}
}
