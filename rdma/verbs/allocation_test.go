// Under the race detector sync.Pool drops values at random, so purego's calls allocate.
//go:build vm && !race

package verbs

import (
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestSteadyStateAllocatesNothing(t *testing.T) {
	client, server := connect(t)
	var completions [4]Completion
	wait := func(s *side) {
		if count, err := s.completions.Wait(s.ctx, completions[:]); err != nil || count != 1 || completions[0].Err() != nil {
			t.Fatal(count, err, completions[0])
		}
	}
	remote := server.region.Remote()
	allocations := testing.AllocsPerRun(100, func() {
		must.Succeed(t, server.PostReceive(Receive{Segments: []Segment{server.region.Segment(0, 8)}}))
		must.Succeed(t, client.PostSend(
			Send{Op: OpWrite, Segments: []Segment{client.region.Segment(0, 9000)}, Remote: remote, Unsignaled: true},
			Send{Inline: []byte{1, 2, 3}}))
		wait(server)
		wait(client)
		// Wait may not have had to sleep, so take that path too.
		if client.completions.attempt(0) {
			t.Fatal("the queue is not empty")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations for each exchange", allocations)
	}
}
