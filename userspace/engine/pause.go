package engine

// Pause stops accepting, and stops each worker before its next turn, until resume is called. Handlers
// run on until they need a worker. It is for a process that must not grow while it makes room, and one
// caller at a time may use it.
func (e *Engine) Pause() (resume func()) {
	resumed := make(chan struct{})
	e.pause.Store(&resumed)
	return func() {
		e.pause.Store(nil)
		close(resumed)
	}
}

func (e *Engine) awaitResume() {
	if resumed := e.pause.Load(); resumed != nil {
		<-*resumed
	}
}
