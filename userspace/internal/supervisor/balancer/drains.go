package balancer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cutwater/cutwater/userspace/internal/supervisor/statefile"
)

const (
	drainsName    = "drains.json"
	drainsVersion = 1
)

// storedDrains outlives the daemon. The kernel cannot stand in for it: there, a
// drained server that was then switched off looks like any that is down.
type storedDrains struct {
	Version int        `json:"version"`
	Drained []identity `json:"drained"`
}

// SetDrained keeps new flows from a server, or undoes that, and returns once the
// kernel obeys. The server is named as in the file.
func (s *Set) SetDrained(balancer, server string, drained bool) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, b := range s.balancers {
		for _, candidate := range b.Servers {
			if b.Name == balancer && candidate.Name == server {
				s.member(b, candidate.Address).drained = drained
				return cmp.Or(s.publish(), s.saveDrains())
			}
		}
	}
	return fmt.Errorf("no balancer %s with a server %s is running", balancer, server)
}

// SaveDrains stores the drains again, if their file is not as it should be.
func (s *Set) SaveDrains() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.balancers) == 0 {
		return nil // the file has not been read
	}
	return s.saveDrains()
}

func (s *Set) loadDrains() {
	if s.options.StateDir == "" {
		return
	}
	path := filepath.Join(s.options.StateDir, drainsName)
	stored, _, err := statefile.ReadJSON[storedDrains](path, "", drainsVersion)
	if err != nil {
		s.options.Logger.Warn("cannot read the stored drains; see `cutwater upstreams`, and drain again what should be", "file", path, "error", err)
	}
	for _, id := range stored.Drained {
		s.members[id] = &member{drained: true}
	}
}

// saveDrains writes only a change, and leaves no file while nothing is drained.
func (s *Set) saveDrains() (err error) {
	if s.options.StateDir == "" {
		return nil
	}
	stored := storedDrains{Version: drainsVersion}
	for _, b := range s.balancers {
		for _, server := range b.Servers {
			if s.member(b, server.Address).drained {
				stored.Drained = append(stored.Drained, identify(b, server.Address))
			}
		}
	}
	path := filepath.Join(s.options.StateDir, drainsName)
	text, err := json.Marshal(stored)
	switch old, missing := os.ReadFile(path); {
	case err != nil, bytes.Equal(old, text):
	case len(stored.Drained) > 0:
		err = statefile.Replace(path, text)
	case missing == nil:
		err = os.Remove(path)
	}
	if err != nil {
		return fmt.Errorf("cannot store the balancers' drains, so a restart may undo the last change: %w", err)
	}
	return nil
}
