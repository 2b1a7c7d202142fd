package proxy

import (
	"github.com/cutwater/cutwater/internal/loads"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// publishLoads moves the workers' loads to a new array, or to none. A failure costs only balance, so it
// is reported and refuses nothing.
func (p *process) publishLoads(array *ipc.Descriptor) {
	p.engine.WatchLoads(nil)
	p.loads.Close()
	p.loads, p.loadsProblem = nil, ""

	file, err := array.File()
	if file != nil {
		p.loads, err = loads.Map(file)
	}
	if err != nil {
		p.loadsProblem = err.Error()
	} else if p.loads != nil {
		p.engine.WatchLoads(p.loads.Publish)
	}
}
