package accesslog

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// warningLife is how long a loss is warned of.
const warningLife = time.Minute

// losses counts the lines that were dropped, and remembers why.
type losses struct {
	logger *slog.Logger
	count  atomic.Uint64

	mutex sync.Mutex
	last  time.Time
	path  string
	cause error
}

func (l *losses) add(lines int, path string, cause error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.last) > warningLife {
		// Standard error may be the very pipe that is stuck, so nobody waits for this.
		go l.logger.Warn("the access log is losing lines", "path", path, "error", cause)
	}
	l.last, l.path, l.cause = time.Now(), path, cause
	l.count.Add(uint64(lines))
}

func (l *losses) warning() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.last) > warningLife {
		return ""
	}
	return fmt.Sprintf("the access log %s has lost %d lines: %v", l.path, l.count.Load(), l.cause)
}
