package supervisor

import (
	"testing"
	"time"
)

func TestRestartsSlowDownOnlyInACrashLoop(t *testing.T) {
	var b backoff
	now := time.Now()
	if delay := b.next(now); delay != 0 {
		t.Errorf("the first restart waits %v", delay)
	}
	var delay time.Duration
	for range 20 {
		now = now.Add(delay + time.Millisecond)
		delay = b.next(now)
	}
	if delay != maxRestartDelay {
		t.Errorf("a crash loop waits %v", delay)
	}
	if delay := b.next(now.Add(time.Minute)); delay != 0 {
		t.Errorf("a restart after a stable run waits %v", delay)
	}
}
