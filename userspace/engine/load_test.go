package engine

import (
	"maps"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

// A loadWatch keeps the last load that each worker reported.
type loadWatch struct {
	mutex sync.Mutex
	last  map[int]int
}

func watchLoads(e *Engine) *loadWatch {
	w := &loadWatch{last: map[int]int{}}
	e.WatchLoads(func(worker, connections int) {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.last[worker] = connections
	})
	return w
}

func (w *loadWatch) want(t *testing.T, loads ...int) {
	t.Helper()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !maps.Equal(w.last, maps.Collect(slices.All(loads))) {
		t.Fatalf("the workers reported %v, want %v", w.last, loads)
	}
}

// acceptOn connects until that worker gets the connection.
func acceptOn(t *testing.T, l *Listener, worker int) *Conn {
	for range 200 {
		dialPlain(t, l)
		c := must.Get(l.Accept()).(*Conn)
		if WorkerIndex(c.Context()) == worker {
			return c
		}
		check(c.Close())
	}
	t.Fatalf("worker %d gets no connection", worker)
	return nil
}

func TestLoadCountsAcceptedConnectionsUntilTheyClose(t *testing.T) {
	e := start(t, Options{Workers: 2})
	l := listen(t, e, "tcp")
	early := acceptOn(t, l, 1)
	watch := watchLoads(e)
	watch.want(t, 0, 1)

	origin := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer origin.Close()
	dialed, late := dial(e, origin), acceptOn(t, l, 1)
	acceptOn(t, l, 0)
	watch.want(t, 1, 2)
	check(dialed.Close())
	check(early.Abort())
	watch.want(t, 1, 1)

	e.WatchLoads(nil)
	check(late.Close())
	watch.want(t, 1, 1)
	if got := e.Loads(); !slices.Equal(got, []int{1, 0}) {
		t.Errorf("Loads gave %v", got)
	}
}

func TestRetiringWorkerLeavesItsSuccessorsLoadAlone(t *testing.T) {
	e := start(t, Options{Workers: 2})
	l := listen(t, e, "tcp")
	watch := watchLoads(e)
	old := acceptOn(t, l, 1)
	acceptOn(t, l, 1)
	check(e.Resize(1))
	check(e.Resize(2))
	watch.want(t, 0, 0)
	check(old.Close())
	watch.want(t, 0, 0)
	acceptOn(t, l, 1)
	watch.want(t, 0, 1)
}
