package accesslog

import (
	"errors"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/shard"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	bufferLimit = 4 << 20  // a buffer that holds this much takes no further line
	batchSize   = 64 << 10 // a buffer that holds this much is written at once
	batchDelay  = 100 * time.Millisecond
)

var errBehind = errors.New("it takes lines more slowly than they come; see to its disk, or to the reader of its pipe")

// A queue carries lines from the workers to one file. Its goroutine owns the output, and ends once
// the queue is retired.
type queue struct {
	settings config.AccessLog
	template *Template // nil for the built-in formats
	out      *output
	losses   *losses
	buffers  shard.Array[buffer]
	spare    []byte // the goroutine's, which it trades for a full buffer

	begun, filled chan struct{} // a buffer has its first line; a buffer has a batch
	retired, done chan struct{}
}

type buffer struct {
	mutex  sync.Mutex
	lines  []byte
	sealed bool // emptied for the last time
	stamp  stamp
	work   *workspace // nil until a template needs it
}

func newQueue(settings config.AccessLog, out *output, losses *losses) *queue {
	return &queue{
		settings: settings, template: newTemplate(settings), out: out, losses: losses,
		begun: make(chan struct{}, 1), filled: make(chan struct{}, 1),
		retired: make(chan struct{}), done: make(chan struct{}),
	}
}

// add buffers a line or counts it as lost. It does neither, and returns false, if the queue has ended.
func (q *queue) add(worker int, e *Entry) bool {
	b := q.buffers.Of(worker)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	before := len(b.lines)
	switch {
	case b.sealed:
		return false
	case before >= bufferLimit:
		q.losses.drop(worker, q.settings.Path)
		return true
	case q.template != nil:
		if b.work == nil {
			b.work = new(workspace)
		}
		b.lines = q.template.appendLine(b.lines, e, b.work)
	case q.settings.Format == "json":
		b.lines = appendJSON(b.lines, e, q.settings.Redact, &b.stamp)
	default:
		b.lines = appendCombined(b.lines, e, q.settings.Redact, &b.stamp)
	}
	if before == 0 {
		signal(q.begun)
	}
	if before < batchSize && len(b.lines) >= batchSize {
		signal(q.filled)
	}
	return true
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// run starts once the previous queue has ended, since the two may share a file.
func (q *queue) run(previous *queue) {
	defer close(q.done)
	defer q.out.close()
	previous.await()
	for q.awaitBatch() {
		q.flush(false)
	}
	q.flush(true)
}

// awaitBatch returns false if the queue is retired.
func (q *queue) awaitBatch() bool {
	select {
	case <-q.begun:
	case <-q.retired:
		return false
	}
	select {
	case <-q.filled:
	case <-time.After(batchDelay):
	case <-q.retired:
		return false
	}
	return true
}

func (q *queue) flush(seal bool) {
	for b := range q.buffers.All() {
		lines := q.take(b, seal)
		if lost, err := q.out.write(lines, q.retired); err != nil {
			q.losses.add(lost, q.settings.Path, err)
		}
	}
}

// take empties b. The lines are valid until the next call.
func (q *queue) take(b *buffer, seal bool) []byte {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.sealed = seal
	if len(b.lines) == 0 {
		return nil
	}
	q.spare, b.lines = b.lines, q.spare[:0]
	return q.spare
}

// await waits for a retired queue, or nil, to end. A queue gives up on a stuck pipe by itself, but
// cannot leave a write to a disk that hangs.
func (q *queue) await() {
	if q == nil {
		return
	}
	select {
	case <-q.done:
	case <-time.After(3 * lastPatience):
	}
}
