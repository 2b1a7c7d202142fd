package logging

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Each message has an allowance of its own, so what clients provoke never crowds out anything else.
const (
	linesPerPeriod = 100
	period         = 10 * time.Second
	maxMessages    = 1024 // told apart in one period; further ones share an allowance
)

// throttled is a handler that leaves out a message's excess.
type throttled struct {
	slog.Handler
	throttle *throttle
	queue    *queue
}

func (h throttled) Handle(ctx context.Context, record slog.Record) error {
	if !h.throttle.admit(kind{record.Level, record.Message}) {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (h throttled) WithAttrs(attributes []slog.Attr) slog.Handler {
	h.Handler = h.Handler.WithAttrs(attributes)
	return h
}

func (h throttled) WithGroup(name string) slog.Handler {
	h.Handler = h.Handler.WithGroup(name)
	return h
}

type kind struct {
	level   slog.Level
	message string
}

// A throttle counts lines in periods. The first line starts one, so a quiet log needs no timer.
type throttle struct {
	plain *slog.Logger

	mu     sync.Mutex
	counts map[kind]int
	end    *time.Timer
}

func newThrottle(plain *slog.Logger) *throttle {
	return &throttle{plain: plain, counts: map[kind]int{}}
}

func (t *throttle) admit(line kind) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.counts) == 0 {
		t.end = time.AfterFunc(period, t.endPeriod)
	}
	if len(t.counts) >= maxMessages && t.counts[line] == 0 {
		line.message = "various"
	}
	t.counts[line]++
	return t.counts[line] <= linesPerPeriod
}

// endPeriod says what was left out, and renews the allowances.
func (t *throttle) endPeriod() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.end != nil {
		t.end.Stop()
	}
	for line, count := range t.counts {
		if count > linesPerPeriod {
			t.plain.Log(context.Background(), line.level, "repeated lines were left out", "message", line.message, "lines", count-linesPerPeriod)
		}
	}
	clear(t.counts)
}
