package http2

import (
	"fmt"
	"io"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

// roomAfter sends all that it may in each of some round trips, and returns what it may send next.
func (p *piped) roomAfter(id uint32, rounds int, roundTrip time.Duration) int {
	for range rounds {
		p.upload(id, p.room(id), maxFrameSize)
		time.Sleep(roundTrip)
	}
	return p.room(id)
}

func TestAnUploadsWindowFollowsItsPaceAndTheMemory(t *testing.T) {
	isolated(t, func(t *testing.T) {
		defer buffer.SetScarce(false)
		client := dialPiped(t, readThenStall(math.MaxInt))
		// What a stream has borrowed is there for the next.
		for id := uint32(1); id < 10; id += 2 {
			client.head(id, false, get()...)
			for _, step := range []struct {
				scarce    bool
				rounds    int
				roundTrip time.Duration
				size      int
			}{
				{false, 0, 0, uploadWindows.first},
				{false, 3, 300 * time.Millisecond, uploadWindows.largest},
				{true, 1, 300 * time.Millisecond, scarceWindow},
				{false, 4, 300 * time.Millisecond, uploadWindows.largest},
			} {
				buffer.SetScarce(step.scarce)
				if room := client.roomAfter(id, step.rounds, step.roundTrip); room > step.size || room < step.size*3/4 {
					t.Fatalf("stream %d has room for %d after %+v", id, room, step)
				}
			}
			_ = client.WriteRSTStream(id, http2.ErrCodeCancel)
		}
	})
}

func TestManyBusyUploadsKeepTheirFirstWindows(t *testing.T) {
	isolated(t, func(t *testing.T) {
		client := dialPiped(t, readThenStall(math.MaxInt))
		for id := uint32(1); id < 2*maxStreams; id += 2 {
			client.head(id, false, get()...)
		}
		for range 4 {
			for id := uint32(1); id < 2*maxStreams; id += 2 {
				client.upload(id, maxFrameSize, maxFrameSize)
			}
		}
		if synctest.Wait(); initialWindow+client.stream(0).credit > uploadWindows.ofConnection() {
			t.Errorf("the connection has room for %d", initialWindow+client.stream(0).credit)
		}
	})
}

func TestASlowStreamKeepsItsFirstWindow(t *testing.T) {
	isolated(t, func(t *testing.T) {
		client := dialPiped(t, readThenStall(math.MaxInt))
		client.head(1, false, get()...)
		for range 200 {
			client.upload(1, 1000, maxFrameSize)
			time.Sleep(time.Second)
		}
		if room := client.room(1); room > uploadWindows.first {
			t.Errorf("it has room for %d", room)
		}
	})
}

func TestABodyThatFitsItsWindowGetsNoUpdate(t *testing.T) {
	isolated(t, func(t *testing.T) {
		client := dialPiped(t, readThenStall(math.MaxInt))
		client.head(1, false, get("content-length", "60000")...)
		client.upload(1, 60_000, maxFrameSize)
		if updates := client.stream(1).updates; updates > 0 {
			t.Errorf("it got %d", updates)
		}
	})
}

func TestBodiesThatWereReadTakeNothingOfTheConnectionsWindow(t *testing.T) {
	isolated(t, func(t *testing.T) {
		client := dialPiped(t, func(w message.ResponseWriter, r *message.Request) {
			must.Get(io.Copy(io.Discard, r.Body))
			untilCancelled(w, r)
		})
		for id := uint32(1); id < 2*maxStreams; id += 2 {
			client.head(id, false, get("content-length", fmt.Sprint(maxFrameSize))...)
			client.upload(id, maxFrameSize, maxFrameSize)
			_ = client.WriteData(id, true, nil)
		}
		if synctest.Wait(); initialWindow+client.stream(0).credit < uploadWindows.ofConnection()-windowStep {
			t.Errorf("the connection has room for %d", initialWindow+client.stream(0).credit)
		}
	})
}

func TestAReplysWindowFollowsTheMemory(t *testing.T) {
	isolated(t, func(t *testing.T) {
		defer buffer.SetScarce(false)
		r := newGet("/")
		r.Peer = new(message.Peer)
		reply := must.Get(connectPiped(t, endless).RoundTrip(r, message.CallOptions{}))
		for _, step := range []struct {
			scarce bool
			size   int
		}{{false, replyWindows.largest}, {true, scarceWindow}, {false, replyWindows.largest}} {
			buffer.SetScarce(step.scarce)
			must.Get(io.CopyN(io.Discard, reply, 16<<20))
			synctest.Wait()
			if held, _ := r.Held(); held > step.size+2*maxChunk || held < step.size/2-maxFrameSize {
				t.Errorf("%d bytes wait after %+v", held, step)
			}
		}
		if reply.Close(); !r.Borrow(message.ReplyWindows, message.ReplyWindows.Sum()) {
			t.Error("the window was not repaid")
		}
	})
}

func TestATrickleIsNoProgress(t *testing.T) {
	const stall = time.Minute
	widen := func(id, by uint32) func(*piped) { return func(c *piped) { _ = c.WriteWindowUpdate(id, by) } }
	for name, test := range map[string]struct {
		window uint32 // of a new stream
		every  time.Duration
		act    func(*piped)
		lives  bool
	}{
		"a byte each second":          {every: time.Second, act: widen(1, 1)},
		"a hundred bytes each second": {every: 10 * time.Millisecond, act: widen(1, 1)},
		"a byte for the connection":   {window: maxWindow, every: time.Second, act: widen(0, 1)},
		"a byte by SETTINGS": {every: time.Second, act: func(c *piped) {
			_ = c.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: uint32(c.stream(1).data + 1)})
		}},
		"a byte of upload": {every: time.Second, act: func(c *piped) { c.upload(1, 1, 1) }},
		"another stream":   {every: time.Second, act: func(c *piped) { widen(0, 9000)(c); widen(3, 9000)(c); widen(1, 1)(c) }},
		"a slow link":      {every: time.Second, lives: true, act: func(c *piped) { widen(0, 200)(c); widen(1, 200)(c) }},
		"a rare update":    {every: stall - time.Second, lives: true, act: func(c *piped) { widen(0, 8<<10)(c); widen(1, 8<<10)(c) }},
		"a real upload":    {every: time.Second, lives: true, act: func(c *piped) { c.upload(1, 200, 200) }},
	} {
		bubble(t, name, func(t *testing.T) {
			client := dialPiped(t, func(w message.ResponseWriter, r *message.Request) {
				r.SetStallTimeout(stall)
				read := make(chan struct{})
				go func() { _, _ = io.Copy(io.Discard, r.Body); close(read) }()
				endless(w, r)
				<-read
			}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: test.window})
			client.head(1, false, get()...)
			client.head(3, false, get()...)
			start := time.Now()
			for ; time.Since(start) < 5*stall && !client.stream(1).reset; synctest.Wait() {
				test.act(client)
				time.Sleep(test.every)
			}
			if lived := time.Since(start); client.stream(1).reset == test.lives || !test.lives && lived != stall {
				t.Errorf("after %v the stream is %+v", lived, client.stream(1))
			}
		})
	}
}

func TestAQuietStreamMayWaitForItsWindowAgainAndAgain(t *testing.T) {
	isolated(t, func(t *testing.T) {
		events := make(chan []byte, 1)
		defer close(events)
		client := dialPiped(t, func(w message.ResponseWriter, r *message.Request) {
			r.SetStallTimeout(time.Minute)
			for event := range events {
				_, _ = w.Write(event)
			}
		}, http2.Setting{ID: http2.SettingInitialWindowSize})
		client.head(1, true, get()...)
		for range 5 {
			events <- filler[:100]
			time.Sleep(50 * time.Second)
			_ = client.WriteWindowUpdate(1, 1000)
			for range 9 {
				events <- filler[:100]
			}
			synctest.Wait()
		}
		if s := client.stream(1); s.reset || s.data != 5000 {
			t.Errorf("the stream is %+v", s)
		}
	})
}
