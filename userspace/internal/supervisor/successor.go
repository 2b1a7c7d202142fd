package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// takeOver is the start of a supervisor that an upgrade has put in another's place. Once its engine
// accepts, the old one drains. If it fails, the old binary gets everything back.
func takeOver(options Options, h *handover) (*supervisor, error) {
	defer h.close()
	// A fallback is run through a descriptor, and would be listed by its number.
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(h.Binary)), 0)
	first, err := h.deployment(options)
	if err != nil {
		return nil, h.fallBack(err)
	}
	s, err := open(options)
	if err != nil {
		return nil, h.fallBack(err)
	}
	if err = s.inherit(h); err == nil {
		err = s.deploy(first, h.excuses())
	}
	if err != nil {
		h.Engines = s.runningEngines()
		s.Close()
		return nil, h.fallBack(err)
	}
	s.await(h.Waiting.Interfaces)
	s.retrySoon(0)
	if past := h.RolledBack; past != nil {
		// Only now, since deploy would take it for a way back. Nothing else reads the deployment yet.
		first.rollback = &rollback{past.At, past.Reason}
	}
	if h.Failure != "" {
		s.logger.Error("upgrade failed, and the old version serves again", "error", h.Failure)
	} else {
		s.logger.Info("upgraded", "from", h.From, "to", options.Version)
	}
	return s, nil
}

// deployment returns the configuration that was in force, with its secrets read anew.
func (h *handover) deployment(options Options) (*deployment, error) {
	read := options.Load
	if c := h.Config; c != nil {
		read = func() (*config.Config, error) {
			return config.Parse(config.Sources{Main: c.Main, Dir: c.Dir, Files: c.Files})
		}
	}
	inForce, err := read()
	if err != nil {
		return nil, err
	}
	d := prepare(inForce, nil)
	return d, h.excuses().checkFiles(d)
}

func (h *handover) excuses() excuses {
	excused := excusesOf()
	for _, path := range h.Waiting.Files {
		excused.files[path] = true
	}
	for _, address := range h.Waiting.Addresses {
		excused.addresses[config.Address(address)] = true
	}
	return excused
}

// inherit readies the supervisor for its first deployment.
func (s *supervisor) inherit(h *handover) error {
	s.binary, s.predecessor = h.Binary, &predecessor{version: h.From, failure: h.Failure, names: takeNames(h.Names)}
	for _, pid := range h.Engines {
		s.engines = append(s.engines, adoptEngineProcess(pid))
	}
	if len(h.TicketKeys) > 0 {
		s.tickets, s.ticketsDue = nil, h.TicketsDue
		for _, key := range h.TicketKeys {
			s.tickets = append(s.tickets, [ticketKeySize]byte(key))
		}
	}
	s.drains.replace(h.Drains)
	s.KeepAttachments()
	if len(h.Bans) > 0 {
		if _, err := s.Firewall.Ban(report.BanRequest{Bans: report.EachBan(h.Bans...), Force: true}); err != nil {
			return err
		}
	}

	var problems []error
	take := func(d descriptor, name string) *os.File {
		file, err := d.open(name)
		problems = append(problems, err)
		return file
	}
	sockets := socketSet{}
	for _, group := range h.Sockets {
		address := config.Address{Network: group.Network, Address: group.Address}
		for _, d := range group.Descriptors {
			sockets[address] = append(sockets[address], take(d, address.String()))
		}
	}
	s.current.Store(&deployment{sockets: sockets})
	var err error
	s.control, err = control.Resume(s.options.RunDir, take(h.ControlSocket, "control socket"), take(h.ControlLock, "control lock"))
	return errors.Join(append(problems, err, s.also.takeOver(h))...)
}

// rdmaPatience covers the engine's longest pause between two tries of an RDMA address.
const rdmaPatience = 3 * time.Second

// awaitRDMA gives the engine time to open the RDMA ports, which its predecessor held until now.
func (s *supervisor) awaitRDMA() {
	for deadline := time.Now().Add(rdmaPatience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if answer, err := s.engine.Load().report(); err != nil || answer.Unopened == 0 {
			return
		}
	}
}

// A predecessor is the supervisor that this one has replaced.
type predecessor struct {
	version string
	failure string     // why the version in between gave up, if one did
	names   []ipc.Name // that its engine had resolved
}

// UpgradeResult says how the upgrade that started this supervisor went.
func (s *supervisor) UpgradeResult() (report.UpgradeResult, error) {
	switch {
	case s.predecessor == nil:
		return report.UpgradeResult{}, errors.New("the daemon ended during the upgrade, and has been started anew; its log says why")
	case s.predecessor.failure != "":
		return report.UpgradeResult{}, fmt.Errorf("the new binary could not take over: %s\nthe old version still serves", s.predecessor.failure)
	}
	s.awaitRDMA()
	status, err := s.Status()
	result := report.UpgradeResult{From: s.predecessor.version, To: s.options.Version, Warnings: status.Warnings}
	if onDisk, err := s.options.Load(); err != nil || !s.Enforces(onDisk) {
		result.Warnings = append(result.Warnings, report.Warning{
			Code: "not_reloaded", Message: "the configuration file differs from the one in force; `cutwater reload` applies it",
		})
	}
	return result, err
}
