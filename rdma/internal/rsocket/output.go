package rsocket

import "slices"

// A Write is one RDMA write, from the outbound memory to the peer's.
type Write struct {
	Offset, Length int
	Address        uint64
	Key            uint32
	Immediate      uint32
	Probe          bool // it has no immediate data, so only the peer's device sees it
}

// Write queues as much of p as fits. It must not follow End.
func (s *Session) Write(p []byte) int {
	p = p[:min(len(p), ringSize-int(s.written-s.acknowledged))]
	ring := s.memory.Outbound[:ringSize]
	n := copy(ring[s.written%ringSize:], p)
	copy(ring, p[n:])
	s.written += uint64(len(p))
	return len(p)
}

// End queues an ending behind the data.
func (s *Session) End(ending Ending) { s.ending = max(s.ending, ending) }

// Probe queues an empty write, which fails if the peer's device does not answer. Anything in
// flight does that already.
func (s *Session) Probe() { s.probe = s.idle() }

// Batch returns all that should be sent now, to be posted together and then acknowledged as one.
// The result is valid until the next call.
func (s *Session) Batch() []Write {
	s.batch = s.batch[:0]
	if len(s.inFlight) == maxBatches || s.endingSent == Disconnected || s.peerEnding == Disconnected {
		return nil
	}
	if s.peerEnding == Open {
		s.batchCredit()
	}
	if s.sent == s.acknowledged || s.written-s.sent >= coalesceBelow || s.ending != Open {
		s.batchData()
	}
	if s.probe {
		s.batch, s.probe = append(s.batch, Write{Probe: true}), false
	}
	if s.sent == s.written && s.endingSent != s.ending {
		message := uint32(messageShutdown)
		if s.ending == Disconnected {
			message = messageDisconnect
		}
		s.batch, s.endingSent = append(s.batch, Write{Immediate: message}), s.ending
	}
	if len(s.batch) > 0 {
		s.inFlight = append(s.inFlight, mark{s.sent, s.endingSent})
	}
	return s.batch
}

// batchCredit offers the halves that have been read, and renews credit that is half spent. Credit
// stands only for posted receives, so it does not wait for the reader.
func (s *Session) batchCredit() {
	limit := s.messagesIn + credits
	message := opCredit | uint32(limit)
	for ; s.offered+halfSize <= s.consumed+ringSize; s.offered += halfSize {
		entry := s.offered / halfSize % targetCount * regionSize
		s.batch = append(s.batch, Write{
			Offset: ringSize + int(entry), Length: regionSize,
			Address: s.peer.Targets.Address + entry, Key: s.peer.Targets.Key,
			Immediate: message,
		})
		s.granted = limit
	}
	if s.granted-s.messagesIn <= credits/2 {
		s.batch, s.granted = append(s.batch, Write{Immediate: message}), limit
	}
}

func (s *Session) batchData() {
	for s.sent < s.written && len(s.buffers) > 0 && s.messagesOut != s.limit {
		buffer, offset := &s.buffers[0], s.sent%ringSize
		length := min(s.written-s.sent, ringSize-offset, uint64(buffer.Length))
		s.batch = append(s.batch, Write{
			Offset: int(offset), Length: int(length),
			Address: buffer.Address, Key: buffer.Key,
			Immediate: opData | uint32(length),
		})
		s.messagesOut++
		s.sent += length
		buffer.Address += length
		if buffer.Length -= uint32(length); buffer.Length == 0 {
			s.buffers = slices.Delete(s.buffers, 0, 1)
		}
	}
}

// Acknowledge records that the peer's device has the whole of the oldest batch.
func (s *Session) Acknowledge() {
	s.acknowledged, s.endingAcked = s.inFlight[0].sent, s.inFlight[0].ending
	s.inFlight = slices.Delete(s.inFlight, 0, 1)
}

// Acknowledged returns how many bytes the peer's device has taken.
func (s *Session) Acknowledged() uint64 { return s.acknowledged }

// Ending returns what End has been asked for.
func (s *Session) Ending() Ending { return s.ending }

// idle reports whether no batch awaits acknowledgement.
func (s *Session) idle() bool { return len(s.inFlight) == 0 }

// Delivered reports whether the peer's device has all the data.
func (s *Session) Delivered() bool { return s.acknowledged == s.written }

// Flushed reports whether the peer's device has all the data and the ending.
func (s *Session) Flushed() bool { return s.Delivered() && s.endingAcked == s.ending }

// Finished reports whether the link has no more to do, because either end has disconnected.
func (s *Session) Finished() bool {
	return s.endingAcked == Disconnected || s.peerEnding == Disconnected && s.idle()
}
