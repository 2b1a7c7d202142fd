package http2

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/protocols/internal/serving"
	"github.com/cutwater/cutwater/protocols/message"
)

var (
	errUnusable   = fmt.Errorf("%w: the connection is full, going away or closed", message.ErrNotSent)
	errUnsendable = errors.New("the request's method, target or host cannot be written in HTTP/2")
	errUnserved   = errors.New("the server refused the stream or went away before it")
	errWantsHTTP1 = fmt.Errorf("%w: it requires HTTP/1.1", errUnserved)
)

// A ClientConn sends requests over one connection, many at a time. Any goroutine may use it.
type ClientConn struct {
	conn
	scheme string

	limit      int    // on streams
	reserved   int    // slots taken by Reserve that no RoundTrip has claimed
	calls      int    // from RoundTrip until its failure, or the reply's Close
	headLimit  uint32 // the server's MAX_HEADER_LIST_SIZE
	goingAway  bool
	wantsHTTP1 bool
}

var _ message.RoundTripper = (*ClientConn)(nil)

// NewClientConn takes ownership of conn, and waits under ctx for the server's settings. Its requests
// name the scheme, "http" or "https".
func NewClientConn(ctx context.Context, conn net.Conn, scheme string) (*ClientConn, error) {
	c := &ClientConn{scheme: scheme, limit: maxStreams, headLimit: math.MaxUint32}
	c.init(conn, c, http2.ClientPreface, &replyWindows, http2.Setting{ID: http2.SettingEnablePush})
	failed := make(chan error, 1)
	go c.read(failed)
	var err error
	select {
	case <-c.greeted:
		return c, nil
	case err = <-failed:
		select {
		case <-c.greeted: // and then went away, for a reason that the caller may ask for
			return c, nil
		default:
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.Close()
	return nil, fmt.Errorf("waiting for the server's HTTP/2 settings: %w", err)
}

// read is the reading goroutine.
func (c *ClientConn) read(failed chan<- error) {
	err := c.readFrames()
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	c.mu.Lock()
	c.end(err)
	c.mu.Unlock()
	failed <- err
	c.shutDown()
}

// Reserve takes a stream's slot for the RoundTrip that must follow. It returns false if the connection
// is full, going away or dead.
func (c *ClientConn) Reserve() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.hasSlot() {
		return false
	}
	c.reserved++
	return true
}

// MaxStreams returns how many requests the connection carries at once.
func (c *ClientConn) MaxStreams() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.limit
}

// Alive reports whether the connection takes new requests, now or once it has a free slot. One that
// does not closes by itself after its last reply.
func (c *ClientConn) Alive() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.alive()
}

// WantsHTTP1 reports whether the server has turned a request, or the connection, away with
// HTTP_1_1_REQUIRED.
func (c *ClientConn) WantsHTTP1() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wantsHTTP1
}

// Close closes the connection without waiting. Exchanges in progress fail, and their replies must
// still be closed.
func (c *ClientConn) Close() error {
	c.mu.Lock()
	busy := len(c.streams) > 0 || c.out.writing
	if busy {
		c.end(net.ErrClosed)
		c.mu.Unlock()
		return c.socket.Abort()
	}
	c.goingAway = true
	c.mu.Unlock()
	return c.socket.Close() // the reader ends the rest; a half-close before this would cost a TIME-WAIT
}

func (c *ClientConn) alive() bool { return c.err == nil && !c.goingAway }

func (c *ClientConn) hasSlot() bool { return c.alive() && c.reserved+c.calls < c.limit }

// claim turns a reservation, or else a free slot, into a call.
func (c *ClientConn) claim() bool {
	if c.reserved > 0 {
		c.reserved--
	} else if !c.hasSlot() {
		return false
	}
	c.calls++
	return true
}

func (c *ClientConn) callEnded() {
	c.calls--
	c.endIfSpent()
}

func (c *ClientConn) endIfSpent() {
	if c.goingAway && c.calls == 0 {
		c.end(errFinished)
	}
}

// nextStream returns the number for a new stream, and retires a connection that has no other left.
func (c *ClientConn) nextStream() uint32 {
	id := (c.lastStream + 1) | 1
	c.goingAway = id == maxStreamID
	return id
}

func (*ClientConn) timeouts() *message.Timeouts { return &serving.DefaultTimeouts }

func (c *ClientConn) onHead(id uint32, block *section) error {
	if f := c.streams[id]; f != nil {
		if fault := f.owner.(*call).receiveHead(block); fault != nil {
			return c.reject(f, http2.ErrCodeProtocol, fault)
		}
	} else if c.neverOpened(id) {
		return errIdleStream
	}
	return nil
}

// onStrayData ignores the data: any number of our resets may be on their way.
func (*ClientConn) onStrayData(uint32) error { return nil }

func (c *ClientConn) onSetting(setting http2.Setting) error {
	switch {
	case setting.ID == http2.SettingMaxConcurrentStreams:
		c.limit = int(min(setting.Val, maxStreams))
	case setting.ID == http2.SettingMaxHeaderListSize:
		c.headLimit = setting.Val
	case setting.ID == http2.SettingEnablePush && setting.Val != 0:
		return errPush
	}
	return nil
}

func (*ClientConn) wantsBlock(uint32, int) bool { return true }

func (*ClientConn) maxPath() int { return maxPseudoSize }

func (*ClientConn) onPingAck([8]byte) {}

func (c *ClientConn) onGoAway(last uint32, code http2.ErrCode) {
	c.goingAway = true
	cause := errUnserved
	if code == http2.ErrCodeHTTP11Required {
		c.wantsHTTP1, cause = true, errWantsHTTP1
	}
	for id, f := range c.streams {
		if id > last {
			f.fail(cause)
		}
	}
	c.endIfSpent()
}

func (c *ClientConn) onFailure(f *flow, cause error) error {
	switch {
	case f.owner.(*call).heads > 0:
	case cause == peerReset(http2.ErrCodeRefusedStream): //nolint:errorlint // a wrapped one is not this stream's
		return errUnserved
	case cause == peerReset(http2.ErrCodeHTTP11Required): //nolint:errorlint // as above
		c.wantsHTTP1 = true
		return errWantsHTTP1
	case c.err != nil:
		return fmt.Errorf("%w: %w", message.ErrNoReply, cause)
	}
	return cause
}
