package proxy

import (
	"context"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// drain stops accepting and waits for the connections to end. While another engine takes over, an
// idle connection is left for its client to close, since a request may be on its way. Once stopping
// ends, nobody takes over: idle connections close, and the rest get the stop timeout.
func (p *process) drain(stopping context.Context) {
	if p.engine == nil {
		return
	}
	for _, l := range p.listeners {
		l.drain()
	}
	p.router.Hub().Close() // subscribers would never leave, and publishers go to the next engine
	patience, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	hurried := context.AfterFunc(stopping, func() {
		for _, l := range p.listeners {
			l.close()
		}
		callAfter(patience, p.settings.StopTimeout, giveUp)
	})
	defer hurried()
	if stopping.Err() == nil {
		go callAfter(patience, p.settings.DrainTimeout, giveUp)
	}
	context.AfterFunc(patience, p.rdma.Abort)
	p.rdma.Drain(patience) // first, because its clients need the engine to dial
	if err := p.engine.Shutdown(patience); err != nil {
		p.logger.Warn("the time to drain ran out, so the remaining connections were reset")
	}
	p.keeper.Close()
	p.router.Close()
	p.routing.Close()
	p.rdma.Close()
}

// runCommandsWhileDraining lets a ban reach the connections that are left, for as long as there is a link.
func (p *process) runCommandsWhileDraining(stop func()) {
	defer p.link.Close()
	for {
		command, err := p.link.Receive()
		if err != nil {
			return
		}
		command.Close()
		answer := ipc.Event{ID: command.ID}
		switch {
		case command.Stop:
			stop()
		case len(command.Bans) > 0:
			p.gate.applyBans(command.Bans)
		default:
			answer.Error = "the engine has just been replaced"
		}
		if p.link.Send(answer) != nil {
			return
		}
	}
}

// callAfter calls f after the timeout, unless ctx ends first. A timeout of zero never ends.
func callAfter(ctx context.Context, timeout time.Duration, f func()) {
	if timeout == 0 {
		return
	}
	select {
	case <-time.After(timeout):
		f()
	case <-ctx.Done():
	}
}
