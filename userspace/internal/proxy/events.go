package proxy

import (
	"context"
	"sync"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// A client whose ban is lost earns another, and a mark expires by itself.
const (
	offenceBacklog = 10000 // as many as the supervisor grants at once
	markBacklog    = 4096
	// markBurst is how many marks are sent between two rests, and so may be on the link before an offence.
	markBurst = 64
)

// An eventSender takes offences and marks to the supervisor. Each kind has a queue and a goroutine of its own,
// and marks leave no faster than the supervisor takes them, so they never crowd out a request for a ban.
type eventSender struct {
	send     func(ipc.Event) error
	offences backlog[ipc.Offence]
	marks    backlog[ipc.Mark]
}

func newEventSender(send func(ipc.Event) error) *eventSender {
	return &eventSender{
		send:     send,
		offences: backlog[ipc.Offence]{limit: offenceBacklog, filled: make(chan struct{}, 1)},
		marks:    backlog[ipc.Mark]{limit: markBacklog, filled: make(chan struct{}, 1)},
	}
}

// enqueue never blocks.
func (s *eventSender) enqueue(event ipc.Event) {
	if event.Offence != nil {
		s.offences.put(*event.Offence)
	} else {
		s.marks.put(*event.Mark)
	}
}

// run returns when ctx has ended. It ignores a send that fails: with no supervisor there is nobody to ask.
func (s *eventSender) run(ctx context.Context) {
	var marking sync.WaitGroup
	defer marking.Wait()
	marking.Go(func() {
		sent := 0
		s.marks.drain(ctx, func(mark ipc.Mark, skipped uint64) {
			_ = s.send(ipc.Event{Mark: &mark, Skipped: skipped})
			if sent++; sent%markBurst == 0 {
				time.Sleep(markBurst * time.Second / ipc.MarksPerSecond)
			}
		})
	})
	s.offences.drain(ctx, func(offence ipc.Offence, skipped uint64) {
		_ = s.send(ipc.Event{Offence: &offence, Skipped: skipped})
	})
}

// A backlog is a bounded queue that takes memory only while it holds something.
type backlog[T any] struct {
	limit  int
	filled chan struct{}

	mu      sync.Mutex
	waiting []T
	skipped uint64 // for want of room, since the last take
}

func (b *backlog[T]) put(item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == b.limit {
		b.skipped++
		return
	}
	b.waiting = append(b.waiting, item)
	select {
	case b.filled <- struct{}{}:
	default:
	}
}

// drain passes on each item, with the number skipped since the one before, until ctx ends.
func (b *backlog[T]) drain(ctx context.Context, pass func(item T, skipped uint64)) {
	for ctx.Err() == nil {
		if item, skipped, ok := b.take(); ok {
			pass(item, skipped)
			continue
		}
		select {
		case <-b.filled:
		case <-ctx.Done():
		}
	}
}

func (b *backlog[T]) take() (item T, skipped uint64, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		b.waiting = nil
		return item, 0, false
	}
	item, skipped = b.waiting[0], b.skipped
	b.waiting, b.skipped = b.waiting[1:], 0
	return item, skipped, true
}
