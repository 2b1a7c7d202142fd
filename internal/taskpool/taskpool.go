// Package taskpool runs short tasks on goroutines that it reuses.
package taskpool

import (
	"sync"
	"time"
)

// idleTimeout is the longest that a goroutine waits for another task.
const idleTimeout = time.Second

// A Task is work for a Pool.
type Task interface{ Run() }

// A Pool runs each task at once, on a goroutine whose stack has already grown if one is free.
// The zero value is ready for use.
type Pool struct {
	goroutines sync.WaitGroup

	mu      sync.Mutex
	added   sync.Cond
	tasks   []Task
	next    int // the first task that nobody has taken
	waiting int
	expiry  *time.Timer // nil while goroutines leave rather than wait
}

// Start never waits. Its callers bound the number of tasks.
func (p *Pool) Start(t Task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.added.L == nil {
		p.added.L = &p.mu
	}
	if p.expiry == nil {
		p.expiry = time.AfterFunc(idleTimeout, p.releaseIdle)
	}
	p.tasks = append(p.tasks, t)
	if p.waiting == 0 {
		p.goroutines.Go(p.work)
		return
	}
	p.waiting--
	p.added.Signal()
}

func (p *Pool) work() {
	for t := p.take(); t != nil; t = p.take() {
		t.Run()
	}
}

// take returns nil when it is time to leave.
func (p *Pool) take() Task {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.tasks) == 0 {
		if p.expiry == nil {
			return nil
		}
		p.waiting++
		p.added.Wait()
	}
	t := p.tasks[p.next]
	p.next++
	if 2*p.next >= len(p.tasks) {
		left := copy(p.tasks, p.tasks[p.next:])
		clear(p.tasks[left:])
		p.tasks, p.next = p.tasks[:left], 0
	}
	return t
}

func (p *Pool) releaseIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.expiry != nil {
		p.expiry.Stop()
	}
	p.expiry, p.waiting = nil, 0
	p.added.Broadcast()
}

// Stop waits for every task. None may start from now on.
func (p *Pool) Stop() {
	p.releaseIdle()
	p.goroutines.Wait()
}
