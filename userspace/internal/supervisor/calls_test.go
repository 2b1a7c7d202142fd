package supervisor

import (
	"encoding/binary"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

func TestReportsNeitherPileUpNorEndTheEngine(t *testing.T) {
	link, engine, err := ipc.Pair()
	if err != nil {
		t.Fatal(err)
	}
	p := newEngineProcess(link)
	go p.receive(nil)
	go io.Copy(io.Discard, engine) //nolint:errcheck // it ends with the link
	defer func() { p.retire(); <-p.lost; engine.Close() }()

	for range 5 {
		if _, err := p.call(ipc.Command{Upstreams: true}, 10*time.Millisecond); !errors.Is(err, errEngineSilent) {
			t.Fatalf("got %v", err)
		}
	}
	if p.lastID != 1 {
		t.Fatalf("the engine owes %d reports", p.lastID)
	}

	// The late answer is nonsense too. The next question is asked, and fails for its own answer.
	answer := func(id uint64) { _ = binary.Write(engine, binary.LittleEndian, [3]uint64{id, 8}) }
	answer(1)
	failed := make(chan error)
	go func() {
		_, err := p.call(ipc.Command{Upstreams: true}, time.Minute)
		failed <- err
	}()
	for err = nil; err == nil; {
		select {
		case err = <-failed:
		case <-time.After(time.Millisecond):
			answer(2)
		}
	}
	if errors.Is(err, errEngineSilent) || p.isLost() {
		t.Errorf("got %v; lost: %v", err, p.isLost())
	}
}
