package budget

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

const (
	// The next round comes before memory that fills at fastestGrowth bytes a second could run out.
	fastestGrowth = 1 << 30
	shortestPause = 10 * time.Millisecond
	longestPause  = time.Second
	// overrun is the percentage of the budget that may be taken, garbage included, before all else waits.
	overrun = 140
	// A census is slow if it takes longer than slowRound, and slowEntry for each descriptor.
	slowRound = 100 * time.Millisecond
	slowEntry = 10 * time.Microsecond

	// controlReserve is the descriptors that are kept for commands, the metrics, names and ACME.
	// Files that are being opened as the others run out borrow some of them for a moment.
	controlReserve = 256
	// A small limit spares only a sixteenth, or leastReserve.
	leastReserve = 32
)

// A Process is what a Keeper needs beyond the ledger.
type Process interface {
	// AppendConnections adds an entry for each client's connection, and for any other that is leaving.
	AppendConnections([]Entry) []Entry
	// SocketMemory returns what the kernel keeps for the process's connections.
	SocketMemory() int
	// CloseIdle closes the connections to upstreams that no request is using.
	CloseIdle()
	// Pause keeps clients from giving the process more to hold, until resume is called.
	Pause() (resume func())
}

// A Keeper measures a process in rounds, and relieves it when it nears a limit.
type Keeper struct {
	budget      *Budget
	process     Process
	memory      resource
	descriptors resource
	sockets     socketGauge
	collector   *collector
	listening   atomic.Int64
	goLimit     int // as last set
	inSockets   int // in the last round
	left        int // the memory that the census had after the last shedding
	kept        int // what was alive after the last overrun: shedding cannot free that
	recounted   time.Time
	refused     uint64 // by then

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Keep starts a keeper, of which a process has one. The caller must configure it, and close it.
func (b *Budget) Keep(process Process, logger *slog.Logger) *Keeper {
	ctx, stop := context.WithCancel(context.Background())
	k := &Keeper{
		budget: b, process: process, collector: &collector{wanted: make(chan struct{}, 1)}, stop: stop,
		memory:      resource{name: "memory", measure: byMemory, logger: logger},
		descriptors: resource{name: "descriptors", measure: byDescriptors, logger: logger},
	}
	k.Configure(DefaultMemory(), 0)
	k.running.Go(func() { k.collector.run(ctx) })
	k.running.Go(func() { k.run(ctx) })
	return k
}

// Configure sets the budget in bytes, and the number of listening sockets: a reload passes each anew.
func (k *Keeper) Configure(memory, listening int) {
	k.memory.capacity.Store(int64(memory))
	k.listening.Store(int64(listening))
	k.guardDescriptors()
}

// Close ends the rounds.
func (k *Keeper) Close() {
	k.stop()
	k.running.Wait()
}

// guardDescriptors reads the limit anew, since an operator may raise it while the process runs.
func (k *Keeper) guardDescriptors() {
	limit := descriptors.Limit()
	reserve := min(max(limit/16, leastReserve), controlReserve) + 2*int(k.listening.Load())
	capacity := limit - min(reserve, limit/4)
	k.descriptors.capacity.Store(int64(capacity))
	descriptors.Guard(k.descriptors.mark(crowded), capacity)
}

func (k *Keeper) run(ctx context.Context) {
	for {
		start := time.Now()
		pause := k.round()
		// A census of many connections takes a while, and others need the processor too.
		rest := max(shortestPause, min(2*time.Since(start), timeToFill(k.memory.mark(25))))
		if !sleep(ctx, rest, nil) || pause > rest && !sleep(ctx, pause-rest, descriptors.Alarms()) {
			return
		}
	}
}

// round returns how long the next may wait.
func (k *Keeper) round() time.Duration {
	alive, footprint := goMemory()
	k.kept = min(k.kept, alive)
	room := max(k.memory.mark(100), k.kept)/100*overrun - footprint - k.inSockets
	defer k.pauseAfter(k.patience(room))()
	k.guardDescriptors()
	k.limitGo(alive)
	if room <= 0 { // The collector has fallen behind, so what it last found says little.
		collect()
		alive, _ = goMemory()
	}
	k.inSockets = k.socketsBeside(alive)
	measured := alive + k.inSockets
	scarce, tight := measured > k.memory.mark(narrowing), k.descriptorsAreTight()
	if scarce || tight || buffer.Scarce() {
		k.collector.request()
	}
	if scarce != buffer.Scarce() {
		buffer.SetScarce(scarce)
	}
	if tight {
		k.process.CloseIdle()
	}
	k.relieve(measured, room <= 0, tight && wantedDescriptors() > k.descriptors.mark(shedding))
	if room <= 0 {
		collect()
		k.kept, _ = goMemory()
	}
	if tight {
		return shortestPause
	}
	return min(timeToFill(k.memory.mark(shedding)-measured), longestPause)
}

func timeToFill(bytes int) time.Duration {
	return time.Duration(float64(bytes) / fastestGrowth * float64(time.Second))
}

// patience is how long a round may take while clients are served. Under overload the keeper waits for
// locks and processors behind the very work that it should end.
func (k *Keeper) patience(room int) time.Duration {
	if descriptors.Tight() {
		return min(timeToFill(room), slowRound+slowEntry*time.Duration(k.descriptors.mark(100)))
	}
	return timeToFill(room)
}

// pauseAfter pauses the process unless end is called in time.
func (k *Keeper) pauseAfter(patience time.Duration) (end func()) {
	resume := make(chan func(), 1)
	timer := time.AfterFunc(patience, func() { resume <- k.process.Pause() })
	return func() {
		if !timer.Stop() {
			(<-resume)()
		}
	}
}

func (k *Keeper) limitGo(alive int) {
	if limit := goLimit(k.memory.mark(100), alive); limit != k.goLimit && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(limit))
		k.goLimit = limit
	}
}

func (k *Keeper) socketMemory() int {
	return k.sockets.read(k.process.SocketMemory, timeToFill(k.memory.mark(100)))
}

// socketsBeside is zero if they cannot matter.
func (k *Keeper) socketsBeside(alive int) int {
	if alive+hostSocketMemory() > k.memory.mark(narrowing) {
		return k.socketMemory()
	}
	return 0
}

func (k *Keeper) descriptorsAreTight() bool {
	if descriptors.Tight() && wantedDescriptors() < k.descriptors.mark(crowded) {
		descriptors.Relax()
	}
	return descriptors.Tight()
}

func openDescriptors() int {
	self, _ := procfs.Self() // counting reports that
	open, err := self.FileDescriptorsLen()
	if descriptors.Exhausted(err) { // before Linux 6.2, counting takes one
		return descriptors.Limit()
	}
	return open
}

func wantedDescriptors() int { return openDescriptors() + descriptors.Waiting() }

// sleep may be cut short, and reports whether ctx still lasts.
func sleep(ctx context.Context, pause time.Duration, short <-chan struct{}) bool {
	select {
	case <-time.After(pause):
	case <-short:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
