package message

import (
	"context"
	"errors"
	"io"
	"net/http"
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

type recorder struct {
	ResponseWriter
	head    *Response
	body    strings.Builder
	aborted bool
}

func (r *recorder) WriteHead(head *Response) error { r.head = head; return nil }
func (r *recorder) Write(p []byte) (int, error)    { return r.body.Write(p) }
func (r *recorder) Abort()                         { r.aborted = true }

func TestTheAdapterMeasuresSniffsAndAborts(t *testing.T) {
	handler := FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/abort" {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, r.URL.Query().Get("q"))
	}))
	var w recorder
	handler.Serve(&w, &Request{Method: http.MethodGet, Target: []byte("/?q=a%20b")})
	if w.body.String() != "a b" || w.head.Length != 3 || !w.head.Header.Has("Content-Type") || w.aborted {
		t.Errorf("got %q after %+v", w.body.String(), w.head)
	}
	if handler.Serve(&w, &Request{Method: http.MethodGet, Target: []byte("/abort")}); !w.aborted {
		t.Error("ErrAbortHandler did not abort")
	}
}

func TestTheAdapterDoesNotCompleteWhatACancelledHandlerLeft(t *testing.T) {
	var w recorder
	r := &Request{Method: http.MethodGet, Target: []byte("/")}
	FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "the first half")
		r.Cancel(ErrClientGone)
	})).Serve(&w, r)
	if !w.aborted || w.head != nil {
		t.Errorf("aborted %t, head %+v", w.aborted, w.head)
	}
}
