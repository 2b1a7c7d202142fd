package http2

import (
	"sync"
	"time"
)

// shiftLength is the longest that a goroutine waits for another task.
const shiftLength = time.Second

type task interface{ run() }

// A crew runs each task at once, on a goroutine whose stack has already grown if one is free.
type crew struct {
	members sync.WaitGroup

	mu      sync.Mutex
	called  sync.Cond
	tasks   []task
	next    int // the first task that nobody has taken
	waiting int
	shift   *time.Timer // nil while members leave rather than wait
}

func (c *crew) init() { c.called.L = &c.mu }

func (c *crew) start(t task) {
	c.mu.Lock()
	defer c.mu.Unlock()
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

func (c *crew) work() {
	for t := c.take(); t != nil; t = c.take() {
		t.run()
	}
}

// take returns nil when it is time to leave.
func (c *crew) take() task {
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

func (c *crew) dismiss() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shift != nil {
		c.shift.Stop()
	}
	c.shift, c.waiting = nil, 0
	c.called.Broadcast()
}

// stop waits for every task. None may start from now on.
func (c *crew) stop() {
	c.dismiss()
	c.members.Wait()
}
