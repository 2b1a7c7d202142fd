package stream

import (
	"errors"
	"io"
	"os"
	"sync"
)

// A Source is the input of a Lookahead.
type Source interface {
	io.Reader
	// ReadNow is Read, but returns 0 and no error where Read might wait.
	ReadNow(p []byte) (int, error)
}

// A Lookahead makes a ReadWaiter of its source by reading one byte early. Every error but a timeout
// is final.
type Lookahead struct {
	Source Source

	mu   sync.Mutex // held while reading
	err  error
	next [1]byte
	held bool
}

// Read implements io.Reader.
func (l *Lookahead) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case len(p) == 0:
		return 0, nil
	case l.held:
		p[0], l.held = l.next[0], false
		if len(p) == 1 || l.err != nil {
			return 1, nil
		}
		n, err := l.Source.ReadNow(p[1:])
		l.remember(err)
		return 1 + n, nil
	case l.err != nil:
		return 0, l.err
	}
	n, err := l.Source.Read(p)
	l.remember(err)
	return n, err
}

// WaitReadable implements ReadWaiter.
func (l *Lookahead) WaitReadable() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.err
	for !l.held && err == nil {
		var n int
		n, err = l.Source.Read(l.next[:])
		l.held = n > 0
		l.remember(err)
	}
	if l.held {
		return nil
	}
	return err
}

// Readable implements ReadWaiter.
func (l *Lookahead) Readable() bool {
	if !l.mu.TryLock() {
		return false // a reader is waiting, and will take what comes
	}
	defer l.mu.Unlock()
	if l.held || l.err != nil {
		return true
	}
	n, err := l.Source.ReadNow(l.next[:])
	l.held = n > 0
	l.remember(err)
	return l.held || err != nil
}

func (l *Lookahead) remember(err error) {
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		l.err = err
	}
}
