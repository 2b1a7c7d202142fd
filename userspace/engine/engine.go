// Package engine serves net.Listener and net.Conn from workers that batch their sockets' reads and
// writes into io_uring.
//
// Each connection belongs to one worker. Read and Write only copy to and from pooled buffers; the
// worker moves those through the kernel, for all its connections at once, and wakes whoever waits.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/capacity"
	"github.com/cutwater/cutwater/userspace/engine/internal/resolver"
)

const maxWorkers = capacity.Workers

// Options configure an Engine. The zero value is ready for use.
type Options struct {
	// Workers is at most 1,024. Zero means GOMAXPROCS.
	Workers int
	// Driver is Auto if empty.
	Driver Driver
	// BusyPoll is how long a worker spins after its last work, before it sleeps.
	BusyPoll time.Duration
	// Logger hears of panics, pauses and fallbacks. Nil means slog.Default.
	Logger *slog.Logger
	// BeforeAccept, if set, pauses accepting by returning an error. It must not wait or use the engine.
	BeforeAccept func() error
	// BeforeDial, if set, may wait for a descriptor, and fails the dial by returning an error.
	BeforeDial func(context.Context) error
	// Opened, if set, is given each new socket's descriptor. It must not wait or use the engine.
	Opened func(descriptor int)

	resolver *net.Resolver // answers the dialer's cache of names; nil, the system's, outside tests
}

// Stats describe an Engine at one moment.
type Stats struct {
	// Driver is IOUring, or Epoll if that was asked for or any worker has fallen back to it.
	Driver Driver
	// Fallback says why io_uring is not used although it was wanted.
	Fallback string
	// Workers leaves out those that are retiring.
	Workers int
	// Engaged counts those of them that take new connections; see Engine.Scale.
	Engaged int
	// Connections counts those that hold a descriptor, accepted or dialed.
	Connections int
	// Accepted, AcceptPauses and Panics count from the start.
	Accepted, AcceptPauses, Panics uint64
}

// An Engine is a set of workers. Its methods may be called from any goroutine.
type Engine struct {
	options Options
	names   *resolver.Cache
	// ctx is the parent of the connections' contexts.
	ctx    context.Context
	cancel context.CancelFunc
	// stallLimit is how long a closing connection may go without progress.
	stallLimit time.Duration

	active     atomic.Pointer[[]*worker] // those that are not retiring; replaced under mutex
	maxEngaged atomic.Int32              // how many of them take new connections
	unscaled   atomic.Int32              // GOMAXPROCS before the scaler took it over; zero unless it has
	idle       atomic.Bool               // the scaler waits for traffic
	traffic    chan struct{}
	fallback   atomic.Pointer[string]
	pause      atomic.Pointer[chan struct{}] // nil unless paused
	_          [64]byte                      // each turn reads that, and each connection writes what follows

	rotation             atomic.Uint32
	acceptPauses, panics atomic.Uint64

	serving sync.WaitGroup // listeners that accept, Serve's handlers, and accepted connections until Close
	loops   sync.WaitGroup

	mutex     sync.Mutex
	workers   map[*worker]struct{} // retiring ones too
	listeners map[*Listener]struct{}
	watchLoad func(worker, connections int)
	accepted  uint64 // by workers that have stopped
	stopping  bool

	scaling sync.Mutex // comes before mutex
	scaler  *scaler
}

