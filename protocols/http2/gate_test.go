package http2

import (
	"errors"
	"io"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

func TestWaitsThatShareATimerEachEndOnTime(t *testing.T) {
	isolated(t, func(t *testing.T) {
		client := connectPiped(t, func(w message.ResponseWriter, r *message.Request) {
			if string(r.Target) == "/silent" {
				untilCancelled(w, r)
			}
		})
		// This leaves the timer set for a wait that has ended.
		must.Succeed(t, <-fetch(client, newGet("/"), message.CallOptions{ResponseTimeout: time.Second}))
		var calls sync.WaitGroup
		for _, timeout := range []time.Duration{5 * time.Second, time.Hour, time.Millisecond, 2 * time.Second, 5 * time.Second} {
			calls.Go(func() {
				start := time.Now()
				_, err := client.RoundTrip(newGet("/silent"), message.CallOptions{ResponseTimeout: timeout})
				if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != timeout {
					t.Errorf("a wait of %v ended after %v with %v", timeout, time.Since(start), err)
				}
			})
			synctest.Wait()
		}
		calls.Wait()
	})
}

// An arrivedBody has all its bytes at hand.
type arrivedBody struct {
	message.Body
	bytes []byte
}

func (b *arrivedBody) Next() ([]byte, error)  { return b.bytes, io.EOF }
func (*arrivedBody) Ready() bool              { return true }
func (*arrivedBody) Trailer() *message.Header { return nil }

func TestABodyThatWaitsForItsWindowDelaysNoReply(t *testing.T) {
	isolated(t, func(t *testing.T) {
		client := connectPiped(t, func(w message.ResponseWriter, r *message.Request) {
			_, _ = w.Write([]byte("early"))
			untilCancelled(w, r)
		})
		for _, size := range []int{0, 1, maxFrameSize + 1, fullOutput, uploadWindows.first + 1} {
			r := newGet("/")
			r.Length, r.Body = message.UnknownLength, &arrivedBody{bytes: make([]byte, size)}
			must.Get(client.RoundTrip(r, message.CallOptions{})).Close() // or else the bubble reports a deadlock
		}
	})
}
