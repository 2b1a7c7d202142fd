package upstream

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/message"
)

// maxKept bounds the copy of a body. It is the window that most servers give a new stream, so no more
// than this, and the piece that waits for room, is read for a stream that they never take up.
const maxKept = 64 << 10

// alwaysKept is how much of the copy needs no loan from the client's connection.
const alwaysKept = 4 << 10

var errInterrupted = errors.New("reading the body was interrupted")

var replays = sync.Pool{New: func() any {
	return &replay{arrived: make(chan arrival, 1), wake: make(chan struct{}, 1)}
}}

// A replay is a request's body that can start again, for a server that turns the request away.
//
// A piece is copied only when the next is asked for, so a body that comes whole is never copied. An
// interrupted source is lost for good, so while a rewind is possible a goroutine waits for the source
// in the reader's place, and Interrupt ends only the wait for that goroutine. dropReplay joins it.
type replay struct {
	arrived chan arrival
	wake    chan struct{}
	replayState
}

// replayState is the part of a replay that starts from zero each time.
type replayState struct {
	request     *message.Request
	source      message.Body
	final       atomic.Bool // there will be no rewind
	interrupted atomic.Bool

	// These belong to the body's reader.
	kept     *buffer.Buffer // all that came before latest; nil if nothing did, or if it was let go
	latest   arrival        // lent by the source
	given    int            // how much of kept and latest has been read
	fetching bool           // the goroutine's arrival has yet to be taken
}

// An arrival is the result of one call to a body's Next.
type arrival struct {
	piece []byte
	err   error
}

// addReplay makes r's body a replay, unless it has none or can start again already.
func addReplay(r *message.Request) {
	if _, added := r.Body.(*replay); !added && r.Body != nil && !isHeld(r.Body) {
		p := replays.Get().(*replay)
		p.request, p.source, r.Body = r, r.Body, p
	}
}

// rewindReplay reports whether r's body has started again. Nothing may be reading it.
func rewindReplay(r *message.Request) bool {
	p, added := r.Body.(*replay)
	if !added || p.final.Load() {
		return false
	}
	p.given = 0
	p.interrupted.Store(false)
	return true
}

// dropReplay gives r its own body back. Nothing may be reading it.
func dropReplay(r *message.Request) {
	p, added := r.Body.(*replay)
	if !added {
		return
	}
	if p.fetching {
		p.source.Interrupt()
		<-p.arrived
	}
	p.letGo()
	r.Body, p.replayState = p.source, replayState{}
	replays.Put(p)
}

func (p *replay) Next() ([]byte, error) { return p.take(math.MaxInt) }

func (p *replay) Read(into []byte) (int, error) {
	piece, err := p.take(len(into))
	return copy(into, piece), err
}

func (p *replay) Ready() bool {
	if p.fetching {
		return len(p.unread()) > 0 || len(p.arrived) > 0
	}
	return len(p.unread()) > 0 || p.latest.err != nil || p.source.Ready()
}

func (p *replay) Trailer() *message.Header { return p.source.Trailer() }

func (p *replay) Interrupt() {
	p.interrupted.Store(true)
	select {
	case p.wake <- struct{}{}:
	default:
	}
	if p.final.Load() {
		p.source.Interrupt()
	}
}

func (p *replay) take(limit int) ([]byte, error) {
	if len(p.unread()) == 0 && p.latest.err == nil && !p.advance() {
		return nil, errInterrupted
	}
	piece := p.unread()
	piece = piece[:min(limit, len(piece))]
	if p.given += len(piece); len(p.unread()) > 0 {
		return piece, nil
	}
	return piece, p.latest.err
}

func (p *replay) copied() []byte {
	if p.kept == nil {
		return nil
	}
	return p.kept.B
}

func (p *replay) unread() []byte {
	copied := p.copied()
	if p.given < len(copied) {
		return copied[p.given:]
	}
	return p.latest.piece[p.given-len(copied):]
}

// advance gets the source's next piece. It returns false if it is interrupted.
func (p *replay) advance() bool {
	p.keepLatest()
	// This is read before interrupted, which Interrupt sets first: a wait in the source is never missed.
	final := p.final.Load()
	for !p.interrupted.Load() {
		if !p.fetching && (final || p.source.Ready()) {
			p.latest = p.fetch()
			return true
		}
		if !p.fetching {
			p.fetching = true
			go func() { p.arrived <- p.fetch() }()
		}
		select {
		case p.latest = <-p.arrived:
			p.fetching = false
			return true
		case <-p.wake:
		}
	}
	return false
}

func (p *replay) fetch() (next arrival) {
	next.piece, next.err = p.source.Next()
	return next
}

// keepLatest copies the piece that the source is about to take back, or gives up on rewinding.
func (p *replay) keepLatest() {
	piece, size := p.latest.piece, p.given
	p.latest.piece = nil
	switch {
	case p.final.Load() || size > maxKept || size > cap(p.copied()) && !p.enlarge(size):
		p.final.Store(true)
		p.letGo()
	case len(piece) > 0:
		p.kept.B = append(p.kept.B, piece...)
	}
	p.given = len(p.copied())
}

// enlarge returns false if the other requests of the client's connection have taken all the room.
func (p *replay) enlarge(size int) bool {
	if size > maxKept/4 {
		size = maxKept // a step between would leave one more buffer in a pool
	}
	larger := buffer.Get(size)
	if !p.request.Borrow(message.Copies, loanFor(larger)) {
		larger.Release()
		return false
	}
	p.request.Hold(loanFor(larger))
	larger.B = append(larger.B, p.copied()...)
	p.letGo()
	p.kept = larger
	return true
}

func loanFor(kept *buffer.Buffer) int { return max(cap(kept.B)-alwaysKept, 0) }

func (p *replay) letGo() {
	if p.kept != nil {
		p.request.Repay(message.Copies, loanFor(p.kept))
		p.request.Hold(-loanFor(p.kept))
		p.kept.Release()
		p.kept = nil
	}
}
