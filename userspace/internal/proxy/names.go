package proxy

import (
	"github.com/cutwater/cutwater/userspace/engine"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

func (s *service) rememberNames(names []ipc.Name) {
	for _, name := range names {
		s.engine.Remember(engine.Name(name))
	}
}

func (s *service) reportNames() (names []ipc.Name) {
	for _, name := range s.engine.Names() {
		names = append(names, ipc.Name(name))
	}
	return names
}
