package supervisor

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Overview reads all that `top` shows. Without an answer from the engine it has the kernel's part,
// and the status says so.
func (s *supervisor) Overview() (report.Overview, error) {
	overview := report.Overview{Bans: s.BanSummary()}
	var engine ipc.Event
	var failures [4]error
	var asking sync.WaitGroup // so that a silent engine costs one timeout
	asking.Go(func() { overview.Status, failures[0] = s.Status() })
	asking.Go(func() { overview.Stats, failures[1] = s.Stats() })
	asking.Go(func() { engine, _ = s.engine.Load().call(ipc.Command{Upstreams: true, OverLimit: true}, reportTimeout) })
	overview.Balancers, failures[2] = s.Balancing()
	overview.OverLimit, failures[3] = s.OverLimit()
	asking.Wait()

	overview.Upstreams.Upstreams = []report.Upstream{}
	if engine.Upstreams != nil {
		overview.Upstreams.Upstreams = engine.Upstreams.Upstreams
	}
	overview.OverLimit = mergeOverLimit(overview.OverLimit, engine.OverLimit)
	return overview, errors.Join(failures[:]...)
}

// mergeOverLimit gives each list an equal claim to the room, so that a flood of forged packets cannot
// hide the engine's clients, nor the engine hide what the kernel saw.
func mergeOverLimit(kernel, engine []report.OverLimit) []report.OverLimit {
	engine = slices.DeleteFunc(engine, func(over report.OverLimit) bool { return !over.Source.IsValid() })
	engine = engine[:min(len(engine), max(report.MaxOverLimit/2, report.MaxOverLimit-len(kernel)))]
	kernel = kernel[:min(len(kernel), report.MaxOverLimit-len(engine))]
	merged := append(append([]report.OverLimit{}, kernel...), engine...)
	slices.SortFunc(merged, func(a, b report.OverLimit) int {
		return cmp.Or(a.Source.Compare(b.Source), cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Reason, b.Reason))
	})
	return slices.Compact(merged)
}
