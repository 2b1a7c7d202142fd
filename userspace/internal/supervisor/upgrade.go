package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// An upgrade has three steps, each with a file. The new binary is tried as a child (rehearsal.go).
// This process hands over and becomes that binary (here). The new supervisor takes over (successor.go).
// The old engine accepts throughout.

const runningBinary = "/proc/self/exe"

// startedFrom returns the path of this binary with its symbolic links left in, since an upgrade may
// be the swap of one.
func startedFrom() string {
	if named, err := exec.LookPath(os.Args[0]); err == nil || errors.Is(err, exec.ErrDot) {
		running, _ := os.Stat(runningBinary)
		if path, err := filepath.Abs(named); err == nil && isFile(path, running) {
			return path
		}
	}
	path, _ := os.Executable() // without /proc no engine starts either
	return path
}

func isFile(path string, wanted os.FileInfo) bool {
	found, err := os.Stat(path)
	return err == nil && os.SameFile(found, wanted)
}

// BeginUpgrade tries the binary on disk. If it returns no error, the next call reaches the successor.
func (s *supervisor) BeginUpgrade() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	h, err := s.prepareUpgrade()
	if err != nil {
		s.logger.Error("upgrade failed, and nothing changed", "error", err)
		return err
	}
	s.stopping = true
	s.control.StopAccepting()
	s.upgrading <- h
	return nil
}

func (s *supervisor) prepareUpgrade() (*handover, error) {
	switch {
	case s.stopping:
		return nil, errors.New("cutwater is already stopping or upgrading")
	case s.options.Ephemeral && len(s.Interfaces()) > 0:
		return nil, errors.New("`run --listen` pins nothing, so an upgrade would leave its interfaces unfiltered; restart it instead")
	}
	if err := s.refuseWhileUnconfirmed(); err != nil {
		return nil, err
	}
	h := &handover{Version: handoverVersion, From: s.options.Version, Binary: s.binary}
	excused := excusesOf(s.current.Load())
	h.Waiting.Files = slices.Collect(maps.Keys(excused.files))
	for address := range excused.addresses {
		h.Waiting.Addresses = append(h.Waiting.Addresses, handedAddress(address))
	}
	if !s.options.Ephemeral {
		sources := s.current.Load().config.Sources
		h.Config = &handedConfig{Main: sources.Main, Dir: sources.Dir, Files: sources.Files}
	}
	if err := tryBinary(s.lifetime, h); err != nil {
		// A fault that this binary sees too is told by line, as reload tells it.
		if invalid := checkFile(s.options, excused); invalid != nil {
			return nil, invalid
		}
		return nil, fmt.Errorf("%w\nthe old version still serves", err)
	}
	if err := s.SaveBans(); err != nil {
		return nil, fmt.Errorf("an upgrade would lose the latest bans and unbans: %w", err)
	}
	if err := s.gatherDescriptors(h); err != nil {
		h.close()
		return nil, fmt.Errorf("cannot hand over: %w", err)
	}
	return h, nil
}

func checkFile(options Options, excused excuses) error {
	onDisk, err := options.Load()
	if err != nil {
		return err
	}
	return excused.checkFiles(prepare(onDisk, nil))
}

func (s *supervisor) gatherDescriptors(h *handover) error {
	var problems []error
	keep := func(conn syscall.Conn) descriptor {
		d, err := descriptorOf(conn)
		problems = append(problems, err)
		return d
	}
	for address, sockets := range s.current.Load().sockets {
		group := handedSockets{Network: address.Network, Address: address.Address}
		for _, socket := range sockets {
			group.Descriptors = append(group.Descriptors, keep(socket))
		}
		h.Sockets = append(h.Sockets, group)
	}
	socket, lock := s.control.Files()
	h.ControlSocket, h.ControlLock = keep(socket), keep(lock)
	// An engine that is lost by now has no link, and the sockets queue for its successor.
	h.EngineLink, _ = descriptorOf(s.engine.Load().link)
	running, err := os.Open(runningBinary)
	if err != nil {
		return err
	}
	defer running.Close()
	h.Fallback = keep(running)
	return errors.Join(append(problems, s.also.handOver(h))...)
}

// handOver replaces this program with the new binary. It returns if ctx has ended meanwhile, or if
// not even the old binary can be run again.
func (s *supervisor) handOver(ctx context.Context, h *handover, closeFirewall func() error) error {
	defer h.close()
	s.logger.Info("upgrading", "binary", h.Binary)
	s.control.FinishCalls()
	s.gatherState(h)
	s.autoBanner.follow(&config.Config{}) // the journal takes no more bans
	if err := closeFirewall(); err != nil {
		s.logger.Warn("the latest automatic bans may be lost", "error", err)
	}
	if ctx.Err() != nil {
		return nil
	}
	// An ignored signal stays so across an exec, where a handled one would kill.
	signal.Ignore(syscall.SIGHUP, syscall.SIGUSR1)
	return h.fallBack(h.exec(h.Binary))
}

// gatherState adds what calls may change until the last one has ended.
func (s *supervisor) gatherState(h *handover) {
	s.changing.Lock()
	defer s.changing.Unlock()
	for _, key := range s.tickets {
		h.TicketKeys = append(h.TicketKeys, key[:])
	}
	h.TicketsDue = s.ticketsDue
	h.Drains = s.drains.handed()
	h.Names = handNames(s.engine.Load().names())
	h.Waiting.Interfaces = slices.Collect(maps.Keys(s.awaited.list()))
	h.AlsoStopped = s.also.whyStopped()
	if past := s.current.Load().rollback; past != nil {
		h.RolledBack = &handedRollback{past.at, past.reason}
	}
	h.Engines = s.runningEngines()
	if s.options.Ephemeral {
		inForce, _ := s.Bans() // it reads memory only
		h.Bans = inForce.Bans
	}
}

func (s *supervisor) runningEngines() (pids []int) {
	for _, engine := range s.engines {
		if !engine.hasExited() {
			pids = append(pids, engine.pid())
		}
	}
	return pids
}

// fallBack hands everything to the old binary, once. It returns only if that fails too.
func (h *handover) fallBack(cause error) error {
	if h.Failure != "" {
		return fmt.Errorf("the upgrade failed (%s), and so did the old version: %w", h.Failure, cause)
	}
	h.Failure = cause.Error()
	return errors.Join(cause, h.exec(h.Fallback.path()))
}
