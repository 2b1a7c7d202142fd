package proxy

import (
	"github.com/cutwater/cutwater/internal/loads"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// publishLoads moves the workers' loads to a new array, or to none. A failure costs only balance, so it
// is reported and refuses nothing.
func (s *service) publishLoads(array *ipc.Descriptor) {
	s.engine.WatchLoads(nil)
	s.loads.Close()
	s.loads, s.loadsProblem = nil, ""

	file, err := array.File()
	if file != nil {
		s.loads, err = loads.Map(file)
	}
	if err != nil {
		s.loadsProblem = err.Error()
	} else if s.loads != nil {
		s.engine.WatchLoads(s.loads.Publish)
	}
}
