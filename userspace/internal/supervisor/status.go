package supervisor

import (
	"errors"
	"os"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/certfiles"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/shadow"
)

// Status says what runs, and what works less well than it should.
func (s *supervisor) Status() (report.Status, error) {
	current, engine := s.current.Load(), s.engine.Load()
	status := report.Status{
		Version:      s.options.Version,
		PID:          os.Getpid(),
		Interfaces:   s.Interfaces(),
		Certificates: certfiles.Describe(current.config, current.secrets),
		Warnings:     append([]report.Warning{}, s.Warnings()...),
	}
	balancers, problems := s.Balancers().Status(status.Interfaces)
	status.Balancers, status.Warnings = balancers, append(status.Warnings, problems...)
	status.Warnings = append(status.Warnings, *s.secrets.warnings.Load()...)
	status.Warnings = append(status.Warnings, certfiles.ExpiryWarnings(status.Certificates, time.Now())...)
	status.Warnings = append(status.Warnings, descriptors.Warnings("supervisor", "changes fail and bans are not saved")...)
	warn := func(code, message string) {
		status.Warnings = append(status.Warnings, report.Warning{Code: code, Message: message})
	}
	filters := s.describeInterfaces(current.config.Interfaces, &status, warn)
	current.describeListeners(&status, warn)
	for _, problem := range current.config.Warnings {
		warn("configuration", problem.String())
	}
	for _, problem := range current.config.Mended {
		warn("configuration", problem.String()+`; until then it is treated as "allow", and reloads are refused`)
	}
	for _, problem := range shadow.Balancers(current.written) {
		warn("balancer_shadows", problem.String())
	}
	if engine.sharesOurUser() {
		warn("shared_user", "the engine runs as the supervisor's own user, so it could reach the ban journal and the control socket; start cutwater as root, with an engine.user that is not root, to keep them apart")
	}
	s.describeUnconfirmed(&status, warn)
	steers := s.also.describe(warn)
	answer, err := engine.report()
	if err != nil {
		warn("engine_down", err.Error()+"; new connections wait for it, and the log says why")
		return status, nil
	}
	status.Engine = report.Engine{PID: engine.pid(), Driver: answer.Driver, Workers: answer.Workers}
	s.workerSteering.Load().describe(&status, answer.LoadsProblem)
	status.Warnings = append(status.Warnings, answer.Warnings...)
	status.Certificates = append(status.Certificates, answer.Certificates...)
	status.Warnings = append(status.Warnings, certfiles.ExpiryWarnings(answer.Certificates, time.Now())...)
	status.Ready = steers && answer.Unopened == 0 && filters && len(current.waiting) == 0
	return status, nil
}

// Stats adds the engine's counters to the kernel's, if the engine answers.
func (s *supervisor) Stats() (report.Stats, error) {
	stats, err := s.Firewall.Stats()
	if err != nil {
		return stats, err
	}
	stats.Lost = s.autoBanner.losses()
	engine := s.engine.Load()
	if answer, err := engine.report(); err == nil {
		stats.EngineStats = answer.Stats
		s.retired.addTo(&stats.EngineStats, engine)
	}
	return stats, nil
}

func (p *engineProcess) report() (*ipc.Report, error) {
	event, err := p.call(ipc.Command{Report: true}, reportTimeout)
	if err == nil && event.Report == nil {
		err = errors.New("the engine's answer is empty")
	}
	return event.Report, err
}
