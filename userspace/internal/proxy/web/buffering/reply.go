package buffering

import (
	"errors"
	"io"
	"math"
	"net"
	"sync"

	"github.com/cutwater/cutwater/protocols/message"
)

// maxSegment is where one spool of a reply ends and the next begins. Room comes back a spool at a time,
// so this is how far the reader must get before a server that has filled the room can go on.
const maxSegment = 4 << 20

var errNoSwitch = errors.New("the reply did not switch protocols")

// A readAhead is a reply that a goroutine takes from its server as fast as it comes. That goroutine
// fills one spool while the reader drains another. A reader that has caught up takes the one that is
// being filled, so no byte waits for a later one. Without room, the server goes at the reader's pace.
type readAhead struct {
	head  message.Response // a copy, since the source is closed as soon as it ends
	claim claim            // empty, for each new spool

	// These belong to the reader.
	draining *spool
	started  bool
	running  sync.WaitGroup

	mu          sync.Mutex
	changed     sync.Cond
	source      message.Reply // nil once the goroutine is done with it
	full        []*spool      // the oldest first
	filling     *spool
	lent        bool  // a spool has borrowed the source's piece
	err         error // how the source ended
	trailer     message.Header
	interrupted bool
}

func newReadAhead(source message.Reply, c claim) *readAhead {
	a := &readAhead{source: source, claim: c, draining: &spool{claim: c}, filling: &spool{claim: c}}
	a.changed.L = &a.mu
	head := source.Head()
	a.head.Status, a.head.Length, a.head.Reason = head.Status, head.Length, a.head.Header.Keep(head.Reason)
	copyFields(&a.head.Header, &head.Header)
	return a
}

func copyFields(to, from *message.Header) {
	for _, field := range from.Fields {
		to.Fields = append(to.Fields, message.Field{Name: to.Keep(field.Name), Value: to.Keep(field.Value)})
	}
}

// start waits for the first read, so that a reply that nobody wants is left alone.
func (a *readAhead) start() {
	if !a.started {
		a.started = true
		a.running.Go(a.fill)
	}
}

func (a *readAhead) fill() {
	source := a.source
	var err error
	for err == nil {
		var piece []byte
		if piece, err = source.Next(); !a.add(piece) {
			err = errInterrupted
		}
	}
	a.mu.Lock()
	if trailer := source.Trailer(); trailer != nil {
		copyFields(&a.trailer, trailer)
	}
	a.source, a.err = nil, err
	a.changed.Broadcast()
	// After an interruption the reader may still be using a lent piece.
	for a.lent {
		a.changed.Wait()
	}
	a.mu.Unlock()
	source.Close()
}

// add returns once the source may take the piece back, or false if the reader has given up.
func (a *readAhead) add(piece []byte) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.filling.size >= maxSegment {
		a.full = append(a.full, a.filling)
		a.filling = &spool{claim: a.claim, bulky: true}
	}
	for !a.interrupted && a.filling.write(piece) != nil {
		if !a.hasBytes() {
			a.filling.borrow(piece)
			a.lent = true
			break
		}
		a.changed.Wait()
	}
	a.changed.Broadcast()
	for a.lent && !a.interrupted {
		a.changed.Wait()
	}
	return !a.interrupted
}

func (a *readAhead) Head() *message.Response { return &a.head }

func (a *readAhead) Next() ([]byte, error) { return a.next(math.MaxInt) }

func (a *readAhead) Read(p []byte) (int, error) {
	piece, err := a.next(len(p))
	return copy(p, piece), err
}

func (a *readAhead) next(limit int) ([]byte, error) {
	a.start()
	if a.draining.drained() {
		if err := a.swap(); err != nil {
			return nil, err
		}
	}
	return a.draining.next(limit)
}

// swap waits for bytes to drain. The source's end comes after all that it gave.
func (a *readAhead) swap() error {
	repaid := a.draining.borrowed != nil
	a.draining.release()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lent = a.lent && !repaid
	a.changed.Broadcast()
	for !a.isReady() {
		a.changed.Wait()
	}
	switch {
	case a.interrupted:
		return errInterrupted
	case len(a.full) > 0:
		a.draining, a.full = a.full[0], a.full[1:]
	case a.filling.size > 0:
		a.draining, a.filling = a.filling, a.draining
	default:
		return a.err
	}
	return nil
}

// hasBytes and isReady need the lock.
func (a *readAhead) hasBytes() bool { return len(a.full) > 0 || a.filling.size > 0 }
func (a *readAhead) isReady() bool  { return a.hasBytes() || a.err != nil || a.interrupted }

func (a *readAhead) Ready() bool {
	a.start()
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.draining.drained() || a.isReady()
}

func (a *readAhead) Trailer() *message.Header {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != io.EOF || len(a.trailer.Fields) == 0 { //nolint:errorlint // an error that wraps io.EOF is no clean end
		return nil
	}
	return &a.trailer
}

// Interrupt leaves a reply whose source has ended to be read to its end, since that never waits.
func (a *readAhead) Interrupt() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.source != nil {
		a.interrupted = true
		a.source.Interrupt()
		a.changed.Broadcast()
	}
}

func (*readAhead) Takeover() (net.Conn, error) { return nil, errNoSwitch }

func (a *readAhead) Close() error {
	if !a.started {
		return a.source.Close()
	}
	a.Interrupt()
	a.mu.Lock()
	a.lent = false
	a.changed.Broadcast()
	a.mu.Unlock()
	a.running.Wait()
	for _, s := range append(a.full, a.draining, a.filling) {
		s.release()
	}
	return nil
}
