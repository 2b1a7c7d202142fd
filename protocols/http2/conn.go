package http2

import (
	"errors"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

// What the protocol fixes, or starts with.
const (
	frameHeaderSize = 9
	maxFrameSize    = 16 << 10
	tableSize       = 4 << 10
	initialWindow   = 1<<16 - 1
	maxWindow       = math.MaxInt32
	maxStreamID     = math.MaxInt32
)

const (
	maxStreams = 100
	// lingerTime and lingerSize bound the input that is discarded so that a reset does not destroy the
	// last frames. lingerTime also bounds sending them after a failure.
	lingerTime = 2 * time.Second
	lingerSize = 1 << 20
)

// A side is what tells a server's connection from a client's. It is called with the lock held.
type side interface {
	timeouts() *message.Timeouts
	// maxPath is asked without the lock.
	maxPath() int
	// wantsBlock is asked, without the lock, whether the fields of a large header block are of any use.
	wantsBlock(id uint32, encodedSize int) bool
	// onHead takes a header block for a stream that is not open, or has had no final head yet.
	onHead(id uint32, block *section) error
	// onStrayData takes DATA for a stream that has closed.
	onStrayData(id uint32) error
	onSetting(setting http2.Setting) error
	onPingAck(data [8]byte)
	onGoAway(last uint32, code http2.ErrCode)
	// onFailure is told that a stream has failed. It returns what the stream's user is to be told.
	onFailure(f *flow, cause error) error
}

// A conn is what both sides of HTTP/2 have in common: frames, windows and open streams.
//
// Its lock is taken before a request's on a server, and after it on a client. Methods of the types in
// this package that are not exported need the lock, unless they say otherwise.
type conn struct {
	socket  stream.Conn
	side    side
	windows *windowSizes
	tasks   stream.Runner
	greeted chan struct{} // closed by the peer's first SETTINGS

	// These belong to the goroutine that reads, as does the Framer's reading half.
	in      input
	decoder decoder
	timed   bool // the header timeout is running

	mu         sync.Mutex
	framer     *http2.Framer
	out        output
	streams    map[uint32]*flow // open or half-closed
	lastStream uint32           // the highest that was opened
	lastServed uint32           // the highest that a GOAWAY of ours may name
	blocked    []*flow          // waiting for sendWindow or for room in out
	waits      waits
	sendWindow int64
	peerWindow int64 // what a new stream may send
	inflow     inflow
	arrived    int64 // bytes of DATA
	allowances allowances
	err        error // why the connection is over
	// replyInFlight says that a reply was the last thing sent. Its reader may be slow, and the window
	// updates that it still sends would make a closed socket reset the rest.
	replyInFlight bool
}

// init queues the preface and our settings. It takes the lock.
func (c *conn) init(socket net.Conn, owner side, preface string, windows *windowSizes, setting http2.Setting) {
	c.socket, c.side, c.windows = stream.From(socket), owner, windows
	c.tasks = runnerFor(c.socket)
	c.greeted, c.streams = make(chan struct{}), map[uint32]*flow{}
	c.in.conn, c.out = c.socket, output{conn: c, closed: make(chan struct{})}
	c.out.task = c.out.run
	c.sendWindow, c.peerWindow, c.inflow.left = initialWindow, initialWindow, windows.ofConnection()
	c.decoder.limit = tableSize
	c.framer = http2.NewFramer(&c.out, &c.in)
	c.framer.SetMaxReadFrameSize(maxFrameSize)

	c.mu.Lock()
	defer c.mu.Unlock()
	// Here and elsewhere the Framer's error is dropped: it is given valid frames, and only queues them.
	_, _ = c.out.Write([]byte(preface))
	_ = c.framer.WriteSettings(setting,
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: uint32(windows.first)},
		http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: uint32(advertisedHeaderSize + pathExcess(c.side.maxPath()))})
	_ = c.framer.WriteWindowUpdate(0, uint32(c.inflow.left-initialWindow))
}

// neverOpened reports whether a stream is idle. Without push, all even ones are.
func (c *conn) neverOpened(id uint32) bool { return id > c.lastStream || id%2 == 0 }

// end fails every stream, and has what is queued sent as the last. The first cause stays.
func (c *conn) end(cause error) {
	if c.err != nil {
		return
	}
	if fault, ok := errors.AsType[*breach](cause); ok {
		_ = c.framer.WriteGoAway(min(c.lastStream, c.lastServed), fault.code, []byte(fault.reason))
	}
	patience := lingerTime
	if errors.Is(cause, errFinished) {
		patience = c.side.timeouts().Stall
	}
	_ = c.socket.SetWriteDeadline(clock.After(patience)) // the write reports a dead connection
	c.err = cause
	for _, f := range c.streams {
		f.fail(cause)
	}
	c.wakeBlocked()
	c.waits.stop()
	c.out.schedule()
}

// shutDown is the reading goroutine's last act, after end and without the lock. It returns once the
// socket is closed.
func (c *conn) shutDown() {
	<-c.out.closed
	c.in.discard(lingerSize)
	c.in.release()
	c.socket.Close()
	c.stopTasks()
}

func (c *conn) block(f *flow) { f.blocked, c.blocked = true, append(c.blocked, f) }

// unblock is for a flow that something else has woken.
func (c *conn) unblock(f *flow) {
	if f.blocked {
		place := slices.Index(c.blocked, f)
		f.blocked, c.blocked = false, slices.Delete(c.blocked, place, place+1)
	}
}

func (c *conn) wakeBlocked() {
	for _, f := range c.blocked {
		f.blocked = false
		f.sendable.open()
	}
	clear(c.blocked)
	c.blocked = c.blocked[:0]
}
