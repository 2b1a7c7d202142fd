package supervisor

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/statefile"
)

const (
	drainsName    = "upstream-drains.json"
	drainsVersion = 1
)

// A drainSet is the servers that operators have taken out. The supervisor's changing lock guards it.
type drainSet []ipc.Drain

func (d *drainSet) command() *ipc.Drains { return &ipc.Drains{Servers: slices.Clone(*d)} }

func (d *drainSet) set(server ipc.Drain, drained bool) {
	*d = slices.DeleteFunc(*d, func(other ipc.Drain) bool { return other == server })
	if drained {
		*d = append(*d, server)
	}
}

// follow forgets the servers that have left the configuration, so that one that returns is in use.
func (d *drainSet) follow(current *config.Config) {
	*d = slices.DeleteFunc(*d, func(server ipc.Drain) bool { return findServer(current, server) != nil })
}

func (d *drainSet) handed() (drains []handedDrain) {
	for _, drain := range *d {
		drains = append(drains, handedDrain(drain))
	}
	return drains
}

func (d *drainSet) replace(drains []handedDrain) {
	*d = nil
	for _, drain := range drains {
		*d = append(*d, ipc.Drain(drain))
	}
}

type storedDrains struct {
	Version int           `json:"version"`
	Drained []handedDrain `json:"drained"`
}

// readDrains returns none if there is no file.
func readDrains(path string) ([]handedDrain, error) {
	stored, _, err := statefile.ReadJSON[storedDrains](path, "", drainsVersion)
	return stored.Drained, err
}

// drainsPath is empty if nothing is stored.
func (s *supervisor) drainsPath() string {
	if s.options.Ephemeral || s.options.rehearsing {
		return ""
	}
	return filepath.Join(s.options.StateDir, drainsName)
}

func (s *supervisor) loadDrains() {
	if path := s.drainsPath(); path != "" {
		stored, err := readDrains(path)
		if err != nil {
			s.logger.Warn("cannot read the stored drains; see `cutwater upstreams`, and drain again what should be", "file", path, "error", err)
		}
		s.drains.replace(stored)
	}
}

// saveDrains writes only a change, so a file that cannot be read stays until something is drained.
func (s *supervisor) saveDrains() error {
	path, drains := s.drainsPath(), s.drains.handed()
	if path == "" {
		return nil
	}
	if stored, _ := readDrains(path); slices.Equal(stored, drains) {
		return nil
	}
	text, err := json.Marshal(storedDrains{drainsVersion, drains})
	if err == nil {
		err = statefile.Replace(path, text)
	}
	if err != nil {
		return fmt.Errorf("cannot store the upstreams' drains, so a restart would undo the last change: %w", err)
	}
	return nil
}

// keepDrains is saveDrains for when nobody waits for the outcome.
func (s *supervisor) keepDrains() {
	if err := s.saveDrains(); err != nil {
		s.logger.Warn(err.Error())
	}
}
