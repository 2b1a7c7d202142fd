package proxy

import (
	"fmt"
	"os"

	"github.com/cutwater/cutwater/userspace/engine"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/rpc"
	"github.com/cutwater/cutwater/userspace/internal/proxy/tcp"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// apply switches to a snapshot, or fails and goes on serving the last one.
func (s *service) apply(snapshot *ipc.Snapshot, names []ipc.Name) error {
	defer forgetWebRoutes(snapshot.Config)
	if s.engine == nil {
		if err := s.startEngine(snapshot); err != nil {
			return err
		}
	}
	s.rememberNames(names)
	upstreams, err := s.routing.Build(snapshot.Config, snapshot.Secrets)
	if err != nil {
		return err
	}
	table, err := s.router.Compile(snapshot.Config, snapshot.Secrets, upstreams)
	if err != nil {
		return err
	}
	manager, err := s.issuance.prepare(snapshot.ACMEFolder, s.logger)
	if err != nil {
		return err
	}
	sites, err := s.buildSites(snapshot, table, upstreams, manager)
	if err != nil || snapshot.Rehearsal {
		return err
	}
	if err := s.spoolTo(snapshot.Spool); err != nil {
		return err
	}
	scraped, err := adoptMetricsSockets(snapshot)
	if err != nil {
		return err
	}
	listeners := map[config.Address]*listener{}
	err = s.openRDMA(snapshot.Config.Listeners, listeners)
	if err == nil {
		err = s.adoptSockets(snapshot, listeners) // late, since a listener cannot give a socket back
	}
	if err == nil {
		err = s.engine.Resize(snapshot.Workers)
	}
	if err == nil {
		err = s.logTo(snapshot.Config.AccessLog, snapshot.AccessLog)
	}
	if err != nil {
		closeListenersExcept(listeners, s.listeners)
		scraped.Close()
		return err
	}

	s.router.Measure(table, snapshot.Config, snapshot.Workers)
	s.fitBudget(snapshot)
	s.publishLoads(snapshot.Loads)
	s.gate.configure(snapshot.Config.Firewall)
	s.abuse.configure(snapshot.Config.Firewall.Abuse)
	s.issuance.follow(manager, sites)
	for address, l := range listeners {
		l.serve(sites[address])
	}
	closeListenersExcept(s.listeners, listeners)
	s.routing.Activate(upstreams)
	s.metrics.Serve(scraped)
	s.listeners, s.settings, s.configured = listeners, snapshot.Config.Engine, true
	return nil
}

// forgetWebRoutes is for after they are compiled. The other protocols' routes stay in use, and keep every
// listener alive.
func forgetWebRoutes(c *config.Config) {
	if c.IsLarge() {
		config.ReleaseGarbageSoon()
	}
	for i := range c.Listeners {
		if c.Listeners[i].Protocol == config.ProtocolHTTP {
			c.Listeners[i].Routes = nil
		}
	}
}

func (s *service) startEngine(snapshot *ipc.Snapshot) (err error) {
	settings := snapshot.Config.Engine
	s.engine, err = engine.New(engine.Options{
		Workers:      snapshot.Workers,
		Driver:       engine.Driver(settings.Driver),
		BusyPoll:     settings.BusyPoll,
		Logger:       s.logger,
		BeforeAccept: descriptors.Admit,
		BeforeDial:   descriptors.Await,
		Opened:       descriptors.Opened,
	})
	if err != nil {
		return err
	}
	s.routing = routing.New(routing.Host{
		Dial:      s.dial,
		Worker:    engine.WorkerIndex,
		Logger:    s.logger,
		Budget:    s.gate.budget,
		Sources:   s.gate,
		Offend:    s.offend,
		Abused:    s.abuse.note,
		Mishap:    s.abuse.noteMishap,
		Challenge: s.issuance.answer,
		Log:       s.log,
	})
	s.router, s.tcp, s.rpc = web.New(s.routing), tcp.New(s.routing), rpc.New(s.routing)
	s.keeper = s.routing.Budget.Keep(census{s}, s.logger)
	s.routing.Pools.Drain(s.drained)
	return nil
}

func (s *service) spoolTo(folder *ipc.Descriptor) error {
	dir, err := folder.File()
	if dir == nil {
		return err
	}
	return s.router.Bodies().UseFolder(dir)
}

// adoptSockets adds a listener for each address of the snapshot. New listeners accept nothing yet.
func (s *service) adoptSockets(snapshot *ipc.Snapshot, listeners map[config.Address]*listener) error {
	for address, sockets := range snapshot.Sockets {
		if address == snapshot.Config.Metrics.Address {
			continue
		}
		files := make([]*os.File, len(sockets))
		var err error
		for i, descriptor := range sockets {
			if files[i], err = descriptor.File(); err != nil {
				return err
			}
		}
		l := s.listeners[address]
		if l == nil {
			l = s.newListener()
		}
		if err := l.adopt(files); err != nil {
			return fmt.Errorf("cannot accept on %s: %w", address, err)
		}
		listeners[address] = l
	}
	return nil
}

func closeListenersExcept(listeners, kept map[config.Address]*listener) {
	for address, l := range listeners {
		if kept[address] != l {
			l.close()
		}
	}
}
