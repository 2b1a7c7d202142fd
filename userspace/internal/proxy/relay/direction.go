package relay

import (
	"errors"

	"github.com/cutwater/cutwater/internal/stream"
)

// A direction copies one connection's input to the other. One goroutine at a time has it.
type direction struct {
	relay  *relay
	from   stream.Watched
	to     stream.Conn
	copied int64

	// These are set only if it may be parked.
	resume func()
	pieces piecemeal
}

func (d *direction) allowParking() {
	d.resume, d.pieces.Conn = d.carry, d.from.Conn
	d.from.Conn = &d.pieces
}

// park reports whether another goroutine will go on, and may have done so already.
func (d *direction) park() bool { return d.resume != nil && stream.Park(d.pieces.Conn, d.resume) }

// carry copies until the input ends or the direction is parked.
func (d *direction) carry() {
	parked, panicked := false, true
	defer func() {
		if panicked {
			d.relay.abort()
		}
		if !parked {
			d.relay.leave()
		}
	}()
	parked, panicked = d.copy(), false
}

func (d *direction) copy() (parked bool) {
	for !d.park() {
		d.pieces.given = false
		copied, err := d.to.ReadFrom(&d.from)
		d.copied += copied
		if !errors.Is(err, errGiven) {
			d.relay.finish(d.from.Conn, d.to, err)
			return false
		}
	}
	return true
}

var errGiven = errors.New("the piece has been given")

// A piecemeal source ends a ReadFrom after one read or one splice, where that might wait for the next.
type piecemeal struct {
	stream.Conn
	given bool
}

func (p *piecemeal) WaitReadable() error {
	if p.given {
		return errGiven
	}
	p.given = true
	return p.Conn.WaitReadable()
}

// Unwrap implements stream.Wrapper.
func (p *piecemeal) Unwrap() stream.Conn { return p.Conn }
