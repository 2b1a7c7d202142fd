package supervisor

import (
	"crypto/rand"
	"time"
)

// A session resumes for a day at least. After a day and a half its key is gone, and a stolen
// process no longer opens it.
const (
	ticketKeyPeriod = 12 * time.Hour
	ticketKeysKept  = 3
	ticketKeySize   = 32
)

// ticketKeys seal TLS session tickets, the newest first. The supervisor holds them so that sessions
// outlive an engine.
type ticketKeys [][ticketKeySize]byte

func (k *ticketKeys) rotate() {
	var key [ticketKeySize]byte
	rand.Read(key[:])
	*k = append(ticketKeys{key}, (*k)[:min(len(*k), ticketKeysKept-1)]...)
}

func (s *supervisor) rotateTicketKeys() {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.tickets.rotate()
	s.ticketsDue = time.Now().Add(ticketKeyPeriod)
	if err := s.configure(s.engine.Load(), s.current.Load()); err != nil {
		s.logger.Warn("the engine keeps its old session ticket keys", "error", err)
	}
}
