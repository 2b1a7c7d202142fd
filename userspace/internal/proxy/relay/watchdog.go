package relay

import (
	"sync"
	"sync/atomic"
	"time"
)

// A watchdog acts once it has gone unfed for too long. Feeding only notes the time: the timer is set
// anew when it fires early, so a busy relay touches it once for each limit.
type watchdog struct {
	began time.Time
	fed   atomic.Int64 // nanoseconds after began

	mutex sync.Mutex
	timer *time.Timer // nil unless it runs
}

func (w *watchdog) start(limit time.Duration, act func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.began = time.Now()
	w.timer = time.AfterFunc(limit, func() {
		if w.starved(limit) {
			act()
		}
	})
}

func (w *watchdog) feed() { w.fed.Store(int64(time.Since(w.began))) }

// starved sets the timer for the time that is left, if any is.
func (w *watchdog) starved(limit time.Duration) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.timer == nil {
		return false
	}
	left := limit - (time.Since(w.began) - time.Duration(w.fed.Load()))
	if left > 0 {
		w.timer.Reset(left)
	}
	return left <= 0
}

func (w *watchdog) stop() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}
