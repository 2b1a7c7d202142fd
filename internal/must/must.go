// Package must ends a test when something that it relies on does not happen.
package must

import "time"

// Patience is how long a test waits for what should take moments. It allows for a busy machine.
const Patience = 30 * time.Second

// T is the part of a test, a property test or a benchmark's row that can fail.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Get returns the value of a call that has to succeed. It panics otherwise, so any goroutine may use it.
func Get[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// Succeed ends the test on an error.
func Succeed(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually waits until the condition holds. It asks less often as time passes, since some conditions run a program.
func Eventually(t T, what string, holds func() bool) {
	t.Helper()
	start := time.Now()
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Since(start) > Patience {
			t.Fatalf("gave up after %v: %s", Patience, what)
		}
		time.Sleep(pause)
	}
}
