package supervisor

import (
	"cmp"
	"os"
	"slices"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// workerSteering says how the kernel chooses a new connection's worker. It is by load only if neither
// field is set.
type workerSteering struct {
	unwanted string // why it was not tried
	failure  string
}

// steerWorkers has send give a snapshot to an engine, and then steers by that engine's loads. Each
// snapshot gets a new array, so an engine that drains cannot disturb its successor's. If send fails,
// steering stays as it was. Steering's own failure costs only balance, so it fails nothing.
func (s *supervisor) steerWorkers(d *deployment, send func(loads *ipc.Descriptor) error) error {
	next := workerSteering{unwanted: whyNotByLoad(d)}
	var loads *loader.WorkerLoads
	var passed *ipc.Descriptor
	var failure error
	if next.unwanted == "" {
		if loads, failure = loader.NewWorkerLoads(); failure == nil {
			defer loads.Close()
			passed = ipc.Pass(loads.File())
		}
	}
	if err := send(passed); err != nil {
		return err
	}
	if loads != nil {
		failure = loads.Steer(d.workers, d.sockets.tcpGroups()...)
	}
	if failure != nil {
		next.failure = failure.Error()
	}
	// A program that stayed would go by loads that nobody updates.
	previous := s.workerSteering.Swap(&next)
	if failure != nil || loads == nil && previous != nil && previous.unwanted == "" {
		for _, group := range d.sockets.tcpGroups() {
			if err := loader.SteerByHash(group[0]); err != nil {
				s.logger.Error("cannot stop steering by load", "address", group[0].Name(), "error", err)
			}
		}
	}
	return nil
}

// whyNotByLoad keeps BPF away from a configuration that asks nothing of the kernel, even under root.
func whyNotByLoad(d *deployment) string {
	hasAlso := func(l config.Listener) bool { return len(l.Also) > 0 }
	switch {
	case d.workers == 1:
		return "there is one worker"
	case len(d.config.Interfaces) == 0 && !slices.ContainsFunc(d.config.Listeners, hasAlso):
		return "no `interfaces` or `also` asks for BPF"
	}
	return ""
}

// tcpGroups returns each TCP address's sockets.
func (s socketSet) tcpGroups() (groups [][]*os.File) {
	for address, group := range s {
		if address.Network != "unix" {
			groups = append(groups, group)
		}
	}
	return groups
}

// describe adds the steering to a status, given what keeps the engine from publishing its loads.
func (w *workerSteering) describe(status *report.Status, unpublished string) {
	failure := cmp.Or(w.failure, unpublished)
	status.Engine.Steering, status.Engine.SteeringReason = report.ByLoad, cmp.Or(w.unwanted, failure)
	if status.Engine.SteeringReason != "" {
		status.Engine.Steering = report.ByHash
	}
	if failure != "" {
		status.Warnings = append(status.Warnings, report.Warning{
			Code: "steering_fallback", Message: "new connections go to workers whatever their load: " + failure,
		})
	}
}
