package http1

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	// continueTimeout is how long a body waits for a 100 that the server may not know to send.
	continueTimeout = time.Second
	// lastWriteTime is how long a complete reply waits for the upload's last write to return, which
	// it can overtake.
	lastWriteTime = 100 * time.Millisecond
	// writeAhead is how much a connection accepts beyond what the kernel takes.
	writeAhead = 2 * bulkSize
)

// An upload is the goroutine that sends a request's body while the reply is read. It owns the
// connection's output until stop returns. A nil upload is one that was never needed.
type upload struct {
	conn            *ClientConn
	responseTimeout time.Duration
	permission      chan bool // the first value decides whether an expected body is sent
	done            chan struct{}
	span            stream.Span // here, so that offering one allocates nothing
	ahead           bool        // writeAhead has been borrowed

	mu       sync.Mutex
	reading  bool // the body has been asked for
	gathered bool // only the last write is left
	replied  bool // the final head has arrived
	stopped  bool
	err      error
}

// startUpload sends what the output holds and then, unless that is the whole request, the body.
func startUpload(c *ClientConn, whole bool, responseTimeout time.Duration) *upload {
	u := &upload{
		conn: c, responseTimeout: responseTimeout, gathered: whole,
		permission: make(chan bool, 1), done: make(chan struct{}),
	}
	_ = c.in.conn.SetReadDeadline(time.Time{}) // until the body is sent, it is this goroutine that times out
	go func() {
		defer close(u.done)
		defer u.repay()
		if whole && u.check(c.out.flush()) || !whole && u.permitted() && u.pump() {
			u.startResponseTimeout()
		} else {
			c.spoiled.Store(true)
		}
	}()
	return u
}

func (u *upload) repay() {
	if u.ahead {
		u.conn.out.request.Repay(message.Copies, writeAhead)
	}
}

func (u *upload) permitted() bool {
	if u.conn.out.request.ExpectsContinue {
		timer := time.NewTimer(continueTimeout)
		defer timer.Stop()
		select {
		case wanted := <-u.permission:
			if !wanted {
				return false
			}
		case <-timer.C:
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.reading = !u.stopped
	return u.reading
}

// pump reports whether it sent the whole body.
func (u *upload) pump() bool {
	out := &u.conn.out
	body := out.request.Body
	for {
		if !body.Ready() && !u.check(out.flush()) {
			return false
		}
		piece, last, err := u.conn.nextPiece()
		if err != nil {
			return u.fail(err)
		}
		if last {
			return u.sendLast(piece)
		}
		// Small pieces that have arrived together leave together.
		if out.size()+len(piece) < smallBody && body.Ready() {
			out.add(piece)
		} else if !u.check(u.send(piece)) || !u.check(stream.OfferSpan(body, u)) {
			return false
		}
	}
}

// send lets pieces queue in the connection only if the request can borrow the room. Otherwise a client
// with a hundred uploads to a server that does not read would fill a hundred queues.
func (u *upload) send(piece []byte) error {
	out := &u.conn.out
	u.ahead = u.ahead || out.request.Borrow(message.Copies, writeAhead)
	if err := out.send(piece); err != nil || u.ahead {
		return err
	}
	return out.conn.Flush()
}

func (u *upload) sendLast(piece []byte) bool {
	u.mu.Lock()
	u.gathered = true
	u.mu.Unlock()
	out := &u.conn.out
	if !u.check(out.send(piece)) {
		return false
	}
	if err := out.end(out.request.Body.Trailer()); err != nil {
		return u.fail(err)
	}
	return u.check(out.flush())
}

// check reports whether a write succeeded. A server that has stopped reading may have answered
// first, so only a stall ends the exchange from here.
func (u *upload) check(err error) bool {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return u.fail(fmt.Errorf("sending the request's body: %w", err))
	}
	if err != nil {
		u.startResponseTimeout()
	}
	return err == nil
}

// fail aborts the exchange, so that the server never takes the body for complete. It returns false.
func (u *upload) fail(err error) bool {
	u.mu.Lock()
	u.err = err
	u.mu.Unlock()
	u.conn.abort()
	return false
}

func (u *upload) startResponseTimeout() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.replied {
		_ = u.conn.in.conn.SetReadDeadline(clock.After(u.responseTimeout)) // the read reports a dead connection
	}
}

func (u *upload) failure() error {
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.err
}

// proceed ends the wait for a 100.
func (u *upload) proceed(wanted bool) {
	if u == nil {
		return
	}
	select {
	case u.permission <- wanted:
	default:
	}
}

// answered tells of the final head. A server that accepts a request without a 100 still wants its body.
func (u *upload) answered(status int) {
	if u == nil {
		return
	}
	u.mu.Lock()
	u.replied = true
	u.mu.Unlock()
	u.proceed(status < http.StatusMultipleChoices)
}

// wait lets the goroutine finish, and reports whether it sent the whole body.
func (u *upload) wait() bool {
	if u == nil {
		return true
	}
	<-u.done
	return !u.conn.spoiled.Load()
}

// stop returns once the goroutine has ended. A body that was never asked for stays usable.
func (u *upload) stop() {
	u.mu.Lock()
	u.stopped = true
	reading, gathered := u.reading, u.gathered
	u.mu.Unlock()
	if gathered {
		select {
		case <-u.done:
			return
		case <-time.After(lastWriteTime):
		}
	}
	u.conn.abort()
	u.proceed(false)
	if reading {
		u.conn.out.request.Body.Interrupt()
	}
	<-u.done
}
