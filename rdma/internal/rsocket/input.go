package rsocket

import (
	"encoding/binary"
)

// Receive takes the immediate data of a peer's write, and the length that the device saw it have.
// After an error the session must receive no more.
func (s *Session) Receive(immediate, length uint32) error {
	switch operation, value := immediate&^valueMask, immediate&valueMask; {
	case operation == opData:
		return s.receiveData(value, length)
	case operation == opCredit:
		return s.receiveCredit(uint16(value), length)
	case length != 0:
		return violation("message %#x came with %d bytes", immediate, length)
	case immediate == messageShutdown:
		s.peerEnding = max(s.peerEnding, WriteClosed)
	case immediate == messageDisconnect:
		s.peerEnding = Disconnected
	case immediate != messageKeepAlive:
		return violation("message %#x is unknown", immediate)
	}
	return nil
}

func (s *Session) receiveData(claimed, length uint32) error {
	room := min(s.offered-s.received, halfSize-s.received%halfSize)
	switch {
	case s.peerEnding != Open:
		return violation("it sent data after its end")
	case claimed != length:
		return violation("it claimed %d bytes and wrote %d", claimed, length)
	case length == 0 || uint64(length) > room:
		return violation("it sent %d bytes into room for %d", length, room)
	case s.messagesIn == s.granted:
		return violation("it sent data without credit")
	}
	s.messagesIn++
	s.received += uint64(length)
	return nil
}

// receiveCredit takes a new limit and, if the message had a body, the buffer that it wrote into the
// next target.
func (s *Session) receiveCredit(limit uint16, length uint32) error {
	if had, has := s.limit-s.messagesOut, limit-s.messagesOut; has < had || has > s.peer.Credits {
		return violation("it changed the credit from %d to %d, of at most %d", had, has, s.peer.Credits)
	}
	s.limit = limit
	switch {
	case length == 0:
		return nil
	case length != regionSize:
		return violation("its offer of a buffer has %d bytes, not %d", length, regionSize)
	case len(s.buffers) == targetCount:
		return violation("it offered more than %d buffers", targetCount)
	}
	buffer := parseRegion(binary.LittleEndian, s.memory.Inbound[ringSize+s.nextTarget*regionSize:])
	if err := buffer.check(); err != nil {
		return err
	}
	s.buffers = append(s.buffers, buffer)
	s.nextTarget = (s.nextTarget + 1) % targetCount
	return nil
}

// Read copies out as much input as there is.
func (s *Session) Read(p []byte) int {
	p = p[:min(len(p), s.Buffered())]
	if len(p) == 0 {
		return 0
	}
	ring := s.memory.Inbound[:ringSize]
	n := copy(p, ring[s.consumed%ringSize:])
	copy(p[n:], ring)
	s.consumed += uint64(len(p))
	return len(p)
}

// Discard drops unread input.
func (s *Session) Discard() { s.consumed = s.received }

// Buffered returns the number of unread bytes.
func (s *Session) Buffered() int { return int(s.received - s.consumed) }

// PeerEnding returns what the peer has said of its end.
func (s *Session) PeerEnding() Ending { return s.peerEnding }
