package proxy

import (
	"github.com/cutwater/cutwater/userspace/engine"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

func (p *process) rememberNames(names []ipc.Name) {
	for _, name := range names {
		p.engine.Remember(engine.Name(name))
	}
}

func (p *process) reportNames() (names []ipc.Name) {
	for _, name := range p.engine.Names() {
		names = append(names, ipc.Name(name))
	}
	return names
}