// New starts an engine, which runs until Shutdown.
func New(options Options) (*Engine, error) {
	if !slices.Contains([]Driver{"", Auto, IOUring, Epoll}, options.Driver) {
		return nil, fmt.Errorf("engine: unknown driver %q: choose auto, io_uring or epoll", options.Driver)
	}
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	if options.BeforeAccept == nil {
		options.BeforeAccept = func() error { return nil }
	}
	if options.BeforeDial == nil {
		options.BeforeDial = func(context.Context) error { return nil }
	}
	if options.Opened == nil {
		options.Opened = func(int) {}
	}
	e := &Engine{
		options:    options,
		names:      resolver.New(options.resolver),
		stallLimit: 30 * time.Second,
		traffic:    make(chan struct{}, 1),
		workers:    map[*worker]struct{}{},
		listeners:  map[*Listener]struct{}{},
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.active.Store(new([]*worker))
	e.maxEngaged.Store(maxWorkers)
	if err := e.Resize(options.Workers); err != nil {
		_ = e.Shutdown(context.Background())
		return nil, err
	}
	return e, nil
}

// Resize changes the number of workers; zero means GOMAXPROCS, as it was before any scaling. No socket closes: a
// retiring worker finishes its own connections, and new ones go to the others. A failure changes nothing.
func (e *Engine) Resize(workers int) error {
	if workers < 0 || workers > maxWorkers {
		return fmt.Errorf("engine: cannot run %d workers: choose from 1 to %d", workers, maxWorkers)
	}
	if workers == 0 {
		workers = min(cmp.Or(int(e.unscaled.Load()), runtime.GOMAXPROCS(0)), maxWorkers)
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.stopping {
		return net.ErrClosed
	}
	old := *e.active.Load()
	kept := min(workers, len(old))
	active := slices.Clone(old[:kept])
	for len(active) < workers {
		w, err := e.startWorker(len(active))
		if err != nil {
			retire(active[kept:])
			return fmt.Errorf("engine: start a worker: %w", err)
		}
		active = append(active, w)
	}
	for _, w := range active[kept:] {
		w.reportLoadTo(e.watchLoad)
	}
	e.active.Store(&active)
	retire(old[kept:])
	e.findWatchers()
	return nil
}

// findWatchers shares the listening sockets out among the workers. It needs the engine's mutex.
func (e *Engine) findWatchers() {
	for l := range e.listeners {
		l.mutex.Lock()
		l.findWatchers()
		l.mutex.Unlock()
	}
}

// startWorker needs the engine's mutex.
func (e *Engine) startWorker(index int) (*worker, error) {
	w, err := newWorker(e, index)
	if err != nil {
		return nil, err
	}
	e.workers[w] = struct{}{}
	e.loops.Go(func() {
		w.run()
		e.mutex.Lock()
		defer e.mutex.Unlock()
		delete(e.workers, w)
		e.accepted += w.accepted.Load()
	})
	return w, nil
}

// place gives a new connection to the worker that its index selects. If it fails, it closes the socket.
func (e *Engine) place(c *Conn, index int) error {
	e.options.Opened(int(c.socket))
	if buffer.Scarce() {
		c.narrow()
	}
	for {
		active := *e.active.Load()
		if len(active) == 0 {
			closeSocket(c.socket)
			return net.ErrClosed
		}
		added, err := active[index%len(active)].add(c)
		if err != nil {
			closeSocket(c.socket)
		}
		if added || err != nil {
			return err
		}
	}
}

// anyIndex selects each engaged worker in turn.
func (e *Engine) anyIndex() int { return int(e.rotation.Add(1)) % max(len(e.engaged()), 1) }

type workerKey struct{}

// WorkerIndex returns the index of the worker that ctx descends from (see Conn.Context), or 0. After
// Resize, a retiring worker's index is beyond the new count. After Scale, a connection's index can change.
func WorkerIndex(ctx context.Context) int {
	index, _ := ctx.Value(workerKey{}).(int)
	return index
}

// Stats returns the current figures.
func (e *Engine) Stats() Stats {
	stats := Stats{
		Driver:       IOUring,
		Workers:      len(*e.active.Load()),
		Engaged:      len(e.engaged()),
		AcceptPauses: e.acceptPauses.Load(),
		Panics:       e.panics.Load(),
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	stats.Accepted = e.accepted
	for w := range e.workers {
		stats.Connections += int(w.descriptors.Load())
		stats.Accepted += w.accepted.Load()
	}
	if reason := e.fallback.Load(); reason != nil {
		stats.Fallback = *reason
	}
	if stats.Fallback != "" || e.options.Driver == Epoll {
		stats.Driver = Epoll
	}
	return stats
}

// contain is deferred around users' code, so that a panic ends only its connection.
func (e *Engine) contain(c *Conn) {
	if value := recover(); value != nil {
		e.options.Logger.Error("a panic ended a connection",
			"peer", c.RemoteAddr().String(), "panic", value, "stack", string(debug.Stack()))
		e.panics.Add(1)
		_ = c.endOnce((*Conn).cut) // Abort would call its OnPeerGone function, which may be what panicked.
	}
}

// Shutdown closes the listeners, waits for handlers to return and accepted connections to close,
// then closes the dialed ones; until then, dialing works. If ctx ends first, it aborts every
// connection, cancels their contexts and returns ctx's error. Either way it returns only when all
// handlers and workers have, so a handler must not call it.
func (e *Engine) Shutdown(ctx context.Context) error {
	e.mutex.Lock()
	e.stopping = true
	listeners := slices.Collect(maps.Keys(e.listeners))
	e.mutex.Unlock()
	for _, l := range listeners {
		_ = l.Close()
	}

	aborted := make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		defer close(aborted)
		e.endConnections((*Conn).cut)
	})
	e.serving.Wait()
	e.endConnections((*Conn).close)
	e.loops.Wait()
	_ = e.Scale(nil) // Only settings can be refused.
	e.names.Close()
	if disarm() {
		return nil
	}
	<-aborted
	return ctx.Err()
}

// endConnections retires every worker, and applies end to each connection under its worker's mutex.
func (e *Engine) endConnections(end func(*Conn)) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	active := e.active.Swap(new([]*worker))
	retire(*active)
	for w := range e.workers {
		w.mutex.Lock()
		for c := range w.connections.all() {
			end(c)
		}
		w.mutex.Unlock()
	}
	e.cancel()
}
