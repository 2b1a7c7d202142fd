package fastcgi

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/clock"
)

// lastWriteTime is how long a complete reply waits for the upload's last write to return, which it can overtake.
const lastWriteTime = 100 * time.Millisecond

// An upload is the goroutine that sends a request's body while the reply is read. A nil upload is one
// that was never needed.
type upload struct {
	client          *ClientConn
	out             output
	responseTimeout time.Duration
	done            chan struct{}

	mu       sync.Mutex
	gathered bool // only the last writes are left
	replied  bool // the head has arrived
	err      error
}

func startUpload(c *ClientConn, out output, responseTimeout time.Duration) *upload {
	u := &upload{client: c, out: out, responseTimeout: responseTimeout, done: make(chan struct{})}
	_ = c.conn.SetReadDeadline(time.Time{}) // until the body is sent, it is this goroutine that times out
	go func() {
		defer close(u.done)
		defer u.out.release()
		if u.pump() {
			c.sent()
		} else {
			c.spoiled.Store(true)
		}
		u.startResponseTimeout()
	}()
	return u
}

// pump reports whether it sent the whole body.
func (u *upload) pump() bool {
	for {
		piece, last, err := u.out.nextPiece()
		if err != nil {
			return u.fail(err)
		}
		u.mu.Lock()
		u.gathered = last
		u.mu.Unlock()
		for ; len(piece) > stdinSize; piece = piece[stdinSize:] {
			if u.out.hold(piece[:stdinSize]); !u.flush() {
				return false
			}
		}
		if u.out.hold(piece); last {
			if err := u.out.end(); err != nil {
				return u.fail(err)
			}
		}
		if sent := u.flush(); !sent || last {
			return sent
		}
	}
}

// flush waits for the kernel, so that a server which does not read fills no queue of ours. A server that
// has stopped reading may have answered first, so only a stall ends the exchange from here.
func (u *upload) flush() bool {
	err := u.out.flush()
	if err == nil {
		err = u.out.conn.Flush()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return u.fail(fmt.Errorf("sending the request's body: %w", err))
	}
	return err == nil
}

// fail aborts the exchange, and returns false. php-fpm takes that for the body's end, and runs the script.
func (u *upload) fail(err error) bool {
	u.mu.Lock()
	u.err = err
	u.mu.Unlock()
	u.client.abort()
	return false
}

func (u *upload) startResponseTimeout() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.replied {
		_ = u.out.conn.SetReadDeadline(clock.After(u.responseTimeout)) // the read reports a dead connection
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

// answered tells of the reply's head.
func (u *upload) answered() {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.replied = true
}

// stop returns once the goroutine has ended.
func (u *upload) stop() {
	u.mu.Lock()
	gathered := u.gathered
	u.mu.Unlock()
	if gathered {
		select {
		case <-u.done:
			return
		case <-time.After(lastWriteTime):
		}
	}
	u.client.abort()
	u.out.request.Body.Interrupt()
	<-u.done
}
