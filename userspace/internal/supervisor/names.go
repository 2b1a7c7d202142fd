package supervisor

import "github.com/cutwater/cutwater/userspace/internal/shared/ipc"

// namesFor returns what the engine before this one has resolved, so that a change of engine while DNS
// is down loses no server.
func (s *supervisor) namesFor(engine *engineProcess) []ipc.Name {
	switch serving := s.engine.Load(); {
	case serving == nil && s.predecessor != nil:
		return s.predecessor.names
	case serving == nil || serving == engine:
		return nil
	default:
		return serving.names()
	}
}

// names returns none if the engine is lost or stuck, which must not keep it from being replaced.
func (p *engineProcess) names() []ipc.Name {
	answer, _ := p.call(ipc.Command{Names: true}, reportTimeout)
	return answer.Names
}

func handNames(names []ipc.Name) (handed []handedName) {
	for _, name := range names {
		handed = append(handed, handedName(name))
	}
	return handed
}

func takeNames(handed []handedName) (names []ipc.Name) {
	for _, name := range handed {
		names = append(names, ipc.Name(name))
	}
	return names
}
