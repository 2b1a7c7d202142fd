package relay

import (
	"errors"
	"os"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
)

// busySpell is how long a source keeps its goroutine after two bursts within that time. Starting a
// goroutine costs more than waking one.
const busySpell = time.Second

var errSilent = errors.New("the source is silent")

// A sparse source fails a copy with errSilent where it would wait, if it can tell when to go on.
type sparse struct {
	stream.Conn
	resume    func()
	parker    stream.Parker // set once the source is bare
	lastBurst time.Time
	resumed   bool // the next wait is a real one, so that an early call cannot spin
	busy      bool // every wait is, until the read deadline
}

func (s *sparse) WaitReadable() error {
	if s.parker == nil {
		s.parker, _ = stream.Bare(s.Conn).(stream.Parker)
	}
	switch {
	case s.resumed:
		now := time.Now()
		s.busy = now.Sub(s.lastBurst) < busySpell && s.SetReadDeadline(now.Add(busySpell)) == nil
		s.resumed, s.lastBurst = false, now
	case !s.busy && s.parker != nil && !s.Readable():
		return errSilent
	}
	return s.explain(s.Conn.WaitReadable())
}

func (s *sparse) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	return n, s.explain(err)
}

func (s *sparse) explain(err error) error {
	if err != nil && s.busy && errors.Is(err, os.ErrDeadlineExceeded) {
		return errSilent
	}
	return err
}

// park hands the source to the goroutine that will run resume.
func (s *sparse) park() {
	_ = s.SetReadDeadline(time.Time{}) // the next wait meets a closed connection
	s.resumed, s.busy = true, false
	if !s.parker.Park(s.resume) {
		go s.resume()
	}
}
