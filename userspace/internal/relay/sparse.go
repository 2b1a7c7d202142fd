package relay

import (
	"errors"

	"github.com/cutwater/cutwater/internal/stream"
)

var errSilent = errors.New("the source is silent")

// A sparse source fails a copy with errSilent where it would wait, if it can tell when to go on.
type sparse struct {
	stream.Conn
	resume   func()
	notifier stream.ReadNotifier // set once the source is bare
	resumed  bool                // the next wait is a real one, so that an early call cannot spin
}

func (s *sparse) WaitReadable() error {
	if s.notifier == nil {
		s.notifier, _ = stream.Bare(s.Conn).(stream.ReadNotifier)
	}
	if s.notifier != nil && !s.resumed && !s.Readable() {
		return errSilent
	}
	s.resumed = false
	return s.Conn.WaitReadable()
}

// park hands the source to the goroutine that will run resume.
func (s *sparse) park() {
	s.resumed = true
	s.notifier.AfterReadable(s.resume)
}
