// Package taskpool runs tasks on goroutines that it reuses.
package taskpool

import (
	"sync"
	"time"
)

// idleTimeout is the longest that a goroutine waits for another task.
const idleTimeout = time.Second

// A Task is work for a Pool.
type Task interface{ Run() }

// A Pool runs its tasks in order and concurrently, on goroutines whose stacks have already grown. The
// zero value is ready for use.
//
// A goroutine that ends a task takes the next, which spares it a sleep and another a wake. One more is
// always on its way while tasks wait, so a task that blocks holds no other up.
type Pool[T Task] struct {
	goroutines sync.WaitGroup

	mu       sync.Mutex
	tasks    []T
	next     int          // the first task that nobody has taken
	idle     []*sync.Cond // one for each waiting goroutine, the warmest last
	summoned bool         // a goroutine is on its way
	expiry   *time.Timer  // nil while goroutines leave rather than wait
}

// Start never waits. Its callers bound the number of tasks.
func (p *Pool[T]) Start(tasks ...T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.expiry == nil {
		p.expiry = time.AfterFunc(idleTimeout, p.releaseIdle)
	}
	p.tasks = append(p.tasks, tasks...)
	p.summon()
}

// summon needs the lock.
func (p *Pool[T]) summon() {
	if p.summoned || len(p.tasks) == 0 {
		return
	}
	p.summoned = true
	last := len(p.idle) - 1
	if last < 0 {
		p.goroutines.Go(p.work)
		return
	}
	p.idle[last].Signal()
	p.idle = p.idle[:last]
}

func (p *Pool[T]) work() {
	wakeup := sync.NewCond(&p.mu)
	for task, found := p.take(wakeup, true); found; task, found = p.take(wakeup, false) {
		task.Run()
	}
}

// take finds nothing when it is time to leave.
func (p *Pool[T]) take(wakeup *sync.Cond, summoned bool) (task T, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if summoned {
		p.summoned = false
	}
	for len(p.tasks) == 0 {
		if p.expiry == nil {
			return task, false
		}
		p.idle = append(p.idle, wakeup)
		wakeup.Wait()
		p.summoned = false // after releaseIdle that may be untrue, which costs one needless wake
	}
	task = p.tasks[p.next]
	p.next++
	if 2*p.next >= len(p.tasks) {
		left := copy(p.tasks, p.tasks[p.next:])
		clear(p.tasks[left:])
		p.tasks, p.next = p.tasks[:left], 0
	}
	p.summon()
	return task, true
}

func (p *Pool[T]) releaseIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.expiry != nil {
		p.expiry.Stop()
	}
	for _, wakeup := range p.idle {
		wakeup.Signal()
	}
	p.expiry, p.idle = nil, nil
}

// Stop waits for every task. None may start from now on.
func (p *Pool[T]) Stop() {
	p.releaseIdle()
	p.goroutines.Wait()
}
