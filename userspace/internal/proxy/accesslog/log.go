// Package accesslog writes a line for each request, without ever making a request wait for the file.
//
// Write formats a line into its worker's buffer. One goroutine, asleep while there is nothing to do,
// empties the buffers into the file. If the file does not keep up, lines are dropped and counted.
package accesslog

import (
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// A Log outlives the files that it is given. Configure and Close are for one goroutine at a time, and
// the other methods for any.
type Log struct {
	current atomic.Pointer[queue] // nil while the log is off
	latest  *queue                // the last to be started, which ends after all the others
	losses  losses
}

// New returns a log that is off. It tells logger when it starts to lose lines.
func New(logger *slog.Logger) *Log {
	return &Log{losses: losses{logger: logger}}
}

// Configure sends later lines to a duplicate of file, or nowhere if file is nil. Earlier lines still
// go to the earlier file. It does not wait for either, and changes nothing if it fails.
func (l *Log) Configure(settings config.AccessLog, file *os.File) error {
	var next *queue
	if file != nil {
		out, err := newOutput(file)
		if err != nil {
			return fmt.Errorf("access log %s: %w", settings.Path, err)
		}
		next = newQueue(settings, out, &l.losses)
		go next.run(l.latest)
		l.latest = next
	}
	l.replace(next)
	return nil
}

func (l *Log) replace(next *queue) {
	if previous := l.current.Swap(next); previous != nil {
		close(previous.retired)
	}
}

// Enabled reports whether an entry is worth filling in. A nil Log is off.
func (l *Log) Enabled() bool { return l != nil && l.current.Load() != nil }

// Template returns the one in force, or nil. A request's Values are gathered for it.
func (l *Log) Template() *Template {
	if q := l.current.Load(); q != nil {
		return q.template
	}
	return nil
}

// Write logs one request. It does not wait for the file, and allocates only while a buffer grows.
func (l *Log) Write(worker int, e *Entry) {
	for {
		// A queue refuses a line only once it has been replaced.
		if q := l.current.Load(); q == nil || q.add(worker, e) {
			return
		}
	}
}

// Lost returns how many lines have been dropped.
func (l *Log) Lost() uint64 { return l.losses.count() }

// Warning says why lines were lost, if any were of late, and is empty otherwise.
func (l *Log) Warning() string { return l.losses.warning() }

// Close turns the log off and writes what is buffered, waiting a bounded time for a file that is stuck.
func (l *Log) Close() {
	l.replace(nil)
	l.latest.await()
}
