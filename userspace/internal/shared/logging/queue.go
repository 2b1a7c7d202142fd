package logging

import (
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	maxQueued     = 1024 // lines
	flushPatience = time.Second
)

// A queue takes lines without waiting, and loses those that it has no room for. Its one goroutine
// writes them, and lasts as long as the process.
type queue struct {
	entries chan entry
	lost    atomic.Uint64
}

// An entry is a line, or else a request to close reached.
type entry struct {
	line    []byte
	reached chan struct{}
}

// newQueue reports losses through direct, which must write straight to output.
func newQueue(output io.Writer, direct *slog.Logger) *queue {
	q := &queue{entries: make(chan entry, maxQueued)}
	go q.deliver(output, direct)
	return q
}

// Write takes one whole line.
func (q *queue) Write(line []byte) (int, error) {
	select {
	case q.entries <- entry{line: bytes.Clone(line)}:
	default:
		q.lost.Add(1)
	}
	return len(line), nil
}

func (q *queue) deliver(output io.Writer, direct *slog.Logger) {
	for next := range q.entries {
		if next.reached != nil {
			close(next.reached)
		} else if _, err := output.Write(next.line); err != nil {
			q.lost.Add(1)
		} else if lost := q.lost.Swap(0); lost > 0 {
			direct.Error("log lines were lost, because standard error did not take them", "lines", lost)
		}
	}
}

func (q *queue) flush() {
	reached, overdue := make(chan struct{}), time.After(flushPatience)
	select {
	case q.entries <- entry{reached: reached}:
	case <-overdue:
		return
	}
	select {
	case <-reached:
	case <-overdue:
	}
}
