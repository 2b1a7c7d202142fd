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
func (p *process) apply(snapshot *ipc.Snapshot, names []ipc.Name) error {
	defer forgetWebRoutes(snapshot.Config)
	if p.engine == nil {
		if err := p.startEngine(snapshot); err != nil {
			return err
		}
	}
	p.rememberNames(names)
	upstreams, err := p.routing.Build(snapshot.Config, snapshot.Secrets)
	if err != nil {
		return err
	}
	table, err := p.router.Compile(snapshot.Config, snapshot.Secrets, upstreams)
	if err != nil {
		return err
	}
	manager, err := p.issuance.prepare(snapshot.ACMEFolder, p.logger)
	if err != nil {
		return err
	}
	sites, err := p.buildSites(snapshot, table, upstreams, manager)
	if err != nil || snapshot.Rehearsal {
		return err
	}
	if err := p.spoolTo(snapshot.Spool); err != nil {
		return err
	}
	scraped, err := adoptMetricsSockets(snapshot)
	if err != nil {
		return err
	}
	listeners := map[config.Address]*listener{}
	err = p.openRDMA(snapshot.Config.Listeners, listeners)
	if err == nil {
		err = p.adoptSockets(snapshot, listeners) // late, since a listener cannot give a socket back
	}
	if err == nil {
		err = p.engine.Resize(snapshot.Workers)
	}
	if err == nil {
		err = p.logTo(snapshot.Config.AccessLog, snapshot.AccessLog)
	}
	if err != nil {
		closeListenersExcept(listeners, p.listeners)
		scraped.Close()
		return err
	}

	p.scale(snapshot.Config)
	p.router.Measure(table, snapshot.Config, snapshot.Workers)
	p.fitBudget(snapshot)
	p.publishLoads(snapshot.Loads)
	p.gate.configure(snapshot.Config.Firewall)
	p.abuse.configure(snapshot.Config.Firewall.Abuse)
	p.issuance.follow(manager, sites)
	for address, l := range listeners {
		l.serve(sites[address])
	}
	closeListenersExcept(p.listeners, listeners)
	p.routing.Activate(upstreams)
	p.metrics.Serve(scraped)
	p.listeners, p.table, p.settings, p.configured = listeners, table, snapshot.Config.Engine, true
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

func (p *process) startEngine(snapshot *ipc.Snapshot) (err error) {
	settings := snapshot.Config.Engine
	p.engine, err = engine.New(engine.Options{
		Workers:      snapshot.Workers,
		Driver:       engine.Driver(settings.Driver),
		BusyPoll:     settings.BusyPoll,
		Logger:       p.logger,
		BeforeAccept: descriptors.Admit,
		BeforeDial:   descriptors.Await,
		Opened:       descriptors.Opened,
	})
	if err != nil {
		return err
	}
	p.routing = routing.New(routing.Host{
		Dial:      p.dial,
		Worker:    engine.WorkerIndex,
		Logger:    p.logger,
		Budget:    p.gate.budget,
		Sources:   p.gate,
		Offend:    p.offend,
		Abused:    p.abuse.note,
		Mishap:    p.abuse.noteMishap,
		Challenge: p.issuance.answer,
		Log:       p.log,
	})
	p.router, p.tcp, p.rpc = web.New(p.routing), tcp.New(p.routing), rpc.New(p.routing)
	p.keeper = p.routing.Budget.Keep(census{p}, p.logger)
	p.routing.Pools.Drain(p.drained)
	return nil
}

// scale has the workers follow the load, unless the configuration gives their number.
func (p *process) scale(c *config.Config) {
	var scaling *engine.Scaling
	if c.Engine.Workers == 0 {
		scaling = &engine.Scaling{Processors: !c.UsesRDMA()} // the engine does not see RDMA's traffic
	}
	_ = p.engine.Scale(scaling) // it takes its own defaults
}

func (p *process) spoolTo(folder *ipc.Descriptor) error {
	dir, err := folder.File()
	if dir == nil {
		return err
	}
	return p.router.Bodies().UseFolder(dir)
}

// adoptSockets adds a listener for each address of the snapshot. New listeners accept nothing yet.
func (p *process) adoptSockets(snapshot *ipc.Snapshot, listeners map[config.Address]*listener) error {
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
		l := p.listeners[address]
		if l == nil {
			l = p.newListener()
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
