package stall

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// pace is the mean time that a client waits before it replaces a connection or a stream.
const pace = time.Second

// A Crowd is stalled clients. They leave when the test ends, if not before.
type Crowd struct {
	ctx      context.Context
	cancel   context.CancelFunc
	returns  bool
	running  sync.WaitGroup
	waiting  atomic.Int64 // clients that have neither made their demands nor been cut off
	outcomes []*outcome
}

type outcome struct {
	name          string
	begun, cutOff atomic.Int64
	lastCause     atomic.Pointer[error]
}

// NewCrowd makes an empty crowd whose clients make their demands once.
func NewCrowd(t rig.T) *Crowd {
	c := &Crowd{}
	c.ctx, c.cancel = context.WithCancel(t.Context())
	t.Cleanup(c.Leave)
	return c
}

// NewReturningCrowd makes an empty crowd whose clients replace the connections and streams that they lose.
func NewReturningCrowd(t rig.T) *Crowd {
	c := NewCrowd(t)
	c.returns = true
	return c
}

// Add starts one connection of that kind for each visitor.
func (c *Crowd) Add(kind Kind, visitors ...Visitor) {
	counts := &outcome{name: kind.Name}
	c.outcomes = append(c.outcomes, counts)
	for _, visitor := range visitors {
		visitor.Host = visitor.Host.Narrow()
		c.waiting.Add(1)
		c.running.Go(func() { c.attend(kind, visitor, counts) })
	}
}

func (c *Crowd) attend(kind Kind, visitor Visitor, counts *outcome) {
	arrived := sync.OnceFunc(func() { c.waiting.Add(-1) })
	for {
		ctx, hangUp := context.WithCancel(c.ctx)
		err := kind.run(&client{visitor, ctx, c.returns, func() { counts.begun.Add(1); arrived() }})
		hangUp()
		if c.ctx.Err() != nil {
			return
		}
		counts.cutOff.Add(1)
		counts.lastCause.Store(&err)
		arrived()
		if !c.returns || sleep(c.ctx, pace/2+rand.N(pace)) != nil {
			return
		}
	}
}

// Arrived reports whether every client has made its demands or been cut off.
func (c *Crowd) Arrived() bool { return c.waiting.Load() == 0 }

// CutOff counts the connections that were lost.
func (c *Crowd) CutOff() (total int) {
	for _, counts := range c.outcomes {
		total += int(counts.cutOff.Load())
	}
	return total
}

// Leave resets every connection.
func (c *Crowd) Leave() {
	c.cancel()
	c.running.Wait()
}

func (c *Crowd) String() string {
	var text strings.Builder
	for _, counts := range c.outcomes {
		fmt.Fprintf(&text, "\n%-16s %6d begun %6d cut off", counts.name, counts.begun.Load(), counts.cutOff.Load())
		if cause := counts.lastCause.Load(); cause != nil {
			fmt.Fprintf(&text, ", last by: %v", *cause)
		}
	}
	return text.String()
}

// A client is one visit. Its connections are reset when its context ends.
type client struct {
	Visitor
	ctx     context.Context
	returns bool
	begun   func() // says that the demands are made
}

// dialing bounds the threads of this process, since a dial inside a namespace keeps one to itself.
var dialing = make(chan struct{}, 64)

func (c *client) connect(address string) (*net.TCPConn, error) {
	select {
	case dialing <- struct{}{}:
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
	conn, err := c.Dial(address)
	<-dialing
	if err != nil {
		return nil, err
	}
	context.AfterFunc(c.ctx, func() { conn.Close() })
	socket := conn.(*net.TCPConn)
	return socket, socket.SetLinger(0)
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}

var errHungUp = errors.New("the peer hung up")

// awaitHangUp reads nothing, and returns when either side ends the connection.
func awaitHangUp(conn *net.TCPConn) error {
	socket, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	err = socket.Read(func(fd uintptr) bool {
		for {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return ready != 0
			}
		}
	})
	if err != nil {
		return err
	}
	return errHungUp
}
