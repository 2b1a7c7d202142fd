// Package crew runs short tasks on goroutines that it reuses.
package crew

import (
	"sync"
	"time"
)

// shiftLength is the longest that a goroutine waits for another task.
const shiftLength = time.Second

// A Task is work for a Crew.
type Task interface{ Run() }

// A Crew runs each task at once, on a goroutine whose stack has already grown if one is free.
// The zero value is ready for use.
type Crew struct {
	members sync.WaitGroup

	mu      sync.Mutex
	called  sync.Cond
	tasks   []Task
	next    int // the first task that nobody has taken
	waiting int
	shift   *time.Timer // nil while members leave rather than wait
}

// Start never waits. Its callers bound the number of tasks.
func (c *Crew) Start(t Task) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.called.L == nil {
		c.called.L = &c.mu
	}
	if c.shift == nil {
		c.shift = time.AfterFunc(shiftLength, c.dismiss)
	}
	c.tasks = append(c.tasks, t)
	if c.waiting == 0 {
		c.members.Go(c.work)
		return
	}
	c.waiting--
	c.called.Signal()
}

func (c *Crew) work() {
	for t := c.take(); t != nil; t = c.take() {
		t.Run()
	}
}

// take returns nil when it is time to leave.
func (c *Crew) take() Task {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.tasks) == 0 {
		if c.shift == nil {
			return nil
		}
		c.waiting++
		c.called.Wait()
	}
	t := c.tasks[c.next]
	if c.next++; 2*c.next >= len(c.tasks) {
		left := copy(c.tasks, c.tasks[c.next:])
		clear(c.tasks[left:])
		c.tasks, c.next = c.tasks[:left], 0
	}
	return t
}

func (c *Crew) dismiss() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shift != nil {
		c.shift.Stop()
	}
	c.shift, c.waiting = nil, 0
	c.called.Broadcast()
}

// Stop waits for every task. None may start from now on.
func (c *Crew) Stop() {
	c.dismiss()
	c.members.Wait()
}
