package rpcwire

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
)

func TestCloseFollowsEveryQueuedFrameInOrder(t *testing.T) {
	const senders, each = 4, 200
	near, far := net.Pipe()
	w := NewWriter(stream.From(near), 0)
	var sending sync.WaitGroup
	for sender := range uint32(senders) {
		sending.Go(func() {
			for id := range uint32(each) {
				if err := w.Send(Frame{ID: id, Method: sender, Body: make([]byte, id)}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	sending.Wait()
	w.Close()
	if err := w.Send(Frame{}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	r := NewReader(far, MaxPayload)
	var next [senders]uint32
	for range senders * each {
		f, err := r.Next()
		if err != nil || f.ID != next[f.Method] {
			t.Fatalf("got %+v, %v after %v", f, err, next)
		}
		next[f.Method]++
	}
	if _, err := r.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("at the end: %v", err)
	}
	<-w.Done()
}

func TestPeerThatTakesNothingHoldsSendersUntilTheStallTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		w, start := NewWriter(stream.From(near), time.Minute), time.Now()
		for range 2 { // one is being written, and one fills the queue
			if err := w.Send(Frame{Body: make([]byte, fullQueue)}); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := w.WaitRoom(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("an impatient sender: %v", err)
		}
		if err := w.WaitRoom(t.Context()); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != time.Minute {
			t.Errorf("a patient sender, after %v: %v", time.Since(start), err)
		}
		<-w.Done()
	})
}
