package compress

import (
	"slices"
	"sync"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	// maxParked bounds the codecs that wait for clients or for servers.
	maxParked = 64
	// maxParkedEach bounds those of one connection.
	maxParkedEach = 2
)

// A parking keeps the codecs of unfinished replies between their pieces, so that a piece can refer to the
// last. That only improves the ratio, so the one that has waited longest makes room for a newcomer.
type parking struct {
	mu       sync.Mutex
	encoders []*Encoder // those that have a codec parked, the oldest first
	// peers has their connections, so that a search under the lock reads no other worker's memory.
	peers []*message.Peer
}

var parked parking

// park takes a codec that has been flushed.
func (p *parking) park(e *Encoder, c *codec) {
	most := maxParked
	if buffer.Scarce() {
		most /= 8
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	siblings := 0
	for i, peer := range slices.Backward(p.peers) {
		if peer == e.request.Peer {
			if siblings++; siblings == maxParkedEach {
				p.remove(i).release()
				break
			}
		}
	}
	for len(p.encoders) >= most {
		p.remove(0).release()
	}
	e.parked, p.encoders = c, append(p.encoders, e)
	p.peers = append(p.peers, e.request.Peer)
}

// fetch returns the encoder's codec, or nil if that has made room.
func (p *parking) fetch(e *Encoder) *codec {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.parked == nil {
		return nil
	}
	return p.remove(slices.Index(p.encoders, e))
}

func (p *parking) remove(index int) (c *codec) {
	e := p.encoders[index]
	c, e.parked, p.encoders = e.parked, nil, slices.Delete(p.encoders, index, index+1)
	p.peers = slices.Delete(p.peers, index, index+1)
	return c
}
