package supervisor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/profile"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Profile takes a profile of either process. It holds no lock that anything else needs.
func (s *supervisor) Profile(ctx context.Context, request report.ProfileRequest) ([]byte, error) {
	if err := profile.Check(request); err != nil {
		return nil, err
	}
	if request.Process == report.ProcessSupervisor {
		return profile.Take(ctx, request)
	}
	engine := s.engine.Load()
	taken, err := engine.profile(ctx, request)
	switch {
	case errors.Is(err, errEngineSilent):
		err = fmt.Errorf("%w; `kill -QUIT %d` writes its stacks to the log and ends it, and a new one starts", err, engine.pid())
	case errors.Is(err, errEngineLost):
		err = fmt.Errorf("%w; try again once `cutwater status` is ready", err)
	}
	return taken, err
}

func (p *engineProcess) profile(ctx context.Context, request report.ProfileRequest) ([]byte, error) {
	// An empty command finds a hung engine now, and not when the profile is overdue.
	if _, err := p.call(ipc.Command{}, reportTimeout); err != nil {
		return nil, err
	}
	ticket := rand.Uint64() | 1
	defer context.AfterFunc(ctx, func() { _, _ = p.call(ipc.Command{CancelProfile: ticket}, reportTimeout) })()
	event, err := p.call(ipc.Command{Profile: &ipc.Profile{Ticket: ticket, Request: request}}, request.For+changeTimeout)
	if err != nil {
		return nil, err
	}
	return event.Profile, profile.Vet(event.Profile)
}
