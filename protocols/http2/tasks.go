package http2

import (
	"runtime"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/internal/taskpool"
)

// ownTasks is the stream.Runner of a connection that has no worker.
type ownTasks struct{ pool taskpool.Pool[ownTask] }

type ownTask struct {
	run    func()
	yields bool
}

func (t ownTask) Run() {
	if t.yields {
		runtime.Gosched()
	}
	t.run()
}

func (o *ownTasks) Go(f func())      { o.pool.Start(ownTask{run: f}) }
func (o *ownTasks) GoLater(f func()) { o.pool.Start(ownTask{run: f, yields: true}) }

func runnerFor(socket stream.Conn) stream.Runner {
	if runner, ok := socket.Context().Value(stream.RunnerKey{}).(stream.Runner); ok {
		return runner
	}
	return new(ownTasks)
}

// stopTasks ends the connection's own goroutines, if it has any. It does not need the lock.
func (c *conn) stopTasks() {
	if own, ok := c.tasks.(*ownTasks); ok {
		own.pool.Stop()
	}
}
