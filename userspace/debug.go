package userspace

import (
	"context"

	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/profile"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// ProfileRequest names a process of the daemon, "engine" or "supervisor", and a profile to take of it.
type ProfileRequest = report.ProfileRequest

// ProfileKinds returns each kind of profile, and whether it watches for a time.
func ProfileKinds() (timed map[string]bool) {
	timed = map[string]bool{}
	for _, kind := range profile.Kinds() {
		timed[kind] = profile.Timed(kind)
	}
	return timed
}

// CheckProfile says what is wrong with a request, without asking the daemon.
func CheckProfile(request ProfileRequest) error { return profile.Check(request) }

// Profile returns a profile that `go tool pprof` reads.
func (a Appliance) Profile(ctx context.Context, request ProfileRequest) ([]byte, error) {
	return askDaemon(ctx, a, func(daemon control.Daemon) ([]byte, error) { return daemon.Profile(ctx, request) })
}

// Stacks returns the stack of every goroutine in a process. The text is that process's own, unchecked.
func (a Appliance) Stacks(ctx context.Context, process string) (string, error) {
	packed, err := a.Profile(ctx, ProfileRequest{Process: process, Kind: profile.Stacks})
	if err != nil {
		return "", err
	}
	return profile.ReadStacks(packed)
}
