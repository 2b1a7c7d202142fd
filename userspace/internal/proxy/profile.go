package proxy

import (
	"context"
	"sync"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/profile"
)

// A profiler takes profiles beside the supervisor's other commands, which must not wait for one.
type profiler struct {
	link    *ipc.EngineEnd
	cancels sync.Map // the ticket of each profile in progress, to its context.CancelFunc
}

// start answers the command when its profile is done, unless ctx ends first.
func (p *profiler) start(ctx context.Context, command ipc.Command) {
	ctx, cancel := context.WithCancel(ctx)
	p.cancels.Store(command.Profile.Ticket, cancel)
	go func() {
		defer p.cancel(command.Profile.Ticket)
		answer := ipc.Event{ID: command.ID}
		if taken, err := profile.Take(ctx, command.Profile.Request); err != nil {
			answer.Error = err.Error()
		} else {
			answer.Profile = taken
		}
		_ = p.link.Send(answer) // the next command meets a broken link too
	}()
}

func (p *profiler) cancel(ticket uint64) {
	if cancel, running := p.cancels.LoadAndDelete(ticket); running {
		cancel.(context.CancelFunc)()
	}
}
