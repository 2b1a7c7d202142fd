package message

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestAHeaderIgnoresCaseAndSurvivesGrowth(t *testing.T) {
	var h Header
	h.Add("A", "first")
	h.Add("b", strings.Repeat("x", 4096))
	h.Add("B", "again")
	h.Set("B", "")
	if string(h.Get("a")) != "first" || len(h.Fields) != 2 || h.Get("b") == nil || h.Has("c") {
		t.Errorf("got %q", h.Fields)
	}
}

func TestTheFirstCancellationStaysAndReachesLateFollowers(t *testing.T) {
	var r Request
	r.Cancel(ErrClientGone)
	r.Cancel(io.EOF)
	calls := 0
	r.OnCancel(func() { calls++ })
	if cause := context.Cause(r.Context()); calls != 1 || !errors.Is(cause, ErrClientGone) {
		t.Errorf("%d calls, cause %v", calls, cause)
	}
	if r.Reset(); r.Err() != nil || r.Context().Err() != nil {
		t.Error("the cancellation outlives Reset")
	}
}
