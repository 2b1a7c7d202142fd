package supervisor

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestEndlessScrapesBuyBoundedWork(t *testing.T) {
	for took, most := range map[time.Duration]int{0: 600, time.Second: 30} {
		synctest.Test(t, func(t *testing.T) {
			endless, done, tries := make(chan struct{}), make(chan struct{}), 0
			close(endless)
			time.AfterFunc(time.Minute-1, func() { close(done) })
			pace(endless, done, func() bool {
				tries++
				time.Sleep(took)
				return true
			})
			if tries != most {
				t.Errorf("work of %v was done %d times in a minute, want %d", took, tries, most)
			}
		})
	}
}

func TestAScrapeThatComesTooEarlyIsAnsweredOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests, done, tries := make(chan struct{}, 1), make(chan struct{}), 0
		requests <- struct{}{}
		time.AfterFunc(time.Minute, func() { close(done) })
		pace(requests, done, func() bool {
			tries++
			return tries >= 3
		})
		if tries != 3 {
			t.Errorf("got %d tries, want 3", tries)
		}
	})
}

func TestAStalledGatheringDoesNotCostTheNextScrapeItsFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endless, done := make(chan struct{}), make(chan struct{})
		close(endless)
		var resumed time.Time
		pace(endless, done, func() bool {
			if resumed.IsZero() {
				time.Sleep(time.Minute) // as under SIGSTOP
				resumed = time.Now()
				return true
			}
			if rested := time.Since(resumed); rested > time.Second {
				t.Errorf("it rested for %v", rested)
			}
			close(done)
			return true
		})
	})
}
