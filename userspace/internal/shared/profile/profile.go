// Package profile takes stack dumps and pprof profiles of the process that it runs in.
package profile

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	// Stacks is the one kind that is text: every goroutine's stack, as a panic prints them.
	Stacks = "stacks"
	// MaxDuration leaves a profile time to arrive before the control socket's client gives up.
	MaxDuration = 4 * time.Minute
	// MaxSize bounds a compressed profile, so that it fits one message from the engine.
	MaxSize = 8 << 20
	// maxStacksSize is where the runtime itself cuts a dump short.
	maxStacksSize = 64 << 20

	blockSample = 10 * time.Microsecond // of waiting, for each sample
	mutexSample = 10                    // contentions, for each sample
)

// Kinds returns the kinds that `go tool pprof` reads.
func Kinds() []string { return []string{"cpu", "heap", "allocs", "goroutine", "block", "mutex"} }

// Timed reports whether a kind watches for a time, and does not describe a moment.
func Timed(kind string) bool { return kind == "cpu" || kind == "block" || kind == "mutex" }

// Check says what is wrong with a request.
func Check(request report.ProfileRequest) error {
	switch kind := request.Kind; {
	case request.Process != report.ProcessEngine && request.Process != report.ProcessSupervisor:
		return fmt.Errorf("there is no process %.40q: choose %s or %s", request.Process, report.ProcessEngine, report.ProcessSupervisor)
	case kind != Stacks && !slices.Contains(Kinds(), kind):
		return fmt.Errorf("there is no profile of the kind %.40q", kind)
	case !Timed(kind) && request.For != 0:
		return fmt.Errorf("the %s profile describes a moment, so it takes no duration", kind)
	case Timed(kind) && (request.For <= 0 || request.For > MaxDuration):
		return fmt.Errorf("a %s profile needs a duration above zero and of at most %v", kind, MaxDuration)
	}
	return nil
}

// The runtime has one set of samplers, and one dump at a time bounds the memory.
var watching, dumping sync.Mutex

// Take returns a profile, compressed with gzip. If ctx ends first, sampling stops and there is none.
func Take(ctx context.Context, request report.ProfileRequest) ([]byte, error) {
	if err := Check(request); err != nil {
		return nil, err
	}
	var output bytes.Buffer
	var err error
	if Timed(request.Kind) {
		err = watch(ctx, &output, request)
	} else {
		err = dump(&output, request.Kind)
	}
	if err != nil {
		return nil, err
	}
	return output.Bytes(), Vet(output.Bytes())
}

func watch(ctx context.Context, w io.Writer, request report.ProfileRequest) error {
	if !watching.TryLock() {
		return fmt.Errorf("another profile is watching the %s; try again when it has ended", request.Process)
	}
	defer watching.Unlock()
	switch request.Kind {
	case "cpu":
		if err := pprof.StartCPUProfile(w); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
		return wait(ctx, request.For)
	case "block":
		runtime.SetBlockProfileRate(int(blockSample))
		defer runtime.SetBlockProfileRate(0)
	case "mutex":
		runtime.SetMutexProfileFraction(mutexSample)
		defer runtime.SetMutexProfileFraction(0)
	}
	if err := wait(ctx, request.For); err != nil {
		return err
	}
	return pprof.Lookup(request.Kind).WriteTo(w, 0)
}

func wait(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return errors.New("the profile was cut short, because the daemon is stopping or the caller has left")
	}
}

func dump(w io.Writer, kind string) error {
	dumping.Lock()
	defer dumping.Unlock()
	switch kind {
	case Stacks:
		const asInPanic = 2
		compressed := gzip.NewWriter(w)
		return errors.Join(pprof.Lookup("goroutine").WriteTo(compressed, asInPanic), compressed.Close())
	case "heap", "allocs":
		runtime.GC() // they describe the heap as of the last collection
	}
	return pprof.Lookup(kind).WriteTo(w, 0)
}

// Vet refuses what cannot be a result of Take. It unpacks nothing, so a privileged process may call it.
func Vet(profile []byte) error {
	switch {
	case len(profile) > MaxSize:
		return fmt.Errorf("the profile is over the limit of %d MiB; of all kinds, goroutine is the smallest", MaxSize>>20)
	case !bytes.HasPrefix(profile, []byte("\x1f\x8b")):
		return errors.New("the answer is not a profile")
	}
	return nil
}

// ReadStacks unpacks a profile of the kind Stacks.
func ReadStacks(profile []byte) (string, error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(profile))
	if err != nil {
		return "", fmt.Errorf("unpack the stacks: %w", err)
	}
	text, err := io.ReadAll(io.LimitReader(unpacked, maxStacksSize+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("unpack the stacks: %w", err)
	case len(text) > maxStacksSize:
		return "", fmt.Errorf("the stacks are over the limit of %d MiB", maxStacksSize>>20)
	}
	return string(text), nil
}
