package engine

// Loads returns how many accepted connections each worker has open. Retiring workers are left out.
func (e *Engine) Loads() []int {
	active := *e.active.Load()
	loads := make([]int, len(active))
	for i, w := range active {
		w.mutex.Lock()
		loads[i] = w.load
		w.mutex.Unlock()
	}
	return loads
}

// WatchLoads calls watch with each worker's load, as Loads counts it: now, when a worker starts, and at
// every change. Calls for one worker come in order and hold that worker up, so watch must be quick and
// must not use the engine. It replaces the previous function, which is not called once WatchLoads has
// returned. Nil watches nothing.
//
// It serves to steer connections: if a listener has a socket for each worker, socket N feeds worker N.
func (e *Engine) WatchLoads(watch func(worker, connections int)) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.watchLoad = watch
	for _, w := range *e.active.Load() {
		w.reportLoadTo(watch)
	}
}

func (w *worker) reportLoadTo(watch func(worker, connections int)) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.watchLoad = watch
	w.changeLoad(0)
}

// changeLoad needs the mutex. A retiring worker keeps quiet, since another may take its index.
func (w *worker) changeLoad(by int) {
	w.load += by
	if w.watchLoad != nil && !w.retiring {
		w.watchLoad(w.index, w.load)
	}
}
