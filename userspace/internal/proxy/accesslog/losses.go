package accesslog

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/shard"
)

// warningLife is how long a loss is warned of.
const warningLife = time.Minute

// losses counts the lines that were dropped, and remembers why.
type losses struct {
	logger *slog.Logger
	counts shard.Array[atomic.Uint64]
	noted  atomic.Int64 // the Unix time of the last drop that took the mutex

	mutex sync.Mutex
	last  time.Time
	path  string
	cause error
}

// drop counts a line that found no room. While the file is behind that is every request's, so only one
// in a second notes the cause.
func (l *losses) drop(worker int, path string) {
	if now := time.Now().Unix(); l.noted.Load() != now && l.noted.Swap(now) != now {
		l.note(path, errBehind)
	}
	l.counts.Of(worker).Add(1)
}

// add counts lines that the file did not take.
func (l *losses) add(lines int, path string, cause error) {
	l.note(path, cause)
	l.counts.Of(0).Add(uint64(lines))
}

func (l *losses) note(path string, cause error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.last) > warningLife {
		// Standard error may be the very pipe that is stuck, so nobody waits for this.
		go l.logger.Warn("the access log is losing lines", "path", path, "error", cause)
	}
	l.last, l.path, l.cause = time.Now(), path, cause
}

func (l *losses) count() (lines uint64) {
	for count := range l.counts.All() {
		lines += count.Load()
	}
	return lines
}

func (l *losses) warning() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.last) > warningLife {
		return ""
	}
	return fmt.Sprintf("the access log %s has lost %d lines: %v", l.path, l.count(), l.cause)
}
