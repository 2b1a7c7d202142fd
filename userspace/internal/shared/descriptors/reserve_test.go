package descriptors

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"
)

// fill opens descriptors as a client's work does, until it is refused.
func fill(t *testing.T) (files []*os.File, refusal error) {
	for len(files) < 1000 {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		refusal = Await(ctx)
		cancel()
		if refusal != nil {
			break
		}
		file, err := take()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		Opened(int(file.Fd()))
		files = append(files, file)
	}
	return files, refusal
}

func TestClientsStopAtTheReserveAndWaitForRoom(t *testing.T) {
	Guard(50, 60)
	t.Cleanup(Relax)
	files, refusal := fill(t)
	if last := files[len(files)-1].Fd(); last != 59 || !Exhausted(refusal) || errors.Is(refusal, context.DeadlineExceeded) {
		t.Fatalf("the last was %d, and then: %v", last, refusal)
	}
	select {
	case <-Alarms():
	default:
		t.Error("no alarm has sounded")
	}

	if err := Admit(); !Exhausted(err) {
		t.Errorf("a new connection: got %v", err)
	}

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Await(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait: got %v", err)
	}

	outcome := make(chan error)
	go func() { outcome <- Await(t.Context()) }()
	for Waiting() == 0 {
		time.Sleep(time.Millisecond)
	}
	files[0].Close()
	if err := <-outcome; err != nil {
		t.Errorf("after a close: got %v", err)
	}
}
